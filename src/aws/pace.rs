//! Keeps a command to 40% of an Athena quota, which the user's own jobs share.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// So many calls may go at once, which spares a small job any wait.
const BURST: u32 = 4;

pub(crate) struct Pace {
    gap: Duration,
    /// When the calls so far would have been done, had they kept the gap.
    done: Mutex<Instant>,
}

impl Pace {
    /// For `BatchGetQueryExecution`, whose quota is 20 a second.
    pub(crate) fn of_batches() -> Self {
        Self::a_second(8)
    }

    /// For `GetQueryExecution`, whose quota is 100 a second.
    pub(crate) fn of_single_calls() -> Self {
        Self::a_second(40)
    }

    fn a_second(calls: u32) -> Self {
        Self { gap: Duration::from_secs(1) / calls, done: Mutex::new(Instant::now()) }
    }

    pub(crate) async fn wait(&self) {
        let mut done = self.done.lock().await;
        *done = Instant::now().max(*done) + self.gap;
        sleep_until(done.checked_sub(self.gap * BURST).unwrap_or(*done)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_calls_keep_their_distance() {
        let (pace, start, mut times) = (Pace::of_batches(), Instant::now(), Vec::new());
        for _ in 0..7 {
            pace.wait().await;
            times.push(start.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 0, 125, 250, 375]);
    }
}
