//! A batch from SQS, and the answer that says which of its messages failed.

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};

use crate::aws::ReceiptHandle;
use crate::guard::Message;

pub(super) fn messages(batch: SqsEvent) -> Vec<Message> {
    let each = batch.records.into_iter().map(|record| Message {
        id: record.message_id.unwrap_or_default(),
        body: record.body.unwrap_or_default(),
        deliveries: record.attributes.get("ApproximateReceiveCount").and_then(|count| count.parse().ok()).unwrap_or(1),
        receipt: record
            .event_source_arn
            .zip(record.receipt_handle)
            .map(|(queue_arn, handle)| ReceiptHandle { queue_arn, handle }),
    });
    each.collect()
}

pub(super) fn response(failed_ids: impl IntoIterator<Item = String>) -> SqsBatchResponse {
    let mut response = SqsBatchResponse::default();
    failed_ids.into_iter().for_each(|id| response.add_failure(id));
    response
}
