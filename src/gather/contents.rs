//! The second round of reads, which depend on what the manifest lists and whether it is sealed.

use futures_util::future::OptionFuture;
use futures_util::try_join;

use super::listing::EarlyPages;
use super::task::Task;
use super::{Ask, Gatherer};
use crate::config::ListMatch;
use crate::judge::checks::contents::own_engine_ids;
use crate::judge::{Facts, Places, Sealed};
use crate::model::error::{Error, Fact};
use crate::model::keys;
use crate::model::manifest::{MAX_BYTES, Manifest};
use crate::model::object::Digest;
use crate::model::query::{EngineId, Query};
use crate::model::record::Seal;
use crate::vault::Vault;

/// Reads of the second round that are under way. Each is a guess: what it turns out to lack is read then.
#[derive(Default)]
pub(super) struct Early {
    pages: EarlyPages,
    touched: Option<(EngineId, Task<bool>)>,
}

/// How many bytes of manifest, in place and sealed, it takes to judge these facts.
pub(super) fn bytes_needed(facts: &Facts) -> u64 {
    let Some(object) = facts.object.known() else { return 0 };
    let in_place = if object.size <= MAX_BYTES { object.size } else { 0 };
    // The seal is only compared with, which takes a fraction of what judging it would.
    let sealed = facts.record.seal.as_ref().filter(|_| !facts.has_sealed_bytes()).map_or(0, |seal| seal.size / 4);
    in_place + sealed
}

impl Gatherer {
    /// Parses the manifest and, if it looks genuine so far, starts the reads that judging it will take.
    pub(super) fn read_ahead(&self, facts: &mut Facts, ask: Ask<'_>, mut pages: EarlyPages) -> Early {
        facts.manifest = keys::query_id(ask.uri).and(facts.body()).cloned().and_then(Manifest::parse);
        let is_sealed = facts.record.seal.is_some();
        let looks_genuine = match &facts.record.writes[..] {
            _ if is_sealed => facts.has_sealed_bytes(),
            [only] => ask.rules.list_match(only, ask.uri) == ListMatch::Listed,
            writes => writes.is_empty(),
        };
        let Some(manifest) = facts.manifest.as_ref().filter(|_| looks_genuine) else {
            return Early { pages, touched: None };
        };
        if !is_sealed || ask.surveys_sealed {
            self.first_ranges(&mut pages, manifest);
        }
        let engine = manifest.at_rank(0).and_then(EngineId::of);
        Early { pages, touched: engine.and_then(|engine| Some((engine, self.ask_if_touched(engine)?))) }
    }

    fn ask_if_touched(&self, engine: EngineId) -> Option<Task<bool>> {
        self.vault.clone().map(|vault| Task::start(async move { vault.is_touched(engine).await }))
    }

    pub(super) async fn read_contents(&self, facts: &mut Facts, ask: Ask<'_>, early: Early) -> Result<(), Error> {
        let readable = facts.query.known().filter(|query| !query.is_client_encrypted());
        let (Some(query), Some(_)) = (readable.cloned(), facts.object.known()) else {
            facts.manifest = None;
            return Ok(());
        };
        let seal = facts.history(ask.rules).valid_seal().cloned();
        if let Some((vault, seal)) = self.vault.as_ref().zip(seal.as_ref()) {
            if facts.has_sealed_bytes() {
                return self.read_sealed(facts, &query, (vault, seal), ask, early).await;
            }
            match Fact::of(vault.sealed_manifest(ask.uri, seal).await)? {
                Fact::Known(sealed) => {
                    facts.sealed = Some(Sealed::Replaced(Box::new(sealed)));
                    return Ok(());
                }
                Fact::Absent => {
                    facts.gaps.push(format!("the seal {} is gone", vault.seal_links(ask.uri, seal).manifest))
                }
                Fact::OutOfReach(why) => facts.gaps.push(why),
            }
        }
        self.read_files(facts, &query, ask, early, true).await
    }

    /// The object has the sealed bytes. Unless the seal lacks its parts, it need not be read or made again.
    async fn read_sealed(
        &self,
        facts: &mut Facts,
        query: &Query,
        (vault, seal): (&Vault, &Seal),
        ask: Ask<'_>,
        early: Early,
    ) -> Result<(), Error> {
        let is_whole = async {
            match seal.inline.is_some() && !ask.needs_seal_parts {
                true => Ok(Fact::Known(true)),
                false => Fact::of(vault.has_seal_parts(ask.uri, seal).await.map(Some)),
            }
        };
        let (is_whole, ()) = try_join!(is_whole, self.read_files(facts, query, ask, early, ask.surveys_sealed))?;
        if is_whole.or_note(&mut facts.gaps) != Some(true) {
            return match ask.surveys_sealed {
                true => Ok(()),
                false => self.read_files(facts, query, ask, Early::default(), true).await,
            };
        }
        let surveyed = facts.survey.as_ref().zip(facts.manifest.as_ref());
        let files = match surveyed.map(|(survey, manifest)| Digest::of(survey.files_json(manifest))) {
            Some(now) if now != seal.files_sha256 => {
                Fact::of(vault.sealed_files(ask.uri, seal).await.map(Some))?.or_note(&mut facts.gaps)
            }
            _ => None,
        };
        facts.sealed = Some(Sealed::Same { files });
        Ok(())
    }

    async fn read_files(
        &self,
        facts: &mut Facts,
        query: &Query,
        ask: Ask<'_>,
        early: Early,
        with_listing: bool,
    ) -> Result<(), Error> {
        // A failed query's manifest may list files that were never written.
        let Some(manifest) = facts.manifest.as_ref().filter(|_| query.succeeded()) else { return Ok(()) };
        let engine = own_engine_ids(manifest, query).first().copied();
        let asking = match early.touched {
            Some((guess, asking)) if Some(guess) == engine => Some(asking),
            _ => engine.and_then(|engine| self.ask_if_touched(engine)),
        };
        let touched = async {
            let is_touched = OptionFuture::from(asking.map(Task::result)).await.transpose();
            Fact::of(is_touched.map(|is_touched| engine.filter(|_| is_touched == Some(true))))
        };
        let survey =
            with_listing.then(|| self.survey(query, manifest, Places::of(query, manifest, ask.rules), early.pages));
        let (touched, surveyed) = try_join!(touched, async { OptionFuture::from(survey).await.transpose() })?;
        let (survey, gaps) = surveyed.unzip();
        facts.gaps.extend(gaps.into_iter().flatten());
        (facts.touched, facts.survey) = (touched.or_note(&mut facts.gaps), survey);
        Ok(())
    }
}
