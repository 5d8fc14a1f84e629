//! How an account's workgroups, buckets and functions are configured.

use crate::model::object::Encryption;
use crate::model::query::EncryptionOption;
use crate::model::uri::S3Uri;

#[derive(Clone, Debug, Default)]
pub(crate) struct Workgroup {
    pub name: String,
    pub location: Option<S3Uri>,
    /// Whether its settings override a client's.
    pub enforced: bool,
    /// Athena keeps the results itself, and writes no manifest.
    pub managed_results: bool,
    /// With trusted identity propagation, Athena's requests lack `aws:CalledVia`.
    pub identity_center: bool,
    pub encryption: Option<EncryptionOption>,
    pub kms_key: Option<String>,
}

impl Workgroup {
    pub(crate) fn writes_under(&self, watch: &[S3Uri]) -> bool {
        self.location.as_ref().is_some_and(|location| watch.iter().any(|prefix| prefix.holds(location)))
    }
}

/// A Lambda event source mapping.
#[derive(Clone, Debug)]
pub(crate) struct EventSource {
    pub uuid: String,
    /// The function's ARN.
    pub function: String,
    pub is_enabled: bool,
    pub reserved_concurrency: Option<i32>,
}

/// The messages that the guard has not handled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backlog {
    pub waiting: usize,
    pub dead_letters: usize,
    /// The ARN of the dead-letter queue.
    pub dead_letter_queue: String,
}

/// An enabled lifecycle rule that expires current objects.
#[derive(Clone, Debug)]
pub(crate) struct Expiry {
    pub prefix: String,
    pub days: i64,
    /// Whether a tag or a size narrows it further.
    pub selective: bool,
}

/// A KMS key, in whichever way a setting names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key<'a> {
    /// S3's own key, which takes no grant.
    Managed,
    Alias(&'a str),
    Id(&'a str),
}

impl<'a> Key<'a> {
    pub(crate) fn of(name: &'a str) -> Self {
        match name.find("alias/").map(|at| &name[at..]) {
            Some("alias/aws/s3") => Self::Managed,
            Some(alias) => Self::Alias(alias),
            None => Self::Id(crate::model::uri::file_name(name)),
        }
    }
}

/// The customer keys that results are written under, the bucket's default first.
pub(crate) fn result_keys<'a>(
    bucket: Option<&'a Encryption>,
    workgroups: &'a [Workgroup],
    watch: &'a [S3Uri],
) -> impl Iterator<Item = &'a str> {
    let watched = workgroups.iter().filter(|workgroup| workgroup.writes_under(watch));
    let keys = bucket.map(|it| &it.kms_key).into_iter().chain(watched.map(|it| &it.kms_key));
    keys.filter_map(Option::as_deref).filter(|key| Key::of(key) != Key::Managed)
}
