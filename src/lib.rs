//! Catches, undoes and reports forged Athena results, and verifies them at read time.
//!
//! The modules are listed from the bottom up, and each imports only from those before it. To follow an S3 event, start
//! at `guard/mod.rs`. To follow a reader's question, start at `verify/mod.rs`. `docs/guarantees.md` has the glossary.

// A build with fewer features leaves out the callers of some shared code.
#![cfg_attr(not(all(feature = "cli", feature = "lambda")), allow(dead_code, unused_imports))]

mod model;

mod config;

mod judge;

mod aws;

mod vault;

mod gather;

mod render;

mod guard;

mod verify;

#[cfg(any(feature = "cli", feature = "lambda"))]
mod bucket;

#[cfg(feature = "lambda")]
pub mod lambda;

#[cfg(feature = "cli")]
pub mod cli;

#[cfg(any(test, fuzzing))]
#[path = "../fuzz/invariants.rs"]
pub mod invariants;
#[cfg(test)]
#[path = "../tests/suite/mod.rs"]
mod suite;
#[cfg(test)]
mod tests;

pub(crate) type Time = chrono::DateTime<chrono::Utc>;

/// Serialising fails only for maps whose keys are not strings, and this crate writes none.
pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the value has a JSON form")
}

/// Every lock here guards a cache that is whole between statements, so a panic elsewhere cannot spoil it.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
