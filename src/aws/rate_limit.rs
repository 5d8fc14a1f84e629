//! A rate limit on calls to a service whose quota is shared with the user's own jobs.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

pub(crate) struct RateLimit {
    interval: Duration,
    burst: u32,
    /// When the calls so far would have been done, had they kept the interval.
    caught_up: Mutex<Instant>,
}

impl RateLimit {
    /// Allows `burst` calls at once, and then one in each `interval`.
    pub(crate) fn new(burst: u32, interval: Duration) -> Self {
        Self { interval, burst, caught_up: Mutex::new(Instant::now()) }
    }

    /// Waits for a turn. A caller that stops waiting uses none up.
    pub(crate) async fn wait(&self) {
        let mut caught_up = self.caught_up.lock().await;
        sleep_until(self.next_turn(*caught_up)).await;
        *caught_up = Instant::now().max(*caught_up) + self.interval;
    }

    /// Takes a turn if one is free now.
    pub(crate) async fn try_take(&self) -> bool {
        let mut caught_up = self.caught_up.lock().await;
        let is_free = self.next_turn(*caught_up) <= Instant::now();
        if is_free {
            *caught_up = Instant::now().max(*caught_up) + self.interval;
        }
        is_free
    }

    fn next_turn(&self, caught_up: Instant) -> Instant {
        caught_up.checked_sub(self.interval * (self.burst - 1)).unwrap_or_else(Instant::now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_calls_keep_their_distance() {
        let (limit, start, mut times) = (RateLimit::new(4, Duration::from_millis(125)), Instant::now(), Vec::new());
        for _ in 0..7 {
            limit.wait().await;
            times.push(start.elapsed().as_millis());
        }
        assert_eq!(times, [0, 0, 0, 0, 125, 250, 375]);
        assert!(!limit.try_take().await);
        tokio::time::sleep(Duration::from_millis(125)).await;
        assert_eq!([limit.try_take().await, limit.try_take().await], [true, false]);
    }
}
