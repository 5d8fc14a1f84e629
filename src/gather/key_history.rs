//! What the receipts and the versions of one key say of its past. That is read for a result and for its `.metadata`.

use futures_util::try_join;

use super::Sources;
use crate::aws::Depth;
use crate::aws::range::KeyRange;
use crate::judge::checks::origin;
use crate::judge::{History, KeyHistory};
use crate::model::error::Error;
use crate::model::keys;
use crate::model::object::KeyVersions;
use crate::model::record::Write;
use crate::model::uri::S3Uri;

const MAX_VERSIONS: usize = 10_000;

/// The key of a manifest's `.metadata`, if that is needed to show who the caller is.
pub(super) fn needed_metadata(history: History) -> Option<S3Uri> {
    keys::metadata_of(&history.record.uri).filter(|_| origin::needs_metadata(history))
}

pub(super) async fn read(sources: &Sources, uri: &S3Uri) -> Result<KeyHistory, Error> {
    let (writes, (versions, _)) = try_join!(writes_of(sources, uri), versions_beside(sources, uri, None))?;
    Ok(KeyHistory { writes, versions })
}

/// The guard reads no versions, since it does not wait for events that are still to come.
pub(super) async fn read_receipts(sources: &Sources, uri: Option<&S3Uri>) -> Result<Option<KeyHistory>, Error> {
    let Some(uri) = uri else { return Ok(None) };
    Ok(Some(KeyHistory { writes: writes_of(sources, uri).await?, ..KeyHistory::default() }))
}

/// The versions of a manifest, and the history of its `.metadata` if that is given.
pub(super) async fn read_versions_and_metadata(
    sources: &Sources,
    manifest: &S3Uri,
    metadata: Option<&S3Uri>,
) -> Result<(KeyVersions, Option<KeyHistory>), Error> {
    let ((of_manifest, versions), receipts) =
        try_join!(versions_beside(sources, manifest, metadata), read_receipts(sources, metadata))?;
    Ok((of_manifest, receipts.map(|receipts| KeyHistory { versions, ..receipts })))
}

/// The writes of a key that has receipts.
async fn writes_of(sources: &Sources, uri: &S3Uri) -> Result<Vec<Write>, Error> {
    let Some(vault) = &sources.vault else { return Ok(Vec::new()) };
    let (receipts, is_whole) = vault.receipts_of_key(uri).await?;
    if !is_whole {
        return Err(Error::Permanent(format!("{uri} was written too many times to check")));
    }
    Ok(receipts.into_iter().map(Write::from).collect())
}

/// The versions of a result, and those of its `.metadata` if that is given. The two sort together, so one listing does.
async fn versions_beside(
    sources: &Sources,
    uri: &S3Uri,
    metadata: Option<&S3Uri>,
) -> Result<(KeyVersions, KeyVersions), Error> {
    let last = metadata.unwrap_or(uri);
    let in_common: String =
        uri.key().chars().zip(last.key().chars()).map_while(|(a, b)| (a == b).then_some(a)).collect();
    let whole = KeyRange::whole(S3Uri::new(uri.bucket(), &in_common), Depth::Versions);
    let mut rest = Some(KeyRange { until: Some(uri.max(last).clone()), ..whole });
    let (mut versions, mut delete_markers) = (Vec::new(), Vec::new());
    while let Some(range) = rest {
        let page;
        (page, rest) = range.next_page(&*sources.cloud.store).await?;
        versions.extend(page.files);
        delete_markers.extend(page.delete_markers);
        if versions.len() + delete_markers.len() > MAX_VERSIONS {
            return Err(Error::Permanent(format!("{uri} has more than {MAX_VERSIONS} versions, the limit")));
        }
    }
    let mut of_key = |key: &S3Uri| KeyVersions {
        versions: versions.extract_if(.., |version| version.uri == *key).collect(),
        has_delete_marker: delete_markers.contains(key),
    };
    Ok((of_key(uri), metadata.map(of_key).unwrap_or_default()))
}
