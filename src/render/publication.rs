//! What is published on the two topics: the JSON, the email and the message attributes.

use serde::{Deserialize, Serialize};

use super::describe::one_line;
use super::{Links, Summary, inert};
use crate::aws::Publication;
use crate::model::alert::{AlertDigest, AlertType, Envelope, Notice};
use crate::model::arn::Arn;
use crate::model::incident::Incident;
use crate::model::object::Digest;
use crate::model::report::{Report, Severity};

/// SNS takes 256 KiB, and the subject and the attributes count too.
const MAX_MESSAGE_BYTES: usize = 255 << 10;
/// PagerDuty and Security Hub take 1,024 characters.
const MAX_SUMMARY_BYTES: usize = 1000;

#[derive(Serialize)]
struct Enveloped<'a, T> {
    #[serde(flatten)]
    envelope: &'a Envelope,
    #[serde(flatten)]
    body: &'a T,
}

/// The body of a notice.
#[derive(Serialize, Deserialize)]
pub(super) struct Details {
    pub details: Vec<String>,
}

/// A report for the verdict topic.
pub(crate) fn verdict<'a>(topic: &'a str, report: &Report) -> Publication<'a> {
    let attributes = [("verdict", report.verdict.into_str()), ("severity", report.severity().into_str())];
    Publication { topic, json: report.to_json(), email: None, attributes }
}

/// A report for the alert topic.
pub(crate) fn alert<'a>(topic: &'a str, links: &Links, report: &Report) -> Publication<'a> {
    let summary = Summary::of_alert(report, links);
    let envelope = Envelope {
        runbook: summary.runbook.clone(),
        next: summary.next.clone(),
        ..envelope(topic, links, AlertType::Report, Incident::of(report).key, report.severity(), &one_line(report))
    };
    publication(topic, &envelope, report, &summary, ("verdict", report.verdict.into_str()))
}

pub(crate) fn digest<'a>(topic: &'a str, links: &Links, digest: &AlertDigest) -> Publication<'a> {
    let summary = Summary::of_digest(digest, links);
    // A digest that is sent again starts at the same time, so a pager can drop the second.
    let key = format!("digest-{}", &Digest::of(digest.from.to_rfc3339()).as_str()[..16]);
    let envelope = Envelope {
        runbook: summary.runbook.clone(),
        next: summary.next.clone(),
        ..envelope(topic, links, AlertType::Digest, key, digest.severity(), &summary.headline)
    };
    publication(topic, &envelope, digest, &summary, ("type", "digest"))
}

pub(crate) fn notice<'a>(topic: &'a str, links: &Links, notice: Notice) -> Publication<'a> {
    let envelope = Envelope {
        runbook: notice.runbook.map(|path| links.page(&path)),
        next: notice.next,
        ..envelope(topic, links, notice.kind, notice.incident, notice.severity, &notice.summary)
    };
    let summary = Summary::of_notice(&envelope, &notice.details, links);
    publication(topic, &envelope, &Details { details: notice.details }, &summary, ("type", "protection"))
}

/// With an email, the JSON and the text travel as strings inside one JSON message.
pub(crate) fn fits_sns(Publication { json, email, .. }: &Publication) -> bool {
    crate::to_json(&(json, email.as_ref().map(|email| &email.text))).len() <= MAX_MESSAGE_BYTES
}

/// The topic is in the stack's account and region.
fn envelope(
    topic: &str,
    links: &Links,
    kind: AlertType,
    incident: String,
    severity: Severity,
    summary: &str,
) -> Envelope {
    let topic = Arn::parse(topic);
    Envelope {
        kind,
        stack: links.stack.clone(),
        account: topic.as_ref().map_or("", Arn::account).to_owned(),
        region: topic.as_ref().map_or("", Arn::region).to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        incident,
        severity,
        summary: inert(summary, MAX_SUMMARY_BYTES),
        runbook: None,
        next: None,
    }
}

fn publication<'a>(
    topic: &'a str,
    envelope: &Envelope,
    body: &impl Serialize,
    summary: &Summary,
    attribute: (&'static str, &'static str),
) -> Publication<'a> {
    Publication {
        topic,
        json: crate::to_json(&Enveloped { envelope, body }),
        email: Some(summary.email()),
        attributes: [attribute, ("severity", envelope.severity.into_str())],
    }
}
