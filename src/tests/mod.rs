//! What the crate parses: each format as a table, and all of them under generated input.

mod events;
mod layout;
mod manifests;
mod properties;
mod queries;
mod record;
mod settings;
mod stored;
