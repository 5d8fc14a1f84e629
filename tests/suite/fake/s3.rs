//! S3's objects, versions, conditions, listings and events.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::Time;
use crate::aws::{Cursor, Depth, Outcome, Page, Pin, Put};
use crate::model::object::{self, ETag, Encryption, Listed, NULL_VERSION, Object};
use crate::model::uri::S3Uri;
use bytes::Bytes;
use chrono::{SubsecRound, TimeDelta};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

// ETags are 128-bit FNV-1a, which is quick in a debug build and stays the same for the samples in `events/`.
const FNV_BASIS: u128 = 0x6c62272e07bb014262b821756295c58d;
const FNV_PRIME: u128 = (1 << 88) + 0x13b;

#[derive(Default)]
pub struct S3 {
    pub is_versioned: bool,
    /// The bucket `lake` does not go by `is_versioned`, and is versioned unless this is set.
    pub lake_is_unversioned: bool,
    /// Whether every bucket's policy denies the deletion of versions to everyone.
    pub keeps_versions: bool,
    /// How far S3's clock is ahead of everyone else's.
    pub clock_ahead: TimeDelta,
    /// The id of every new version, which is `null` while versioning is suspended.
    pub version_id: Option<&'static str>,
    /// The key with which buckets encrypt by default.
    pub kms_key: Option<String>,
    /// Whether each object belongs to the account that wrote it.
    pub has_acls: bool,
    /// S3 may end a page anywhere, up to 1,000 keys.
    pub page_size: Option<usize>,
    /// Gives an empty, truncated page before each real one, as S3 does over many delete markers.
    pub has_empty_pages: bool,
    /// All that ever happened, in order.
    pub changes: Vec<Change>,
    /// By URI, the oldest first.
    keys: BTreeMap<String, Vec<Slot>>,
}

/// A version's id, and its object unless it is a delete marker.
type Slot = (Option<String>, Option<Version>);

#[derive(Clone, Debug)]
pub struct Version {
    /// The change that made it.
    pub change: usize,
    pub body: Bytes,
    pub etag: ETag,
    pub modified: Time,
    pub encryption: Encryption,
    pub owner: String,
    pub restored_over: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub number: usize,
    pub name: &'static str,
    pub uri: S3Uri,
    pub by: String,
    /// By S3's clock.
    pub at: Time,
    pub version: Option<String>,
    pub wrote: Option<Version>,
    /// What a reader would have got just before, or the version that was deleted.
    pub displaced: Option<Version>,
}

impl S3 {
    pub const OWNER: &str = "bucket-owner";

    pub fn current(&self, uri: &S3Uri) -> Option<&Version> {
        self.keys.get(uri.as_str())?.last()?.1.as_ref()
    }

    pub fn get(&self, uri: &S3Uri, max_bytes: u64) -> Option<Object> {
        let (version, object) = self.keys.get(uri.as_str())?.last()?.clone();
        let Version { body, etag, modified, encryption, restored_over, .. } = object?;
        let size = body.len() as u64;
        Some(Object {
            etag,
            version,
            modified,
            size,
            encryption,
            restored_over,
            body: (size <= max_bytes).then_some(body),
        })
    }

    pub fn write(&mut self, (by, at): (&str, Time), uri: &S3Uri, body: Bytes, sse: Option<&Encryption>) -> Change {
        let change = self.changes.len();
        let algorithm = Some(if self.kms_key.is_some() { "aws:kms" } else { "AES256" }.into());
        let encryption = sse.cloned().unwrap_or(Encryption { algorithm, kms_key: self.kms_key.clone() });
        // Equal bytes share an ETag, except under SSE-KMS.
        let salt = encryption.kms_key.as_ref().map_or(0, |_| change as u128 + 1);
        let hash =
            body.iter().fold(FNV_BASIS ^ (salt << 8), |hash, &byte| (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME));
        // `LastModified` has whole seconds, and is rounded up.
        let modified = (at + self.clock_ahead + TimeDelta::milliseconds(999)).trunc_subsecs(0);
        // Another account's principal appears in events under an id that is no role's or user's.
        let owner = if by.contains("AROA") || by.contains("AIDA") { Self::OWNER } else { by }.to_owned();
        let etag = ETag::new(&format!("{hash:032x}"));
        self.push(
            (by, at),
            "ObjectCreated:Put",
            uri,
            Some(Version { change, body, etag, modified, encryption, owner, restored_over: None }),
        )
    }

    pub fn remove(&mut self, request: (&str, Time), uri: &S3Uri) -> Change {
        let name =
            if self.keeps_versions_of(uri) { "ObjectRemoved:DeleteMarkerCreated" } else { "ObjectRemoved:Delete" };
        self.push(request, name, uri, None)
    }

