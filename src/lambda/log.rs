//! The functions' log: one JSON object a line, in which a stranger's text cannot drive a terminal.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{self, BadSetting, Settings};
use crate::model::text::printable_json;

/// Logging starts even if the level is wrong, so that the error can be logged.
pub(super) fn start(settings: &Settings) -> Result<(), BadSetting> {
    let level = settings.optional(config::LOG_LEVEL, level);
    let own_level = level.as_ref().ok().copied().flatten().unwrap_or(Level::WARN);
    // The SDK's own lines, at lower levels, can hold a query's SQL or a secret.
    let filter = Targets::new().with_default(Level::WARN).with_target(env!("CARGO_CRATE_NAME"), own_level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(|| Log);
    tracing_subscriber::registry().with(lines).with(filter).init();
    level.map(drop)
}

fn level(text: &str) -> Result<Level, String> {
    match text.to_lowercase().as_str() {
        "warn" => Ok(Level::WARN),
        "debug" => Ok(Level::DEBUG),
        _ => Err("is neither warn nor debug".into()),
    }
}

/// Writes whole lines of JSON. A log that cannot be written must not fail work that is done.
pub(super) fn write_lines(json_lines: &str) {
    let _ = io::stdout().write_all(printable_json(json_lines).as_bytes());
}

/// `tracing` hands it one whole line at a time.
struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_lines(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
