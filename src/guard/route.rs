//! Which job an event is, if any. This makes no call, so what is ignored costs nothing.

use super::Deployment;
use super::event::{Event, EventType};
use crate::model::heartbeat::canary_uri;
use crate::model::keys::KeyType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Put it on record, and judge the key.
    Manifest,
    /// Keep a receipt if the key needs one, and check who did it.
    Object,
    Heartbeat,
}

pub(super) fn routes(event: &Event, deployment: &Deployment) -> &'static [Route] {
    let (uri, role) = (&event.uri, event.requester.principal.unique_id());
    if role == deployment.guard_role || !deployment.rules.watches(uri) {
        return &[];
    }
    let is_the_canary = deployment.canary_role.as_deref() == Some(role)
        && deployment.rules.watch.iter().any(|prefix| canary_uri(prefix) == *uri);
    let is_a_watched_read = deployment.readers.is_some() && deployment.verify_role.as_deref() != Some(role);
    match (&event.kind, KeyType::of(uri)) {
        (EventType::Created { .. }, KeyType::Manifest) => &[Route::Manifest],
        (EventType::Created { .. }, _) if is_the_canary => &[Route::Heartbeat],
        (EventType::Created { .. }, _) => &[Route::Object],
        (EventType::VersionRemoved, KeyType::Manifest) => &[Route::Object, Route::Manifest],
        // Anyone may run a SELECT, and clean up after it.
        (EventType::Removed | EventType::VersionRemoved, KeyType::SelectResult(_) | KeyType::Metadata(_)) => &[],
        (EventType::Removed | EventType::VersionRemoved, _) => &[Route::Object],
        (EventType::Read, KeyType::Manifest) if is_a_watched_read => &[Route::Object],
        (EventType::Read, _) | (EventType::DeniedWrite, KeyType::Other) => &[],
        (EventType::DeniedWrite, _) => &[Route::Object],
    }
}
