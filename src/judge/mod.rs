//! From facts to verdicts. Nothing here knows of AWS, a runtime or a clock.

mod answer;
pub(crate) mod checks;
mod facts;
mod history;
mod ruling;
mod survey;
#[cfg(test)]
mod tests;

pub(crate) use self::answer::{Reader, answer, answer_without_manifest};
pub(crate) use self::facts::{Facts, Sealed};
pub(crate) use self::history::History;
pub(crate) use self::ruling::{Change, Ruling, rule};
pub(crate) use self::survey::{Places, Survey};
