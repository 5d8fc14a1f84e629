//! Which job an event is, if any. This makes no call, so what is ignored costs nothing.

use super::Deployment;
use crate::guard::event::{Event, EventType};
use crate::model::heartbeat::canary_uri;
use crate::model::keys::is_manifest;
use crate::model::query::QueryId;
use crate::model::uri::S3Uri;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Put it on record, and judge the key.
    Manifest,
    /// Only ask who did it.
    Principal,
    Heartbeat,
}

pub(super) fn routes(event: &Event, deployment: &Deployment) -> &'static [Route] {
    let Event { uri, kind, write } = event;
    let role = write.session().map(|(id, _)| id);
    let is_by = |own: &Option<String>| own.is_some() && own.as_deref() == role;
    if role == Some(&deployment.guard_role) || !deployment.rules.watches(uri) || is_other_result(uri) {
        return &[];
    }
    let is_canary = || deployment.rules.watch.iter().any(|prefix| canary_uri(prefix) == *uri);
    match (kind, is_manifest(uri)) {
        (EventType::Created { .. }, true) => &[Route::Manifest],
        (EventType::VersionRemoved, true) => &[Route::Principal, Route::Manifest],
        (EventType::Created { .. }, false) if is_by(&deployment.canary_role) && is_canary() => &[Route::Heartbeat],
        (EventType::Read | EventType::DeniedWrite, false) => &[],
        (EventType::Read, true) if deployment.readers.is_none() || is_by(&deployment.verify_role) => &[],
        _ => &[Route::Principal],
    }
}

/// The result of a statement that has no manifest. Inside a CTAS's folder, a file of such a name would be data.
fn is_other_result(uri: &S3Uri) -> bool {
    let is_id = |text| QueryId::parse(text).is_some();
    let is_named_so = uri.file_name().split_once('.').is_some_and(|(stem, extension)| {
        ["csv", "txt", "metadata", "csv.metadata", "txt.metadata"].contains(&extension) && is_id(stem)
    });
    let folders = || uri.key().rsplit('/').skip(1);
    is_named_so && !folders().zip(folders().skip(1)).any(|(folder, parent)| parent == "tables" && is_id(folder))
}
