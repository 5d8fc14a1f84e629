//! Every envelope that the guard takes, opened into one type of event.

mod cloudtrail;
mod s3;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Time;
use crate::model::finding::Findings;
use crate::model::object::ETag;
use crate::model::principal::Requester;
use crate::model::record::{Author, Sequencer, Write};
use crate::model::report::Report;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Event {
    pub uri: S3Uri,
    pub kind: EventType,
    pub sequencer: Sequencer,
    pub time: Time,
    pub requester: Requester,
}

impl Event {
    /// The write that it tells of, if it made an object.
    pub(crate) fn write(&self) -> Option<Write> {
        let EventType::Created { etag, version, size } = self.kind.clone() else { return None };
        let (sequencer, author) = (self.sequencer.clone(), Author::Event(self.requester.clone()));
        Some(Write { sequencer, time: self.time, author, etag, version, size, sha256: None })
    }

    pub(crate) fn report(&self, findings: Findings, now: Time) -> Report {
        let report = Report::new(Some(&self.uri), None, findings, now);
        match self.write() {
            Some(write) => report.on_write(&write),
            None => report.on_request(&self.sequencer, self.requester.request_at(self.time)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum EventType {
    Created {
        etag: ETag,
        version: Option<String>,
        size: Option<u64>,
    },
    Removed,
    /// This can expose an older version.
    VersionRemoved,
    Read,
    DeniedWrite,
}

#[derive(Debug, thiserror::Error)]
#[error("the message is no S3 or CloudTrail event: {0}")]
pub(crate) struct NotAnEvent(String);

impl From<serde_json::Error> for NotAnEvent {
    fn from(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}

/// The fields that tell the envelopes apart.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "Records", borrow)]
    records: Option<Vec<&'a RawValue>>,
    #[serde(rename = "Message")]
    message: Option<String>,
    #[serde(rename = "Event")]
    event: Option<String>,
    #[serde(rename = "detail-type")]
    detail_type: Option<String>,
    #[serde(borrow)]
    detail: Option<&'a RawValue>,
}

/// Opens a message's body: an S3 or CloudTrail event, bare or inside an SNS notification.
///
/// Events that can never matter, such as S3's test event and lifecycle's, are left out.
pub(crate) fn parse(body: &str) -> Result<Vec<Event>, NotAnEvent> {
    match read(body)? {
        Envelope { message: Some(inner), .. } => open(read(&inner)?),
        envelope => open(envelope),
    }
}

/// serde would also take an array of the right length for a struct.
fn read(json: &str) -> Result<Envelope<'_>, NotAnEvent> {
    if !json.trim_start().starts_with('{') {
        return Err(NotAnEvent("it is no JSON object".into()));
    }
    Ok(serde_json::from_str(json)?)
}

fn open(envelope: Envelope) -> Result<Vec<Event>, NotAnEvent> {
    match envelope {
        Envelope { records: Some(records), .. } => {
            records.into_iter().filter_map(|record| s3::parse(record.get()).transpose()).collect()
        }
        Envelope { event: Some(name), .. } if name == "s3:TestEvent" => Ok(Vec::new()),
        Envelope { detail_type: Some(kind), detail: Some(detail), .. } if kind == "AWS API Call via CloudTrail" => {
            Ok(Vec::from_iter(cloudtrail::parse(detail.get())?))
        }
        Envelope { detail_type: Some(_), .. } => {
            Err(NotAnEvent("EventBridge's own S3 events name no role: attach the queue or a topic instead".into()))
        }
        _ => Err(NotAnEvent("it has no Records".into())),
    }
}

fn uri(bucket: &str, key: &str) -> Result<S3Uri, NotAnEvent> {
    let uri = S3Uri::parse(S3Uri::new(bucket, key).as_str()).filter(|uri| uri.bucket() == bucket);
    uri.ok_or_else(|| NotAnEvent("it names no valid bucket and key".into()))
}

/// S3's own fields are short. One that is not would make a report too large to send.
fn short(text: &str) -> String {
    crate::model::text::clip(text, 1024)
}
