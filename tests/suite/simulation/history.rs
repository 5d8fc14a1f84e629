//! All that happens in one simulated run, as data that can be printed and shrunk. Times are in milliseconds.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde::{Deserialize, Serialize};

use crate::suite::fake::{Mishap, Op};
use crate::suite::world::{COLLEAGUE, Course, PIPELINE, STRANGER, Statement};

/// So many files that their seal does not fit in the record.
const BIG: usize = 260;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub mode: Mode,
    pub bucket: Bucket,
    pub instances: usize,
    pub batch_size: usize,
    pub stories: Vec<Story>,
    /// Each strikes one call, by its number.
    pub mishaps: Vec<(usize, Mishap)>,
    pub spells: Vec<Spell>,
    /// Sets each call's latency, and so how the instances interleave.
    pub network: u64,
    /// Whether no event arrives until all is written. The history is then also run with its events in order.
    pub holds_events: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Quarantine,
    Alert,
    Strict,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bucket {
    pub is_versioned: bool,
    pub lake_is_unversioned: bool,
    pub keeps_versions: bool,
    pub has_kms: bool,
    pub has_acls: bool,
    pub has_short_pages: bool,
    /// How far S3's clock is ahead of Athena's.
    pub clock_ahead: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Person {
    Stranger,
    /// A listed role, under the session name of the pipeline's own queries.
    Pipeline,
    /// Another listed role.
    Colleague,
}

impl Person {
    pub fn id(self) -> &'static str {
        match self {
            Self::Stranger => STRANGER,
            Self::Pipeline => PIPELINE,
            Self::Colleague => COLLEAGUE,
        }
    }
}

/// A query, and what people do to its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Story {
    pub statement: Statement,
    pub files: usize,
    pub course: Course,
    /// A stranger stands for a wrong allow-list.
    pub caller: Person,
    pub starts: u64,
    pub lasts: u64,
    /// For Athena's own changes, in turn.
    pub posts: Vec<Post>,
    pub deeds: Vec<Deed>,
    pub questions: Vec<Question>,
}

/// How an event travels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Post {
    pub delay: u64,
    /// The delay of a second copy.
    pub again: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deed {
    /// From the query's completion.
    pub at: i64,
    pub by: Person,
    pub act: Act,
    pub post: Post,
}

/// A call of `verify`, always with `--allow-no-manifest`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Question {
    /// From the query's completion.
    pub at: i64,
    pub wait: u64,
    pub claim: Claim,
    /// Whether a second reader asks about the query's whole folder at the same time.
    #[serde(default)]
    pub with_folder: bool,
}

/// What a reader says of the query's caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claim {
    Nothing,
    NamesTheWriter,
    OwnQuery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Act {
    Forge(Forgery),
    /// More forgeries than a record keeps.
    Storm,
    /// Deletes the files and the manifest, as awswrangler does.
    CleanUp,
    DeleteManifest,
    DeleteVersion,
    /// Forges the manifest, and deletes Athena's version of it.
    ForgeAndHide(Forgery),
    SwapFile,
    /// Swaps a file, and deletes Athena's version of it.
    SwapAndHide,
    /// Writes a file's own bytes over it.
    CopyFileInPlace,
    /// A file that is named as the query's are.
    PlantFile,
    /// A copy of a file, with `.bak` added to its name.
    PlantBackup,
    /// Plants a file, and adds it to the manifest. It writes the `.metadata` too, if that is true.
    PlantAndList(bool),
    /// Deletes a file, and takes it out of the manifest.
    DeleteAndUnlist,
    /// Writes other rows to every file, and Athena's own bytes to the `.metadata` and the manifest.
    SwapAllAndCopyTheRest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Forgery {
    Elsewhere,
    Binary,
    Empty,
    DropFile,
    RepeatFile,
    /// Also lists the file of `Act::PlantFile`.
    AddFile,
    Reorder,
    SameBytes,
}

/// A time during which every call of one kind fails.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spell {
    pub mishap: Mishap,
    pub op: Op,
    /// Only where the target holds this.
    pub target: String,
    pub starts: u64,
    pub lasts: u64,
}

prop_compose! {
    pub fn history()(
        mode in prop_oneof![4 => Just(Mode::Quarantine), 1 => Just(Mode::Alert), 1 => Just(Mode::Strict)],
        bucket in bucket(),
        (instances, batch_size) in (1..=3usize, select(&[1, 2, 10][..])),
        stories in vec(story(), 1..=2),
        mishaps in vec((0..140usize, select(&Mishap::ALL[..])), 0..=5),
        spells in prop_oneof![3 => Just(Vec::new()), 1 => vec(spell(), 1..=2)],
        network in any::<u64>().no_shrink(),
        holds_events in prop::bool::weighted(0.1),
    ) -> History {
        History { mode, bucket, instances, batch_size, stories, mishaps, spells, network, holds_events }
    }
}

