//! All that happens in one simulated run, as data that can be printed and shrunk. Times are in milliseconds.

use crate::config::Mode;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::suite::fake::{Mishap, Op};
use crate::suite::world::{COLLEAGUE, Course, PIPELINE, STRANGER, Statement};

/// So many files that their seal does not fit in the record.
const BIG: usize = 260;

#[derive(Clone, Debug)]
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

#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub is_versioned: bool,
    pub has_kms: bool,
    pub has_acls: bool,
    pub has_short_pages: bool,
}

/// A query, and what people do to its result.
#[derive(Clone, Debug)]
pub struct Story {
    pub statement: Statement,
    pub files: usize,
    pub course: Course,
    /// `STRANGER` stands for a wrong allow-list.
    pub caller: &'static str,
    pub starts: u64,
    pub lasts: u64,
    /// For Athena's own changes, in turn.
    pub posts: Vec<Post>,
    pub deeds: Vec<Deed>,
}

/// How an event travels.
#[derive(Clone, Copy, Debug)]
pub struct Post {
    pub delay: u64,
    /// The delay of a second copy.
    pub again: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Deed {
    /// From the query's completion.
    pub at: i64,
    pub by: &'static str,
    pub act: Act,
    pub post: Post,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Verify,
    Forge(Forgery),
    /// More forgeries than a record keeps.
    Storm,
    /// Deletes the files and the manifest, as awswrangler does.
    CleanUp,
    DeleteManifest,
    DeleteVersion,
    SwapFile,
    /// A file that is named as the query's are.
    PlantFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug)]
pub struct Spell {
    pub mishap: Mishap,
    pub op: Op,
    /// Only where the target holds this.
    pub target: &'static str,
    pub starts: u64,
    pub lasts: u64,
}

prop_compose! {
    pub fn history()(
        mode in prop_oneof![4 => Just(Mode::Quarantine), 1 => Just(Mode::Alert), 1 => Just(Mode::Strict)],
        [is_versioned, has_kms, has_acls, has_short_pages] in any::<[bool; 4]>(),
        (instances, batch_size) in (1..=3usize, select(&[1, 2, 10][..])),
        stories in vec(story(), 1..=2),
        mishaps in vec((0..70usize, select(&Mishap::ALL[..])), 0..=4),
        spells in prop_oneof![3 => Just(Vec::new()), 1 => vec(spell(), 1..=2)],
        network in any::<u64>().no_shrink(),
        holds_events in prop::bool::weighted(0.15),
    ) -> History {
        let bucket = Bucket { is_versioned, has_kms, has_acls, has_short_pages };
        History { mode, bucket, instances, batch_size, stories, mishaps, spells, network, holds_events }
    }
}

prop_compose! {
    fn story()(
        statement in statement(),
        files in prop_oneof![60 => 0..=3usize, 1 => Just(BIG)],
        course in course(),
        caller in prop_oneof![9 => Just(PIPELINE), 1 => Just(STRANGER)],
        starts in 0..3000u64,
        lasts in prop_oneof![6 => 3000..6000u64, 1 => 60_000..900_000u64],
        posts in vec(post(), 1..=3),
        mut deeds in vec(deed(), 0..=4),
    ) -> Story {
        // An INSERT of no rows writes no manifest.
        let files = if statement == Statement::Insert { files.max(1) } else { files };
        // With a wrong clock and a meddler at once, two beliefs about Athena are wrong, which nothing is promised for.
        deeds.retain(|deed| course != Course::SkewedClock || deed.at > 1000 || deed.act == Act::Verify);
        Story { statement, files, course, caller, starts, lasts, posts, deeds }
    }
}

prop_compose! {
    fn deed()(
        // Most faults hide round the completion, and the five seconds after it.
        at in prop_oneof![3 => 6000..200_000i64, 2 => 0..6000i64, 2 => -400..1200i64, 1 => -3000..0i64],
        by in select(&[STRANGER, STRANGER, PIPELINE, COLLEAGUE][..]),
        act in act(),
        post in post(),
    ) -> Deed {
        Deed { at, by, act, post }
    }
}

prop_compose! {
    fn spell()(
        mishap in select(&[Mishap::Outage, Mishap::Denial, Mishap::LostReply, Mishap::Hang][..]),
        (op, target) in select(&[
            (Op::Athena, ""), (Op::Iam, ""), (Op::List, ""), (Op::Publish, "alerts"), (Op::Publish, "verdicts"),
            (Op::Get, "//results"), (Op::Put, "//results"), (Op::Delete, ""), (Op::Copy, ""),
            (Op::Get, "//vault"), (Op::Get, "touched/"),
            (Op::Put, "//vault"), (Op::Put, "records/"), (Op::Put, "evidence/"), (Op::Put, "seals/"),
        ][..]),
        starts in prop_oneof![Just(0), 0..60_000u64],
        lasts in 1000..600_000u64,
    ) -> Spell {
        Spell { mishap, op, target, starts, lasts }
    }
}

fn post() -> impl Strategy<Value = Post> {
    let delay = prop_oneof![3 => 0..400u64, 2 => 0..8000u64, 1 => 0..100_000u64];
    (delay, prop::option::weighted(0.25, 0..300_000u64)).prop_map(|(delay, again)| Post { delay, again })
}

fn statement() -> impl Strategy<Value = Statement> {
    use Statement::*;
    select(&[Ctas, BucketedCtas, ExternalCtas, Unload, PartitionedUnload, Insert][..])
}

fn course() -> impl Strategy<Value = Course> {
    use Course::*;
    prop_oneof![
        Just(Smooth),
        select(&[Smooth, Retried, Retried, RetriedLeavingFiles, SkewedClock, Failed, Foreign][..])
    ]
}

fn act() -> impl Strategy<Value = Act> {
    use {Act::*, Forgery::*};
    let forgery = select(&[Elsewhere, Binary, Empty, DropFile, RepeatFile, AddFile, Reorder, SameBytes][..]);
    prop_oneof![
        8 => Just(Verify),
        30 => forgery.prop_map(Forge),
        20 => select(&[CleanUp, DeleteManifest, DeleteVersion, SwapFile, PlantFile][..]),
        1 => Just(Storm),
    ]
}
