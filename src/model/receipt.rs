//! A receipt is a note in the vault that an S3 event created a key. It is an empty object whose name holds the facts,
//! so that one listing reads a thousand:
//!
//! `receipts/<query id or engine id>/<hash of the key>/<sequencer>/<milliseconds>/<ETag>/<principal>/<address>/<request id>`

use std::fmt;

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use sha2::{Digest as _, Sha256};

use super::keys::{self, KeyType};
use super::object::ETag;
use super::principal::{PrincipalId, Requester};
use super::record::{Author, Sequencer, Write};
use super::uri::S3Uri;
use crate::Time;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%');
/// S3's own fields are shorter. The limit keeps a receipt's name within the 1,024 bytes of a key.
const MAX_FIELD_BYTES: usize = 150;
const UNKNOWN: &str = "-";

/// The folder under `receipts/` for this key. There is none for a name that Athena does not give.
pub(crate) fn group_of(uri: &S3Uri) -> Option<String> {
    match KeyType::of(uri) {
        KeyType::SelectResult(id) | KeyType::Metadata(id) => Some(id.to_string()),
        KeyType::DataFile => keys::id_shared_by_files(uri.as_str()).map(String::from),
        KeyType::Manifest | KeyType::Other => None,
    }
}

/// The first 64 bits of the SHA-256 of an object's URI, which is too long to stand in a receipt's name itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    pub(crate) fn of(uri: &str) -> Self {
        Self(Sha256::digest(uri)[..8].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte)))
    }
}

impl fmt::Display for KeyHash {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub key: KeyHash,
    pub sequencer: Sequencer,
    pub time: Time,
    pub etag: ETag,
    pub requester: Requester,
}

impl Receipt {
    /// Its name within its group.
    pub(crate) fn name(&self) -> String {
        let Requester { principal, source_ip, request_id, .. } = &self.requester;
        let fields = [Some(self.etag.as_str()), Some(principal.as_str()), source_ip.as_deref(), request_id.as_deref()];
        let fields = fields.map(|field| {
            let mut escaped = utf8_percent_encode(field.unwrap_or(UNKNOWN), ESCAPED).to_string();
            escaped.truncate(MAX_FIELD_BYTES);
            escaped
        });
        format!("{}/0{}/{}/{}", self.key, self.sequencer.as_str(), self.time.timestamp_millis(), fields.join("/"))
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let [key, sequencer, millis, etag, principal, source_ip, request_id] = name.split('/').collect_array()?;
        let text = |field| percent_decode_str(field).decode_utf8_lossy();
        let optional = |field| (field != UNKNOWN).then(|| text(field).into_owned());
        Some(Self {
            key: KeyHash(u64::from_str_radix(key, 16).ok()?),
            sequencer: Sequencer::parse(sequencer)?,
            time: Time::from_timestamp_millis(millis.parse().ok()?)?,
            etag: ETag::new(&text(etag)),
            requester: Requester {
                source_ip: optional(source_ip),
                request_id: optional(request_id),
                ..Requester::new(PrincipalId::new(&text(principal)))
            },
        })
    }
}

impl From<Receipt> for Write {
    fn from(Receipt { sequencer, time, etag, requester, .. }: Receipt) -> Self {
        Self { sequencer, time, author: Author::Event(requester), etag, version: None, size: None, sha256: None }
    }
}

/// Who wrote which bytes to the data files of a result. It holds less than a `Receipt`, as there can be a million.
#[derive(Debug, Default)]
pub(crate) struct FileReceipts(Vec<FileReceipt>);

#[derive(Debug)]
pub(crate) struct FileReceipt {
    pub key: KeyHash,
    pub etag: ETag,
    pub principal: PrincipalId,
}

impl From<Receipt> for FileReceipt {
    fn from(Receipt { key, etag, requester, .. }: Receipt) -> Self {
        Self { key, etag, principal: requester.principal }
    }
}

impl FileReceipts {
    pub(crate) fn new(mut receipts: Vec<FileReceipt>) -> Self {
        receipts.sort_unstable_by_key(|receipt| receipt.key);
        Self(receipts)
    }

    pub(crate) fn of(&self, uri: &str) -> &[FileReceipt] {
        if self.0.is_empty() {
            return &[];
        }
        let key = KeyHash::of(uri);
        let from_the_first = &self.0[self.0.partition_point(|receipt| receipt.key < key)..];
        &from_the_first[..from_the_first.iter().take_while(|receipt| receipt.key == key).count()]
    }
}