    /// Deletes the newest version or delete marker for good, which exposes the one before.
    pub fn remove_version(&mut self, request: (&str, Time), uri: &S3Uri) -> Option<Change> {
        let newest = self.keys.get(uri.as_str())?.len().checked_sub(1)?;
        self.remove_slot(request, uri, newest)
    }

    /// Deletes the first version for good, which hides that the key was written again.
    pub fn remove_oldest_version(&mut self, request: (&str, Time), uri: &S3Uri) -> Option<Change> {
        self.remove_slot(request, uri, 0)
    }

    fn remove_slot(&mut self, request: (&str, Time), uri: &S3Uri, index: usize) -> Option<Change> {
        let slots = self.keys.get_mut(uri.as_str()).filter(|slots| index < slots.len() && !self.keeps_versions)?;
        let (version, displaced) = slots.remove(index);
        Some(self.log(request, "ObjectRemoved:Delete", uri, (version, None), displaced))
    }

    fn push(&mut self, request: (&str, Time), name: &'static str, uri: &S3Uri, object: Option<Version>) -> Change {
        let displaced = self.current(uri).cloned();
        let id = self.version_id.map_or_else(|| format!("v{}", self.changes.len()), String::from);
        let slot = (self.keeps_versions_of(uri).then_some(id), object);
        let slots = self.keys.entry(uri.to_string()).or_default();
        slots.retain(|(id, _)| *id != slot.0);
        // A deletion in an unversioned bucket leaves no delete marker.
        if slot.0.is_some() || slot.1.is_some() {
            slots.push(slot.clone());
        }
        self.log(request, name, uri, slot, displaced)
    }

    fn log(
        &mut self,
        request: (&str, Time),
        name: &'static str,
        uri: &S3Uri,
        slot: Slot,
        displaced: Option<Version>,
    ) -> Change {
        let (number, (by, at), (version, wrote)) = (self.changes.len(), request, slot);
        let at = at + self.clock_ahead;
        self.changes.push(Change { number, name, uri: uri.clone(), by: by.to_owned(), at, version, wrote, displaced });
        self.changes[number].clone()
    }

    fn condition(&self, uri: &S3Uri, if_match: Option<&ETag>) -> Outcome {
        match (self.current(uri).map(|object| &object.etag), if_match) {
            (None, Some(_)) => Outcome::Gone,
            (found, wanted) if found == wanted => Outcome::Done,
            _ => Outcome::Unmet,
        }
    }

    pub fn put(&mut self, request: (&str, Time), uri: &S3Uri, put: &Put) -> Outcome {
        let outcome = self.condition(uri, put.replaces);
        if outcome == Outcome::Done {
            self.write(request, uri, put.body.clone(), put.encryption);
            let written = self.keys.get_mut(uri.as_str()).and_then(|slots| slots.last_mut()?.1.as_mut());
            written.unwrap().restored_over = put.restores_over.map(String::from);
        }
        outcome
    }

    pub fn delete(&mut self, request: (&str, Time), uri: &S3Uri, if_match: &ETag) -> Outcome {
        let outcome = self.condition(uri, Some(if_match));
        if outcome == Outcome::Done {
            self.remove(request, uri);
        }
        outcome
    }

    pub fn copy(&mut self, request: (&str, Time), from: &S3Uri, pin: Pin, to: &S3Uri) -> Outcome {
        let mut slots = self.keys.get(from.as_str()).into_iter().flatten();
        let source = match pin {
            Pin::ETag(_) => self.current(from),
            Pin::Version(wanted) => slots.find(|(id, _)| id.as_deref() == Some(wanted)).and_then(|it| it.1.as_ref()),
        };
        match (source.cloned(), pin) {
            (None, _) => Outcome::Gone,
            (Some(source), Pin::ETag(etag)) if source.etag != *etag && self.current(to).is_none() => Outcome::Gone,
            (Some(source), _) => self.put(request, to, &Put::new(source.body)),
        }
    }

    /// The objects under `prefix` that come after the URI `after`.
    pub fn under<'a>(&'a self, prefix: &'a str, after: &str) -> impl Iterator<Item = (&'a str, &'a Version)> + use<'a> {
        let start = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let keys = self.keys.range::<str, _>((start, Bound::Unbounded));
        let keys = keys.take_while(move |(uri, _)| uri.starts_with(prefix));
        keys.filter_map(|(uri, slots)| Some((uri.as_str(), slots.last()?.1.as_ref()?)))
    }

