//! The messages of the alert topic as findings in the AWS Security Finding Format (ASFF).

use chrono::SecondsFormat;
use itertools::Itertools;
use serde_json::{Value, json};

use super::digest::describe;
use super::{Links, Summary, inert, subject};
use crate::Time;
use crate::model::alert::{AlertDigest, Envelope, HeldIncident};
use crate::model::arn::{Arn, partition_of};
use crate::model::incident::Incident;
use crate::model::object::Digest;
use crate::model::report::{Report, Severity};

// Each is a little under Security Hub's limit, which leaves room for an ellipsis.
const MAX_TITLE_BYTES: usize = 250;
const MAX_DESCRIPTION_BYTES: usize = 1020;
const MAX_RECOMMENDATION_BYTES: usize = 508;
const MAX_RESOURCE_ID_BYTES: usize = 508;
const MAX_RESOURCES: usize = 32;
/// So many ids fit the 2,048 characters of a product field.
const MAX_MESSAGE_IDS: usize = 80;

const COUNT_FIELD: &str = "manifest-guard/Count";
const MESSAGES_FIELD: &str = "manifest-guard/Messages";

/// The account's default product, through which a custom integration imports.
pub(crate) struct Product {
    region: String,
    account: String,
    stack: String,
}

/// What one message adds to one finding.
#[derive(Clone)]
pub(crate) struct Update {
    incident: String,
    /// A message that is delivered twice is counted once.
    message_id: String,
    count: u64,
    time: Time,
    severity: Severity,
    finding_type: &'static str,
    title: String,
    summary: String,
    /// An ARN or a unique id.
    principal: Option<String>,
    /// As `s3://` URIs.
    objects: Vec<String>,
    runbook: Option<String>,
    next: Option<String>,
    is_test: bool,
}

impl Update {
    /// A digest gives one for each incident that it names. Any other message gives one.
    pub(crate) fn all_in(message: &str, links: &Links, now: Time) -> Vec<Self> {
        let summary = Summary::of_message(message, links);
        let envelope = serde_json::from_str::<Envelope>(message).ok();
        let message_id = Digest::of(message).as_str()[..16].to_owned();
        let general = Self {
            incident: envelope.as_ref().map_or(&message_id, |envelope| &envelope.incident).clone(),
            severity: envelope.as_ref().map_or(Severity::Warning, |envelope| envelope.severity),
            message_id,
            count: 1,
            time: now,
            finding_type: "Software and Configuration Checks/AWS Security Best Practices",
            title: envelope.as_ref().map_or(&summary.title, |envelope| &envelope.summary).clone(),
            summary: std::iter::once(&summary.headline).chain(&summary.facts).join("; "),
            principal: None,
            objects: Vec::new(),
            runbook: summary.runbook,
            next: summary.next,
            is_test: false,
        };
        if let Ok(report) = serde_json::from_str::<Report>(message) {
            vec![general.of_report(&report)]
        } else if let Ok(digest) = serde_json::from_str::<AlertDigest>(message) {
            digest.incidents.iter().map(|held| general.clone().of_held_back(held, &digest)).collect()
        } else {
            vec![general]
        }
    }

    fn of_report(self, report: &Report) -> Self {
        let mut update = Self {
            message_id: report.id.clone(),
            time: report.time,
            objects: vec![subject(report)],
            ..self.of_incident(&Incident::of(report))
        };
        if report.test.is_some() {
            update.incident = format!("test-{}", report.id);
            update.title = "TEST, nothing is wrong".into();
            update.is_test = true;
        }
        update
    }

    fn of_held_back(self, held: &HeldIncident, digest: &AlertDigest) -> Self {
        Self {
            message_id: self.incident.clone(),
            count: held.count,
            time: digest.from,
            summary: format!("a digest tells of {} for which no alert was sent", held.count),
            objects: held.reports.iter().map(|report| report.uri.clone()).collect(),
            ..self.of_incident(&held.incident)
        }
    }

    fn of_incident(self, incident: &Incident) -> Self {
        let finding_type =
            if incident.kind.is_tampering() { "Effects/Data Manipulation" } else { "Unusual Behaviors/Data" };
        Self {
            incident: incident.key.clone(),
            severity: incident.severity,
            finding_type,
            title: format!("Athena results: {}", describe(incident)),
            principal: incident.arn.as_ref().map(Arn::to_string).or(incident.principal.clone()),
            ..self
        }
    }
}

impl Product {
    pub(crate) fn new(region: &str, account: &str, stack: Option<&str>) -> Self {
        Self { region: region.into(), account: account.into(), stack: stack.unwrap_or("manifest-guard").into() }
    }

    pub(crate) fn arn(&self) -> String {
        let Self { region, account, .. } = self;
        format!("arn:{}:securityhub:{region}:{account}:product/{account}/default", partition_of(region))
    }

