use serde_json::{Value, json};

use crate::guard::event::{self, EventType};
use crate::model::object::ETag;
use crate::model::record::Sequencer;

pub(super) fn s3_event(key: &str) -> Value {
    json!({"Records": [{
        "eventVersion": "2.5", "eventName": "ObjectCreated:Put", "eventTime": "2027-01-01T08:00:00.123Z",
        "userIdentity": {"principalId": "AWS:AROAETL000000000001:a:b"}, "addedLater": [1],
        "s3": {"bucket": {"name": "b"}, "object": {"key": key, "size": 3, "eTag": "e", "versionId": null, "sequencer": "0A"}},
    }]})
}

fn kinds(changes: &[(&str, Value)]) -> Result<Vec<EventType>, String> {
    let mut body = s3_event("k");
    for (path, value) in changes {
        *body.pointer_mut(&format!("/Records/0/{path}")).unwrap() = value.clone();
    }
    let events = event::parse(&body.to_string()).map_err(|error| error.to_string())?;
    Ok(events.iter().map(|event| event.kind.clone()).collect())
}

#[test]
fn kinds_of_s3_event() {
    let (name, version) = (|name| ("eventName", json!(name)), ("s3/object/versionId", json!("v1")));
    assert_eq!(kinds(&[]), Ok(vec![EventType::Created { etag: ETag::new("e"), version: None, size: Some(3) }]));
    assert_eq!(kinds(&[name("ObjectRemoved:Delete")]), Ok(vec![EventType::Removed]));
    assert_eq!(kinds(&[name("ObjectRemoved:Delete"), version.clone()]), Ok(vec![EventType::VersionRemoved]));
    assert_eq!(kinds(&[name("ObjectRemoved:DeleteMarkerCreated"), version]), Ok(vec![EventType::Removed]));
    assert_eq!(kinds(&[name("ObjectTagging:Put"), ("s3/object", json!({}))]), Ok(vec![]));
}

#[test]
fn what_is_no_event_says_why() {
    let rows = [
        ("eventVersion", json!("3.0"), "eventVersion"),
        ("userIdentity", json!({}), "principalId"),
        ("s3/object/sequencer", json!("~"), "sequencer"),
        ("s3/object/eTag", Value::Null, "eTag"),
        ("s3/bucket/name", json!("b/athena"), "bucket"),
        ("s3/object/key", json!("k".repeat(1025)), "key"),
    ];
    for (path, value, cause) in rows {
        assert!(kinds(&[(path, value)]).unwrap_err().contains(cause), "{path}");
    }
    let eventbridge = json!({"detail-type": "Object Created", "detail": {}}).to_string();
    assert!(event::parse(&eventbridge).unwrap_err().to_string().contains("name no role"));
    assert!(
        ["", "null", "[[],null,null,null,null]", "{}", r#"{"Message": "hello"}"#]
            .iter()
            .all(|body| event::parse(body).is_err())
    );
}

#[test]
fn sequencers_are_compared_as_numbers() {
    let order = |hex| Sequencer::parse(hex).unwrap();
    assert!(order("00ff") == order("FF") && order("FF") < order("0100"));
    assert!(order(&"F".repeat(40)) < Sequencer::stand_in("0"));
}