prop_compose! {
    fn bucket()(
        [is_versioned, has_kms, has_acls, has_short_pages] in any::<[bool; 4]>(),
        (lake_is_unversioned, keeps_versions) in (prop::bool::weighted(0.2), prop::bool::weighted(0.3)),
        clock_ahead in prop_oneof![6 => Just(0), 3 => -900..700i64, 1 => 700..5000i64],
    ) -> Bucket {
        Bucket { is_versioned, lake_is_unversioned, keeps_versions, has_kms, has_acls, has_short_pages, clock_ahead }
    }
}

prop_compose! {
    fn story()(
        statement in statement(),
        files in prop_oneof![250 => 0..=3usize, 1 => Just(BIG)],
        course in course(),
        caller in prop_oneof![9 => Just(Person::Pipeline), 1 => Just(Person::Stranger)],
        starts in 0..3000u64,
        lasts in prop_oneof![6 => 3000..6000u64, 1 => 60_000..900_000u64],
        posts in vec(post(), 1..=3),
        deeds in vec(deed(), 0..=4),
        questions in vec(question(), 0..=2),
    ) -> Story {
        // Athena writes the result of a SELECT once, at the end.
        let is_retried = matches!(course, Course::Retried | Course::RetriedLeavingFiles);
        let course = if statement == Statement::Select && is_retried { Course::Smooth } else { course };
        Story { statement, files, course, caller, starts, lasts, posts, deeds, questions }
    }
}

prop_compose! {
    fn deed()(
        // Most faults hide round the completion, and the five seconds after it.
        at in prop_oneof![3 => 6000..200_000i64, 2 => 0..6000i64, 3 => -700..1200i64, 1 => -3000..0i64],
        by in select(&[Person::Stranger, Person::Stranger, Person::Pipeline, Person::Colleague][..]),
        act in act(),
        post in post(),
    ) -> Deed {
        Deed { at, by, act, post }
    }
}

prop_compose! {
    fn question()(
        at in prop_oneof![3 => -500..8000i64, 1 => 8000..200_000i64],
        wait in prop_oneof![3 => Just(0), 1 => 0..3000u64],
        claim in select(&[Claim::Nothing, Claim::Nothing, Claim::NamesTheWriter, Claim::OwnQuery][..]),
    ) -> Question {
        Question { at, wait, claim, with_folder: at % 2 == 0 }
    }
}

prop_compose! {
    fn spell()(
        mishap in select(&[Mishap::Outage, Mishap::Denial, Mishap::LostReply, Mishap::Hang][..]),
        (op, target) in select(&[
            (Op::Athena, ""), (Op::Iam, ""), (Op::List, ""), (Op::Publish, "alerts"), (Op::Publish, "verdicts"),
            (Op::Get, "//results"), (Op::Put, "//results"), (Op::Delete, ""), (Op::Copy, ""), (Op::Head, ""),
            (Op::Get, "//vault"), (Op::List, "receipts/"), (Op::Put, "receipts/"), (Op::Put, "reports/"),
            (Op::Put, "//vault"), (Op::Put, "records/"), (Op::Put, "evidence/"), (Op::Put, "seals/"),
        ][..]),
        starts in prop_oneof![Just(0), 0..60_000u64],
        lasts in 1000..600_000u64,
    ) -> Spell {
        Spell { mishap, op, target: target.into(), starts, lasts }
    }
}

fn post() -> impl Strategy<Value = Post> {
    let delay = prop_oneof![6 => 0..400u64, 4 => 0..8000u64, 2 => 0..100_000u64, 1 => 0..400_000u64];
    (delay, prop::option::weighted(0.2, 0..300_000u64)).prop_map(|(delay, again)| Post { delay, again })
}

fn statement() -> impl Strategy<Value = Statement> {
    use Statement::*;
    select(&[Ctas, BucketedCtas, ExternalCtas, Unload, PartitionedUnload, Insert, Select][..])
}

fn course() -> impl Strategy<Value = Course> {
    use Course::*;
    prop_oneof![3 => Just(Smooth), 1 => select(&[Retried, RetriedLeavingFiles, Failed, Foreign][..])]
}

fn act() -> impl Strategy<Value = Act> {
    use {Act::*, Forgery::*};
    let forgery = || select(&[Elsewhere, Binary, Empty, DropFile, RepeatFile, AddFile, Reorder, SameBytes][..]);
    let others = &[
        CleanUp,
        DeleteManifest,
        DeleteVersion,
        SwapFile,
        SwapAndHide,
        CopyFileInPlace,
        PlantFile,
        PlantBackup,
        PlantAndList(false),
        PlantAndList(true),
        DeleteAndUnlist,
        SwapAllAndCopyTheRest,
    ];
    prop_oneof![
        28 => forgery().prop_map(Forge),
        4 => forgery().prop_map(ForgeAndHide),
        36 => select(&others[..]),
        1 => Just(Storm),
    ]
}