    /// The day is part of it, because an import cannot reopen a finding that someone has resolved.
    pub(crate) fn finding_id(&self, update: &Update) -> String {
        format!("manifest-guard/{}/{}/{}", self.stack, update.time.date_naive(), inert(&update.incident, 200))
    }

    /// The finding after an update. `before` is what Security Hub holds under its id, if anything.
    pub(crate) fn finding(&self, update: &Update, before: Option<&Value>, now: Time) -> Value {
        let before = before.unwrap_or(&Value::Null);
        let time_before = |field: &str| before[field].as_str().and_then(|text| text.parse::<Time>().ok());
        let field_before = |name: &str| before["ProductFields"][name].as_str().unwrap_or_default();

        let mut count: u64 = field_before(COUNT_FIELD).parse().unwrap_or(0);
        let mut message_ids = field_before(MESSAGES_FIELD).split_whitespace().collect_vec();
        if !message_ids.contains(&update.message_id.as_str()) {
            count += update.count;
            message_ids.push(&update.message_id);
        }
        let resources_before = before["Resources"].as_array().into_iter().flatten().cloned();
        let resources = resources_before.chain(self.resources(update)).unique_by(|it| it["Id"].to_string());
        let description =
            if count > 1 { format!("{count} events. The latest: {}", update.summary) } else { update.summary.clone() };
        let stamp = |time: Time| time.to_rfc3339_opts(SecondsFormat::Millis, true);

        let mut finding = json!({
            "SchemaVersion": "2018-10-08",
            "Id": self.finding_id(update),
            "ProductArn": self.arn(),
            "ProductName": "manifest-guard",
            "CompanyName": "manifest-guard",
            "GeneratorId": format!("manifest-guard/{}", self.stack),
            "AwsAccountId": self.account,
            "FirstObservedAt": stamp(time_before("FirstObservedAt").map_or(update.time, |it| it.min(update.time))),
            "LastObservedAt": stamp(time_before("LastObservedAt").map_or(update.time, |it| it.max(update.time))),
            "CreatedAt": stamp(time_before("CreatedAt").unwrap_or(now)),
            "UpdatedAt": stamp(now),
            "Title": inert(&update.title, MAX_TITLE_BYTES),
            "Description": inert(&description, MAX_DESCRIPTION_BYTES),
            "FindingProviderFields": { "Severity": { "Label": label(update.severity) }, "Types": [update.finding_type] },
            "Resources": resources.take(MAX_RESOURCES).collect_vec(),
            "ProductFields": {
                "manifest-guard/Stack": self.stack,
                "manifest-guard/Version": env!("CARGO_PKG_VERSION"),
                "manifest-guard/Incident": inert(&update.incident, 200),
                COUNT_FIELD: count.to_string(),
                MESSAGES_FIELD: message_ids.iter().tail(MAX_MESSAGE_IDS).join(" "),
            },
            "Sample": update.is_test,
        });
        if let Some(next) = &update.next {
            finding["Remediation"]["Recommendation"]["Text"] = inert(next, MAX_RECOMMENDATION_BYTES).into();
        }
        // Without the stack's `DocsUrl` the runbook is only a path, which Security Hub would refuse.
        if let Some(url) = update.runbook.as_deref().filter(|runbook| runbook.starts_with("https://")) {
            finding["Remediation"]["Recommendation"]["Url"] = url.into();
        }
        finding
    }

    /// A finding needs at least one.
    fn resources(&self, update: &Update) -> Vec<Value> {
        let partition = partition_of(&self.region);
        let resource = |kind: &str, id: &str, role: &str| {
            let id = inert(id, MAX_RESOURCE_ID_BYTES);
            json!({ "Type": kind, "Id": id, "ResourceRole": role, "Partition": partition, "Region": self.region })
        };
        let mut resources = Vec::new();
        if let Some(principal) = &update.principal {
            let kind = match Arn::parse(principal) {
                Some(arn) if arn.resource().starts_with("role/") => "AwsIamRole",
                Some(arn) if arn.resource().starts_with("user/") => "AwsIamUser",
                _ => "Other",
            };
            resources.push(resource(kind, principal, "Actor"));
        }
        for path in update.objects.iter().filter_map(|uri| uri.strip_prefix("s3://")) {
            resources.push(resource("AwsS3Object", &format!("arn:{partition}:s3:::{path}"), "Target"));
        }
        if resources.is_empty() {
            resources.push(resource("AwsAccount", &format!("AWS::::Account:{}", self.account), "Target"));
        }
        resources
    }
}

fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "INFORMATIONAL",
        Severity::Warning => "MEDIUM",
        Severity::High => "HIGH",
        Severity::Critical => "CRITICAL",
    }
}
