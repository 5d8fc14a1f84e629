//! From facts to verdicts. Nothing here knows of AWS, a runtime or a clock.
//!
//! `decide.rs` is the guard's judgement and `answer.rs` a reader's, or `folder/` for a whole table. All stand on the
//! same `checks/`.

mod answer;
pub(crate) mod checks;
mod decide;
mod decision;
mod facts;
pub(crate) mod folder;
mod forgery;
mod history;
mod intent;
mod listing;
mod no_result;
mod own_query;
mod places;
pub(crate) mod proof;
pub(crate) mod second_write;
#[cfg(test)]
mod tests;

pub(crate) use self::answer::{Answer, Awaits, Reader, ReaderOptions, answer};
pub(crate) use self::decide::{Occasion, decide};
pub(crate) use self::decision::{Decision, Evidence, Remedy};
pub(crate) use self::facts::{Facts, Gap, KeyHistory, QueryLookup, SealState, was_read_after_completion};
pub(crate) use self::history::History;
pub(crate) use self::intent::report_of_change;
pub(crate) use self::listing::{FileListing, FoundFile};
pub(crate) use self::no_result::answer_without_a_key;
pub(crate) use self::own_query::always_writes_a_result;
pub(crate) use self::places::Places;
