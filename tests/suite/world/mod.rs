//! A deployed guard in a fake account, and the people who use that account.

mod query;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::config::{self, Rules, Settings};
use crate::gather::Sources;
use crate::guard::{Deployment, Guard, Handled, Message};
use crate::judge::ReaderOptions;
use crate::model::principal::{PrincipalId, Requester};
use crate::model::receipt::{self, KeyHash, Receipt};
use crate::model::record::Sequencer;
use crate::model::report::Report;
use crate::model::uri::S3Uri;
use crate::vault::Vault;
use crate::verify::{FolderOptions, FolderTarget, FolderVerifier, Reply, Target, Verifier};
use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

pub use self::query::{Course, Query, Statement};
use crate::suite::fake::{Aws, Change, Process};

/// Two listed writers.
pub const PIPELINE: &str = "AWS:AROAPIPELINEEXAMPLE:nightly";
pub const COLLEAGUE: &str = "AWS:AROACOLLEAGUEEXAMPLE:kim";
/// Not listed, whatever its session name suggests.
pub const STRANGER: &str = "AWS:AROAANALYSTEXAMPLE:pipeline";
pub const GUARD: &str = "AWS:AROAGUARDEXAMPLE:guard";
pub const VERIFIER: &str = "AWS:AROAVERIFYEXAMPLE:verify";
pub const CANARY: &str = "AWS:AROACANARYEXAMPLE:canary";

pub const WATCHED: &str = "s3://results/athena/";
pub const ALERTS: &str = "arn:aws:sns:us-east-1:111122223333:alerts";
pub const VERDICTS: &str = "arn:aws:sns:us-east-1:111122223333:verdicts";
pub const KMS_KEY: &str = "arn:aws:kms:us-east-1:111122223333:key/results";
/// What Athena writes to a `.metadata`.
pub const COLUMNS: &str = "genuine columns";
/// A manifest that no query could have written.
pub const FORGERY: &str = "s3://elsewhere/20200101_000000_00001_aaaaa_planted\n";

const TIMEOUT: Duration = Duration::from_secs(60);
const MEMORY: u64 = 512 << 20;

pub fn role(name: &str) -> String {
    format!("arn:aws:iam::111122223333:role/{name}")
}

pub fn requester(principal: &str) -> Requester {
    Requester::new(PrincipalId::new(principal))
}

