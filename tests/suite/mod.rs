//! The Rust tests that are not unit tests. `docs/testing.md` says what each module proves.

#![allow(unreachable_pub, clippy::unwrap_used, reason = "all of this module is test code")]

mod conformance;
mod fake;
mod handler;
mod samples;
mod simulation;
mod world;
