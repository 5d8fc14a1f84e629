//! A CloudTrail data event, as EventBridge delivers it.

use serde::Deserialize;

use super::{Event, EventType, NotAnEvent, short, uri};
use crate::Time;
use crate::model::arn::Arn;
use crate::model::principal::{self, PrincipalId, Requester};
use crate::model::record::Sequencer;

const READS: [&str; 2] = ["GetObject", "SelectObjectContent"];
const WRITES: [&str; 5] =
    ["PutObject", "CopyObject", "CreateMultipartUpload", "CompleteMultipartUpload", "DeleteObject"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    #[serde(rename = "eventID")]
    event_id: String,
    event_name: String,
    event_time: Time,
    error_code: Option<String>,
    user_identity: Identity,
    request_parameters: Option<Parameters>,
    #[serde(rename = "sourceIPAddress")]
    source_ip: Option<String>,
    #[serde(rename = "requestID")]
    request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    principal_id: Option<String>,
    arn: Option<String>,
    invoked_by: Option<String>,
    session_context: Option<Session>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    session_issuer: Option<Issuer>,
}

#[derive(Deserialize)]
struct Issuer {
    arn: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    bucket_name: Option<String>,
    key: Option<String>,
}

pub(super) fn parse(json: &str) -> Result<Option<Event>, NotAnEvent> {
    let detail: Detail = serde_json::from_str(json)?;
    let (name, identity) = (detail.event_name.as_str(), detail.user_identity);
    let kind = match detail.error_code.as_deref() {
        None if READS.contains(&name) => EventType::Read,
        Some("AccessDenied") if WRITES.contains(&name) => EventType::DeniedWrite,
        _ => return Ok(None),
    };
    let Some(Parameters { bucket_name: Some(bucket), key: Some(key) }) = detail.request_parameters else {
        return Ok(None);
    };
    // A session's own ARN lacks the role's path, so only the issuer's can be matched against a list.
    let issuer = identity.session_context.and_then(|session| session.session_issuer?.arn);
    let arn = issuer.or(identity.arn).and_then(|arn| Arn::parse(&short(&arn))).filter(|arn| arn.service() == "iam");
    let principal = identity.principal_id.filter(|id| !id.is_empty()).or(identity.invoked_by);
    let requester = Requester {
        principal: PrincipalId::new(&short(principal.as_deref().unwrap_or("anonymous"))),
        identity: arn.map_or(principal::Identity::NotLookedUp, principal::Identity::Arn),
        event_name: Some(name.to_owned()),
        source_ip: detail.source_ip.as_deref().map(short),
        request_id: detail.request_id.as_deref().map(short),
    };
    let sequencer = Sequencer::stand_in(&short(&detail.event_id));
    Ok(Some(Event { uri: uri(&bucket, &key)?, kind, sequencer, time: detail.event_time, requester }))
}