    /// A token is the last URI given, after `+` if its empty page has been given too and `-` if not.
    pub fn list(&self, prefix: &S3Uri, from: &Cursor, depth: Depth) -> Page {
        if depth == Depth::Versions {
            return self.list_versions(prefix, from);
        }
        let (mut after, has_paused) = match from {
            Cursor::Start => (String::new(), false),
            Cursor::After(key) | Cursor::Few(key, _) | Cursor::AfterVersion { key, .. } => {
                (S3Uri::new(prefix.bucket(), key).to_string(), false)
            }
            Cursor::Token(token) => (token[1..].to_owned(), token.starts_with('+')),
        };
        let asked = if let Cursor::Few(_, rows) = from { *rows } else { usize::MAX };
        let mut page = Page::default();
        if self.has_empty_pages && !has_paused {
            return Page { next: Some(Cursor::Token(format!("+{after}"))), ..page };
        }
        for (uri, object) in self.under(prefix.as_str(), &after) {
            let slash = uri[prefix.as_str().len()..].find('/').filter(|_| depth == Depth::Folder);
            let folder = slash.and_then(|at| S3Uri::parse(&uri[..=prefix.as_str().len() + at]));
            if folder.is_none() || page.folders.last() != folder.as_ref() {
                if page.files.len() + page.folders.len() == self.page_size.unwrap_or(1000).min(asked) {
                    return Page { next: Some(Cursor::Token(format!("-{after}"))), ..page };
                }
                let (etag, size, modified) = (object.etag.clone(), object.body.len() as u64, object.modified);
                match folder {
                    Some(folder) => page.folders.push(folder),
                    None => {
                        page.files.push(Listed { uri: S3Uri::parse(uri).unwrap(), etag, size, modified, version: None })
                    }
                }
            }
            uri.clone_into(&mut after);
        }
        page
    }

    fn list_versions(&self, prefix: &S3Uri, from: &Cursor) -> Page {
        let (marker, version_marker) = match from {
            Cursor::Start => (String::new(), None),
            Cursor::After(key) | Cursor::Few(key, _) | Cursor::Token(key) => {
                (S3Uri::new(prefix.bucket(), key).to_string(), None)
            }
            Cursor::AfterVersion { key, version } => (S3Uri::new(prefix.bucket(), key).to_string(), Some(version)),
        };
        let asked = if let Cursor::Few(_, rows) = from { *rows } else { usize::MAX };
        let (mut page, mut last) = (Page::default(), None);
        let keys = self.keys.range::<str, _>((Bound::Included(prefix.as_str().max(&marker)), Bound::Unbounded));
        for (key, slots) in keys.take_while(|(key, _)| prefix.holds(key)) {
            let ids = Vec::from_iter(slots.iter().rev().map(|(id, _)| id.clone().unwrap_or(NULL_VERSION.into())));
            let given = match version_marker {
                _ if *key != marker => 0,
                Some(version) => ids.iter().position(|id| id == version).map_or(0, |at| at + 1),
                None => ids.len(),
            };
            for (age, (id, (_, object))) in ids.into_iter().zip(slots.iter().rev()).enumerate().skip(given) {
                if page.files.len() + page.delete_markers.len() == self.page_size.unwrap_or(1000).min(asked) {
                    return Page { next: last, ..page };
                }
                let uri = S3Uri::parse(key).unwrap();
                last = Some(Cursor::AfterVersion { key: uri.key().to_owned(), version: id.clone() });
                let version = Some(object::Version { id, is_latest: age == 0 });
                match object {
                    Some(Version { etag, body, modified, .. }) => {
                        page.files.push(Listed {
                            uri,
                            etag: etag.clone(),
                            size: body.len() as u64,
                            modified: *modified,
                            version,
                        });
                    }
                    None => page.delete_markers.push(uri),
                }
            }
        }
        page
    }

    pub fn keeps_versions_of(&self, uri: &S3Uri) -> bool {
        match uri.bucket() {
            "vault" => false,
            "lake" => !self.lake_is_unversioned,
            _ => self.is_versioned,
        }
    }

    pub fn policy(&self, bucket: &str) -> Option<String> {
        let resource = format!("arn:aws:s3:::{bucket}/*");
        let denial =
            json!({"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObjectVersion", "Resource": resource});
        self.keeps_versions.then(|| json!({"Statement": [denial]}).to_string())
    }
}

impl Change {
    /// What ties a report to the change that it is about.
    pub fn request_id(&self) -> String {
        format!("R{}", self.number)
    }

    pub fn event(&self) -> String {
        let key = utf8_percent_encode(self.uri.key(), NON_ALPHANUMERIC).to_string().replace("%20", "+");
        let mut object = json!({"key": key, "versionId": self.version, "sequencer": format!("{:X}", self.number + 1)});
        if let Some(wrote) = &self.wrote {
            (object["eTag"], object["size"]) = (wrote.etag.as_str().into(), wrote.body.len().into());
        }
        let record = json!({
            "eventVersion": "2.1",
            "eventSource": "aws:s3",
            "eventName": self.name,
            "eventTime": self.at,
            "userIdentity": {"principalId": self.by},
            "responseElements": {"x-amz-request-id": self.request_id()},
            "s3": {"bucket": {"name": self.uri.bucket()}, "object": object},
        });
        format!(r#"{{"Records":[{record}]}}"#)
    }
}
