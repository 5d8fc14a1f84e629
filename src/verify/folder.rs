//! The question of a table's reader: can every file in these folders be trusted now? Athena is never asked.

use std::fmt;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream, try_join};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::target::unquoted;
use super::{GRACE, Reply, Status, Verifier, no_answer, pause_after};
use crate::Time;
use crate::aws::Catalog;
use crate::config::{DATA_LOCATIONS, VAULT, WATCH};
use crate::gather::folder::{self as gather, Progress, SealRequest};
use crate::judge::checks::origin;
use crate::judge::folder::{self as judge, FolderListing, Folders, SealedFiles};
use crate::judge::{Answer, Awaits};
use crate::model::check::Check;
use crate::model::error::Error;
use crate::model::finding::Findings;
use crate::model::query::EngineId;
use crate::model::report::{FolderSummary, Report};
use crate::model::table::{Storage, TableName};
use crate::model::uri::S3Uri;

pub(crate) const MAX_FILES: usize = 1_000_000;
const MAX_QUERIES: usize = 100_000;
const FOLDERS_AT_ONCE: usize = 8;
/// For all the folders together. Each query has up to four requests in flight.
const QUERIES_AT_ONCE: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FolderTarget {
    Folder(S3Uri),
    Table(TableName),
}

impl FolderTarget {
    /// The final slash is required: without it, `s3://lake/sales` is also the start of `s3://lake/sales-2/`.
    pub(crate) fn folder(text: &str) -> Option<Self> {
        S3Uri::parse(unquoted(text)).filter(|uri| uri.as_str().ends_with('/')).map(Self::Folder)
    }
}

impl fmt::Display for FolderTarget {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(uri) => uri.fmt(out),
            Self::Table(name) => name.fmt(out),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FolderOptions<'a> {
    /// Only the CLI has one.
    pub catalog: Option<&'a dyn Catalog>,
    /// Files from before this time are taken as they are.
    pub since: Option<Time>,
    /// Whether the reader goes on after a table that is not covered, or that has no files.
    pub allows_nothing_to_verify: bool,
    pub max_files: usize,
    /// How long one attempt may take beyond the wait.
    pub grace: Duration,
    pub progress: &'a dyn Fn(Progress),
}

impl Default for FolderOptions<'_> {
    fn default() -> Self {
        Self {
            catalog: None,
            since: None,
            allows_nothing_to_verify: false,
            max_files: MAX_FILES,
            grace: GRACE,
            progress: &|_| {},
        }
    }
}

pub(crate) struct FolderVerifier<'a> {
    verifier: &'a Verifier<'a>,
    options: FolderOptions<'a>,
    turns: Semaphore,
}

impl<'a> FolderVerifier<'a> {
    /// It shares the verifier's rules, options and wait.
    pub(crate) fn new(verifier: &'a Verifier<'a>, options: FolderOptions<'a>) -> Self {
        Self { verifier, options, turns: Semaphore::new(QUERIES_AT_ONCE) }
    }

    /// One reply for each target, in their order.
    pub(crate) fn verify_all<'t>(&'t self, targets: &'t [FolderTarget]) -> impl Stream<Item = Reply> + 't {
        stream::iter(targets).map(|target| self.verify(target)).buffered(FOLDERS_AT_ONCE)
    }

    pub(crate) async fn verify(&self, target: &FolderTarget) -> Reply {
        let (start, deadline) = (Instant::now(), self.verifier.deadline);
        loop {
            let began = Instant::now();
            let attempt = timeout_at(deadline.max(began) + self.options.grace, self.attempt(target)).await;
            let (Answer { report, awaits }, error) = match attempt.unwrap_or_else(|_| Err(no_answer())) {
                Ok(answer) => (answer, None),
                Err(error) => {
                    (Answer::of_error(self.refusal(Findings::default().with_error(&error)), &error), Some(error))
                }
            };
            if awaits == Awaits::Nothing || Instant::now() >= deadline {
                return self.reply(target, report, error.as_ref());
            }
            sleep_until(deadline.min(Instant::now() + pause_after(start).max(began.elapsed() / 2))).await;
        }
    }

