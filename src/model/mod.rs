//! The product's nouns. Nothing here does I/O or reads a clock.

pub(crate) mod account;
pub(crate) mod alert;
pub(crate) mod arn;
pub(crate) mod check;
pub(crate) mod error;
pub(crate) mod finding;
pub(crate) mod heartbeat;
pub(crate) mod incident;
pub(crate) mod keys;
pub(crate) mod manifest;
pub(crate) mod notification;
pub(crate) mod object;
pub(crate) mod principal;
pub(crate) mod query;
pub(crate) mod receipt;
pub(crate) mod record;
pub(crate) mod report;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod uri;
pub(crate) mod version_lock;
