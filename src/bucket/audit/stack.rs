//! The controls on the deployed guard: that it runs, keeps up and is heard.

use itertools::Itertools;

use super::Outcome;
use crate::model::account::{Backlog, EventSource};
use crate::model::text::counted;

/// A working guard empties its queue within seconds, even after a query that wrote thousands of files.
const MAX_WAITING: usize = 1_000;

/// `sources` are the event source mappings of the stack's queue.
pub(crate) fn guard(sources: &[EventSource]) -> Outcome {
    let Some(source) = sources.iter().max_by_key(|source| source.is_enabled) else {
        return Outcome::fail(
            "no function takes events from the queue",
            "The stack's event source mapping was deleted. Create it again, or replace the stack.",
        );
    };
    let function = source.function.rsplit(":function:").next().unwrap_or_default();
    if !source.is_enabled {
        let fix = format!("aws lambda update-event-source-mapping --uuid {} --enabled", source.uuid);
        Outcome::fail("the guard is off: its event source mapping is disabled", fix)
    } else if source.reserved_concurrency == Some(0) {
        let fix = format!("aws lambda delete-function-concurrency --function-name {function}");
        Outcome::fail("the guard is off: its reserved concurrency is 0", fix)
    } else {
        Outcome::pass(format!("{function} takes the queue's events"))
    }
}

pub(crate) fn backlog(Backlog { waiting, dead_letters, dead_letter_queue }: &Backlog) -> Outcome {
    let detail = format!("{} in the queue", counted(*waiting, "event waits", "events wait"));
    if *dead_letters > 0 {
        return Outcome::fail(
            format!("the guard gave up on {}, and its log says why", counted(*dead_letters, "event", "events")),
            format!("aws sqs start-message-move-task --source-arn {dead_letter_queue}"),
        );
    }
    if *waiting > MAX_WAITING {
        return Outcome::fail(
            format!("the guard is behind: {detail}"),
            "Look for errors in the guard's log. If there are none, raise the stack's MaxConcurrency.",
        );
    }
    Outcome::pass(format!("{detail}, and none is a dead letter"))
}

/// `protocols` has an item for each confirmed subscription that alerts reach.
pub(crate) fn alerts(protocols: &[String]) -> Outcome {
    if protocols.is_empty() {
        return Outcome::fail(
            "nobody hears alerts: there is no confirmed subscription",
            "Confirm the email that SNS sent to AlertEmail, or set AlertEmail or SlackSecretArn, or subscribe to \
             the alert topic.",
        );
    }
    let count = counted(protocols.len(), "confirmed subscription", "confirmed subscriptions");
    Outcome::pass(format!("{count} ({})", protocols.iter().sorted().dedup().join(", ")))
}
