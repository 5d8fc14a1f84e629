//! The `guard` function.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use futures_util::FutureExt;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::value::RawValue;

use super::telemetry::Telemetry;
use super::{WARM_UP, batch, cloud, memory_budget, time_left};
use crate::config::Settings;
use crate::guard::{Deployment, Guard, Message};

pub(super) async fn serve(settings: &Settings) -> Result<(), Error> {
    let deployment = Deployment::read(settings)?;
    let guard = Guard::new(cloud(settings).await?, deployment, memory_budget(settings));
    let telemetry = Telemetry::new(settings);
    let _ = tokio::time::timeout(WARM_UP, guard.warm_up()).await;
    // On a worker, beside its connections, the loop wakes no other thread for each request. That halves a burst's cost.
    let (guard, telemetry) = &*Box::leak(Box::new((guard, telemetry)));
    tokio::spawn(lambda_runtime::run(service_fn(|event| handle(guard, telemetry, event))).boxed()).await?
}

async fn handle(
    guard: &Guard,
    telemetry: &Telemetry,
    event: LambdaEvent<Box<RawValue>>,
) -> Result<SqsBatchResponse, Error> {
    let payload = event.payload.get();
    // Anything with `Records` parses as a batch, a bare S3 event too.
    let is_from_sqs = |batch: &SqsEvent| batch.records.iter().all(|it| it.event_source.as_deref() == Some("aws:sqs"));
    let queued = serde_json::from_str(payload).ok().filter(is_from_sqs);
    let is_queued = queued.is_some();
    let bare =
        || vec![Message { id: event.context.request_id.clone(), body: payload.into(), deliveries: 1, receipt: None }];
    let handled = guard.handle(&queued.map_or_else(bare, batch::messages), time_left(&event.context)).await;
    telemetry.record(&handled);
    match handled.failed.values().next() {
        // Only an error makes Lambda try a bare event again.
        Some(why) if !is_queued => Err(why.as_str().into()),
        _ => Ok(batch::response(handled.failed.into_keys())),
    }
}