    async fn attempt(&self, target: &FolderTarget) -> Result<Answer, Error> {
        let locations = match target {
            FolderTarget::Folder(folder) => vec![folder.clone()],
            FolderTarget::Table(name) => match self.catalog()?.storage(name).await? {
                // Athena writes to the collapsed form of a location that has `//` in it.
                Storage::Folders(folders) => folders.into_iter().flat_map(|it| [it.collapsed(), it]).collect(),
                Storage::NotCovered(reason) => return Ok(judge::not_covered(&reason, self.verifier.sources.now())),
                Storage::NoSuchTable => {
                    let findings =
                        Findings::one(Check::MissingFile, "Glue has no such table in this account and region");
                    return Ok(Answer { report: self.refusal(findings), awaits: Awaits::Nothing });
                }
            },
        };
        let first = locations.first().cloned();
        let mut answer = self.judge(&Folders::new(locations)).await?;
        answer.report.query.location = first;
        Ok(answer)
    }

    async fn judge(&self, folders: &Folders) -> Result<Answer, Error> {
        let Verifier { sources, rules, .. } = *self.verifier;
        let FolderOptions { since, max_files, progress, .. } = self.options;
        let no_vault =
            || Error::Permanent(format!("only the guard's seals say who wrote a folder's files: set {VAULT}"));
        let vault = sources.vault.as_ref().ok_or_else(no_vault)?;
        if let Some(outside) = folders.prefixes().iter().find(|prefix| !rules.reaches(prefix)) {
            let message = format!("{outside} is outside {WATCH} and {DATA_LOCATIONS}, so it was not listed");
            return Err(Error::Permanent(message));
        }

        let began = sources.now();
        let (files, has_touched_marks) =
            try_join!(gather::list(sources, folders, max_files, progress), vault.has_touched_marks())?;
        let listing = FolderListing::new(files, since, began);
        let engines = listing.engine_ids();
        if engines.len() > MAX_QUERIES {
            let message = format!(
                "its files are of more than {MAX_QUERIES} queries, the limit: verify its subfolders one at a time"
            );
            return Err(Error::Permanent(message));
        }
        progress(Progress::QueriesFound(engines.len()));

        let request = SealRequest { vault, rules, listing: &listing, has_touched_marks };
        let reads =
            stream::iter(engines).map(|engine| self.seals_of(engine, request)).buffer_unordered(QUERIES_AT_ONCE);
        let (seals, iam_errors): (Vec<_>, Vec<_>) = reads.try_concat().await?.into_iter().unzip();
        let answer = judge::answer(listing, seals, self.verifier.reader(&self.verifier.options));
        match iam_errors.into_iter().flatten().next() {
            Some(error) if origin::only_awaits_iam(&answer.report) => Err(error),
            _ => Ok(answer),
        }
    }

    /// Each seal is judged as soon as it is read, so that few file lists are in memory at once. It comes with IAM's
    /// error, if there was one.
    async fn seals_of(
        &self,
        engine: EngineId,
        request: SealRequest<'_>,
    ) -> Result<Vec<(SealedFiles, Option<Error>)>, Error> {
        let _turn = self.turns.acquire().await;
        let mut seals = Vec::new();
        for record_uri in request.vault.record_uris_of_engine(engine).await? {
            let Some(gathered) = gather::sealed(self.verifier.sources, request, engine, &record_uri).await? else {
                continue;
            };
            let reader = self.verifier.reader(&self.verifier.options);
            let judged = SealedFiles::judge(&gathered.facts, engine, request.listing, reader);
            seals.extend(judged.map(|judged| (judged, gathered.facts.iam_error.clone())));
        }
        (self.options.progress)(Progress::QueryRead);
        Ok(seals)
    }

    fn catalog(&self) -> Result<&dyn Catalog, Error> {
        self.options.catalog.ok_or_else(|| Error::Permanent("only the CLI looks up tables".into()))
    }

    fn refusal(&self, findings: Findings) -> Report {
        Report::new(None, None, findings, self.verifier.sources.now())
    }

    fn reply(&self, target: &FolderTarget, mut report: Report, error: Option<&Error>) -> Reply {
        let has_nothing_to_verify = report.folder.as_ref().is_some_and(|folder| folder.files == 0);
        report.folder.get_or_insert_with(FolderSummary::default);
        match target {
            FolderTarget::Table(name) => report.query.table = Some(name.to_string()),
            FolderTarget::Folder(uri) => {
                (report.object.bucket, report.object.key) = (Some(uri.bucket().into()), Some(uri.key().into()));
            }
        }
        report.identify(None);
        if has_nothing_to_verify && self.options.allows_nothing_to_verify {
            return Reply { report, status: Status::Trusted };
        }
        Reply::new(report, error, &self.verifier.options)
    }
}