pub fn uri(text: &str) -> S3Uri {
    S3Uri::parse(text).unwrap()
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub struct World {
    pub aws: Aws,
    settings: Settings,
    /// The instance that `poll` invokes.
    lambda: Lambda,
}

/// One instance of the function. It starts cold, and again after a crash.
#[derive(Default)]
pub struct Lambda(RefCell<Option<(Arc<Process>, Rc<Guard>)>>);

impl World {
    pub fn new() -> Self {
        let aws = Aws::new();
        let names = ["pipeline", "colleague", "analyst", "guard", "verify", "canary"];
        aws.account().principals = names.map(|it| (format!("AROA{}EXAMPLE", it.to_uppercase()), role(it))).into();
        let settings = [
            (config::WATCH, WATCHED),
            (config::DATA_LOCATIONS, "s3://lake/"),
            (config::WRITERS, &format!("{},{}", role("pipeline"), role("colleague"))),
            (config::SELF, "AROAGUARDEXAMPLE"),
            (config::VERIFIER, "AROAVERIFYEXAMPLE"),
            (config::CANARY, "AROACANARYEXAMPLE"),
            (config::VAULT, "vault"),
            (config::ALERT_TOPIC, ALERTS),
            (config::VERDICT_TOPIC, VERDICTS),
        ];
        Self { aws, settings: Settings::from_iter(settings), lambda: Lambda::default() }
    }

    pub fn with(mut self, setting: &str, value: &str) -> Self {
        self.settings.set(setting, value);
        Self { lambda: Lambda::default(), ..self }
    }

    pub fn put(&self, by: &str, uri: &S3Uri, body: impl Into<Bytes>) -> Change {
        self.aws.account().s3.write((by, self.aws.now()), uri, body.into(), None)
    }

    pub fn delete(&self, by: &str, uri: &S3Uri) -> Change {
        self.aws.account().s3.remove((by, self.aws.now()), uri)
    }

    pub fn read(&self, uri: &S3Uri) -> Option<Bytes> {
        self.aws.account().s3.current(uri).map(|object| object.body.clone())
    }

    pub fn keys(&self, prefix: &str) -> Vec<S3Uri> {
        self.aws.account().s3.under(prefix, "").map(|(key, _)| uri(key)).collect()
    }

    pub fn vault(&self) -> Vault {
        Vault::new(Process::new(&self.aws, VERIFIER).cloud().store, "vault")
    }

    pub fn published(&self, topic: &str) -> Vec<Report> {
        self.aws.account().published.iter().filter(|it| it.topic == topic).map(|it| it.report.clone()).collect()
    }

    pub fn send(&self, body: impl Into<String>) {
        self.aws.account().queue.send(body.into(), Instant::now());
    }

    /// Sends the events of these changes, and invokes the guard once.
    pub async fn handle<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) -> Handled {
        changes.into_iter().for_each(|change| self.send(change.event()));
        self.poll().await.expect("the guard does not crash")
    }

    /// Waits for a message, and invokes the guard with all that are visible. Gives `None` if it crashes.
    pub async fn poll(&self) -> Option<Handled> {
        let visible = self.aws.account().queue.next_visible().expect("the queue has a message");
        sleep_until(visible).await;
        let batch = self.aws.account().queue.receive(usize::MAX);
        self.invoke(&self.lambda, &batch).await
    }

    /// Sends the event of this change, and lets it come three times. A failure is reported from then on.
    pub async fn third_delivery(&self, change: &Change) -> Handled {
        assert_eq!(self.handle([change]).await.reports, []);
        assert_eq!(self.poll().await.unwrap().reports, []);
        self.poll().await.unwrap()
    }

    /// Moves the dead-letter queue's messages back, and has them handled.
    pub async fn redrive(&self) {
        let dead = std::mem::take(&mut self.aws.account().queue.dead);
        dead.into_iter().for_each(|message| self.send(message.body));
        self.drain().await;
    }

    pub async fn drain(&self) {
        while self.aws.account().queue.next_visible().is_some() {
            self.poll().await;
        }
    }

    /// Starts the instance that `poll` invokes, so that its start-up calls are out of the way.
    pub async fn warm(self) -> Self {
        self.invoke(&self.lambda, &[]).await;
        self
    }

    /// Does what Lambda does with a batch: only the messages that did not fail leave the queue.
    pub async fn invoke(&self, lambda: &Lambda, batch: &[Message]) -> Option<Handled> {
        let (process, guard) = match lambda.0.take() {
            Some(warm) => warm,
            None => {
                let process = Process::new(&self.aws, GUARD);
                let guard = Guard::new(process.cloud(), Deployment::read(&self.settings).unwrap(), MEMORY);
                let _ = process.run(tokio::time::timeout(seconds(3), guard.warm_up())).await?;
                (process, Rc::new(guard))
            }
        };
        let handled = process.run(tokio::time::timeout(TIMEOUT, guard.handle(batch, TIMEOUT))).await?;
        let handled = handled.expect("the guard answers before the function's timeout");
        let queue = &mut self.aws.account().queue;
        batch.iter().filter(|it| !handled.failed.contains_key(&it.id)).for_each(|it| queue.delete(&it.id));
        lambda.0.replace(Some((process, guard)));
        Some(handled)
    }

    pub async fn verify(&self, query: &Query, wait: Duration) -> Report {
        self.ask(query, ReaderOptions::default(), wait).await.report
    }

    pub async fn ask(&self, query: &Query, options: ReaderOptions, wait: Duration) -> Reply {
        let (sources, rules) = self.reader();
        Verifier::new(&sources, &rules, options, wait).verify(&Target::Query(query.id())).await
    }

    pub async fn ask_of_folder(
        &self,
        folder: &str,
        options: ReaderOptions,
        of_folder: FolderOptions<'_>,
        wait: Duration,
    ) -> Reply {
        let (sources, rules) = self.reader();
        let verifier = Verifier::new(&sources, &rules, options, wait);
        FolderVerifier::new(&verifier, of_folder).verify(&FolderTarget::Folder(uri(folder))).await
    }

    /// What a new process of a reader starts with.
    pub fn reader(&self) -> (Sources, Rules) {
        let sources = Sources::new(Process::new(&self.aws, VERIFIER).cloud(), Some("vault"), MEMORY);
        (sources, Rules::deployed(&self.settings).unwrap())
    }

    /// Stores the receipt that the guard would for this change's event, with no call.
    pub fn store_receipt(&self, change: &Change) {
        let (Some(group), Some(wrote)) = (receipt::group_of(&change.uri), &change.wrote) else { return };
        let receipt = Receipt {
            key: KeyHash::of(change.uri.as_str()),
            sequencer: Sequencer::parse(&format!("{:X}", change.number + 1)).unwrap(),
            time: change.at,
            etag: wrote.etag.clone(),
            requester: requester(&change.by),
        };
        if change.uri.as_str().starts_with(WATCHED) {
            self.put(GUARD, &uri(&format!("s3://vault/receipts/{group}/{}", receipt.name())), "");
        }
    }

    /// A CTAS of three files that has run, and whose manifest's event is still to come.
    pub async fn ctas(&self) -> (Query, Change) {
        self.run(Query::new(self, Statement::Ctas, 3)).await
    }

    /// Runs the query and lets a second pass. Its other objects have their receipts. Gives the last write of its
    /// manifest, whose event is not sent.
    pub async fn run(&self, query: Query) -> (Query, Change) {
        let mut changes = self.run_unseen(&query).await;
        let manifest = changes.pop().expect("the query wrote a manifest");
        changes.iter().for_each(|change| self.store_receipt(change));
        (query, manifest)
    }

    /// The same with no receipts. Gives every change, in order.
    pub async fn run_unseen(&self, query: &Query) -> Vec<Change> {
        let mut changes = Vec::new();
        query.run(self, |change| changes.push(change)).await;
        self.aws.sleep_until(query.completed() + seconds(1)).await;
        changes
    }

    /// Runs the query, has the guard seal its manifest, and lets a minute pass.
    pub async fn sealed(&self, statement: Statement, files: usize) -> Query {
        let (query, write) = self.run(Query::new(self, statement, files)).await;
        assert_eq!(gist(&self.handle([&write]).await.reports), ["trusted"]);
        tokio::time::sleep(seconds(60)).await;
        query
    }
}

/// Returns within a millisecond of the condition coming true, which must happen within one invocation.
pub async fn until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "what the test waits for did not happen");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Each report as `verdict [action] [check…]`.
pub fn gist<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Vec<String> {
    let words = |report: &Report| {
        let action = Some(report.action.into_str()).filter(|action| *action != "none");
        let words = [report.verdict.into_str()].into_iter().chain(action).map(String::from);
        Vec::from_iter(words.chain(report.checks().map(|it| it.to_string()))).join(" ")
    };
    reports.into_iter().map(words).collect()
}
