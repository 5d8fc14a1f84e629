//! The guard, from a batch of messages to reports and changes in the bucket.

mod alerts;
mod alerts_load;
mod budgets;
mod faults;
mod folders;
mod listing;
mod many;
mod other_events;
mod people;
mod receipts;
mod record;
mod remedies;
mod waiting;
