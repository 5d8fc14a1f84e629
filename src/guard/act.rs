//! Carries out a ruling: first the vault, then the bucket.

use futures_util::future::{OptionFuture, try_join_all};
use futures_util::join;

use crate::aws::{Outcome, Pin, Put, Store};
use crate::judge::{Change, Facts, Ruling};
use crate::model::error::{Error, Fact};
use crate::model::record::{Record, SealParts};
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::vault::{Evidence, Stored, Vault};

/// Says in each report where its evidence is, and gives the place for the object in place.
///
/// Old versions are copied here and now, because only the attempt shows whether the bucket still has them.
pub(crate) async fn place_evidence(vault: &Vault, facts: &Facts, ruling: &mut Ruling) -> Result<Option<S3Uri>, Error> {
    let uri = &facts.record.uri;
    let mut places = try_join_all(ruling.suspect_versions.iter().map(async |(write, version)| {
        let place = vault.evidence_uri(uri, None, version);
        Ok((write, keep_version(vault, uri, Some(version), &place).await?.then_some(place)))
    }))
    .await?;
    let in_place = ruling
        .remedy
        .as_ref()
        .map(|remedy| (&remedy.write, vault.evidence_uri(uri, facts.sha256.as_ref(), remedy.write.as_str())));
    places.extend(in_place.clone().map(|(write, place)| (write, Some(place))));
    for (write, report) in &mut ruling.reports {
        report.evidence = places.iter().find(|(of, _)| *of == write).and_then(|(_, place)| place.clone());
    }
    Ok(in_place.map(|(_, place)| place))
}

/// Mends the link in each report that an earlier delivery saved, and whose evidence it may not have lived to store.
pub(crate) async fn confirm_evidence(vault: &Vault, ruling: &Ruling, reports: &mut [Report]) -> Result<(), Error> {
    let earlier = reports.iter_mut().filter(|report| !is_ruled(ruling, report));
    let confirm = async |report: &mut Report| {
        let (Some(uri), Some(place)) = (report.uri(), &report.evidence) else { return Ok(()) };
        let is_kept = Fact::of(vault.has(place).await.map(Some))? == Fact::Known(true)
            || keep_version(vault, &uri, report.object.version_id.as_deref(), place).await?;
        report.evidence.take_if(|_| !is_kept);
        Ok(())
    };
    try_join_all(earlier.map(confirm)).await.map(drop)
}

/// Drops a `trusted` that an earlier delivery saved, if its seal is still not all in the vault. Gives whether it did.
pub(crate) async fn drop_unsealed(
    vault: &Vault,
    facts: &Facts,
    ruling: &Ruling,
    reports: &mut Vec<Report>,
) -> Result<bool, Error> {
    let is_earlier = |report: &Report| report.seal.is_some() && !is_ruled(ruling, report);
    // A seal that stands in the record has just been stored again.
    let seal = facts.record.seal.as_ref().filter(|seal| seal.inline.is_none() && reports.iter().any(is_earlier));
    let Some(seal) = seal else { return Ok(false) };
    let is_whole = Fact::of(vault.has_seal_parts(&facts.record.uri, seal).await.map(Some))? == Fact::Known(true);
    reports.retain(|report| is_whole || !is_earlier(report));
    Ok(!is_whole)
}

/// Whether this ruling made the report, and not only an earlier one.
pub(crate) fn is_ruled(ruling: &Ruling, report: &Report) -> bool {
    ruling.reports.iter().any(|(_, ruled)| ruled.id == report.id)
}

/// Gives false if the bucket no longer has that version, or will not give it.
async fn keep_version(vault: &Vault, uri: &S3Uri, version: Option<&str>, place: &S3Uri) -> Result<bool, Error> {
    // While versioning is suspended every write has this id, so it now names a later one.
    let Some(version) = version.filter(|id| *id != "null") else { return Ok(false) };
    Ok(Fact::of(vault.copy_once(uri, Pin::Version(version), place).await.map(Some))? == Fact::Known(true))
}

/// What the vault is to hold before anything else happens.
pub(crate) struct Deposit<'a> {
    pub facts: &'a Facts,
    pub record: &'a Record,
    pub over: &'a Fact<Stored>,
    pub seal_parts: Option<&'a SealParts>,
    pub evidence_at: Option<S3Uri>,
}

pub(crate) enum Acted {
    Done,
    /// The record or the object changed first.
    Stale,
}

/// Why the vault or the bucket did not do its part.
pub(crate) struct Shortfall {
    pub error: Error,
    pub has_evidence: bool,
}

/// Writes the record, the seal's parts and the evidence together, and only then changes the bucket.
pub(crate) async fn carry_out(
    vault: &Vault,
    store: &dyn Store,
    deposit: Deposit<'_>,
    ruling: &Ruling,
) -> Result<Acted, Shortfall> {
    let Deposit { facts, record, over, seal_parts, evidence_at } = deposit;
    let saved = async {
        match over {
            Fact::OutOfReach(why) => Err(Error::Permanent(why.clone())),
            over => vault.save(record, over.known()).await,
        }
    };
    let sealed = record.seal.as_ref().zip(seal_parts).map(|(seal, parts)| vault.put_seal(&record.uri, seal, parts));
    let suspect = evidence_at.as_ref().zip(facts.object.known());
    let kept = suspect.map(|(place, object)| vault.keep((&record.uri, &object.etag), object.body.as_ref(), place));
    let (saved, sealed, kept) = join!(saved, OptionFuture::from(sealed), OptionFuture::from(kept));

    let has_evidence = matches!(kept, Some(Ok(Some(_))));
    let evidence = match (saved, sealed.transpose(), kept.transpose()) {
        (Ok(false), ..) | (_, _, Ok(Some(None))) => return Ok(Acted::Stale),
        (Err(error), ..) | (_, Err(error), _) | (_, _, Err(error)) => return Err(Shortfall { error, has_evidence }),
        (Ok(true), Ok(_), Ok(evidence)) => evidence.flatten(),
    };
    match evidence.zip(ruling.remedy.as_ref().and_then(|remedy| remedy.change.as_ref())) {
        Some((evidence, how)) => change(store, &evidence, how).await.map_err(|error| Shortfall { error, has_evidence }),
        None => Ok(Acted::Done),
    }
}

/// The only change that the guard makes to the results bucket. It takes proof of evidence, and the ETag from that.
async fn change(store: &dyn Store, evidence: &Evidence, change: &Change) -> Result<Acted, Error> {
    let (uri, etag) = evidence.subject();
    let outcome = match change {
        Change::Quarantine => store.delete(uri, etag).await?,
        Change::Restore(bytes, encryption) => {
            let put = Put { replaces: Some(etag), encryption: Some(encryption), ..Put::new(bytes.clone()) };
            store.put(uri, put).await?
        }
    };
    Ok(if outcome == Outcome::Done { Acted::Done } else { Acted::Stale })
}
