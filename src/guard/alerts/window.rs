//! State that starts afresh with each window of the clock.

use chrono::{DurationRound, TimeDelta};

use crate::Time;

/// Windows start at multiples of their length, so all instances agree on them without talking.
#[derive(Default)]
pub(super) struct Windowed<T> {
    start: Time,
    state: T,
}

impl<T: Default> Windowed<T> {
    /// The start of the current window, and its state. A clock that steps back does not reopen an earlier window.
    pub(super) fn current(&mut self, now: Time, length: TimeDelta) -> (Time, &mut T) {
        let start = now.duration_trunc(length).unwrap_or(now);
        if start > self.start {
            *self = Self { start, state: T::default() };
        }
        (self.start, &mut self.state)
    }
}
