//! One record of an S3 event notification.

use serde::Deserialize;

use super::{Event, EventType, NotAnEvent, short, uri};
use crate::Time;
use crate::model::object::ETag;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::record::Sequencer;
use crate::model::uri::decode_key;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    event_version: String,
    event_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    event_time: Time,
    user_identity: Identity,
    request_parameters: Option<Parameters>,
    response_elements: Option<Response>,
    s3: Subject,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    principal_id: String,
}

#[derive(Deserialize)]
struct Parameters {
    #[serde(rename = "sourceIPAddress")]
    source_ip: Option<String>,
}

#[derive(Deserialize)]
struct Response {
    #[serde(rename = "x-amz-request-id")]
    request_id: Option<String>,
}

#[derive(Deserialize)]
struct Subject {
    bucket: Bucket,
    object: Object,
}

#[derive(Deserialize)]
struct Bucket {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object {
    key: String,
    size: Option<u64>,
    e_tag: Option<String>,
    version_id: Option<String>,
    sequencer: String,
}

pub(super) fn parse(json: &str) -> Result<Option<Event>, NotAnEvent> {
    let Header { event_version, event_name } = serde_json::from_str(json)?;
    if event_version.split('.').next() != Some("2") {
        return Err(NotAnEvent(format!("its eventVersion is {:?}, not 2.x", short(&event_version))));
    }
    let name = event_name.strip_prefix("s3:").unwrap_or(&event_name);
    let is_creation = name.starts_with("ObjectCreated:");
    if !is_creation && !name.starts_with("ObjectRemoved:") {
        return Ok(None);
    }
    let record: Record = serde_json::from_str(json)?;
    let (object, principal) = (record.s3.object, record.user_identity.principal_id);
    let version = object.version_id.filter(|id| !id.is_empty()).as_deref().map(short);
    let kind = match &object.e_tag {
        Some(etag) if is_creation => EventType::Created { etag: ETag::new(&short(etag)), version, size: object.size },
        None if is_creation => return Err(NotAnEvent("it has no eTag".into())),
        _ if principal == "s3.amazonaws.com" => return Ok(None),
        _ if name == "ObjectRemoved:Delete" && version.is_some() => EventType::VersionRemoved,
        _ => EventType::Removed,
    };
    let requester = Requester {
        event_name: Some(short(name)),
        source_ip: record.request_parameters.and_then(|it| it.source_ip).as_deref().map(short),
        request_id: record.response_elements.and_then(|it| it.request_id).as_deref().map(short),
        ..Requester::new(PrincipalId::new(&short(&principal)))
    };
    Ok(Some(Event {
        uri: uri(&record.s3.bucket.name, &decode_key(&object.key))?,
        kind,
        sequencer: Sequencer::parse(&object.sequencer).ok_or_else(|| NotAnEvent("its sequencer is not hex".into()))?,
        time: record.event_time,
        requester,
    }))
}
