//! Many targets as one job: they share one wait, and Athena is asked about them in batches.

use std::collections::HashMap;

use futures_util::{Stream, StreamExt, stream};
use itertools::Itertools;

use super::{Known, Reply, Target, Verifier};
use crate::aws::ATHENA_BATCH;
use crate::model::manifest::MAX_BYTES;

const BATCHES_AHEAD: usize = 3;
const AT_ONCE: usize = 64;

impl Verifier<'_> {
    /// One reply for each target, in their order. A target that is given twice is verified once.
    pub(crate) fn verify_all<'t>(&'t self, targets: &'t [Target]) -> impl Stream<Item = Reply> + 't {
        let distinct = targets.iter().unique().collect_vec();
        let manifest_bytes = MAX_BYTES / distinct.len().clamp(1, AT_ONCE) as u64;
        let describe = move |batch: Vec<&'t Target>| async move {
            let ids = batch.iter().filter_map(|target| target.query_id()).unique().collect_vec();
            let ended = self.queries.ended_among(&ids).await;
            stream::iter(batch).map(move |target| {
                let query = ended.iter().find(|query| Some(&query.id) == target.query_id().as_ref());
                (target, Known::new(query.cloned().map(Some), manifest_bytes))
            })
        };
        let batches = distinct.chunks(ATHENA_BATCH).map(<[_]>::to_vec).collect_vec();
        let described = stream::iter(batches).map(describe).buffered(BATCHES_AHEAD).flatten();
        let replies =
            described.map(move |(target, known)| async move { (target, self.verify_knowing(target, known).await) });

        let mut repeater = Repeater { rest: targets, uses_left: targets.iter().counts(), replies: HashMap::new() };
        replies.buffered(AT_ONCE).flat_map(move |(target, reply)| stream::iter(repeater.ready_after(target, reply)))
    }
}

/// Gives a reply again for each repeat of its target, and keeps it no longer than that.
struct Repeater<'t> {
    rest: &'t [Target],
    uses_left: HashMap<&'t Target, usize>,
    replies: HashMap<&'t Target, Reply>,
}

impl<'t> Repeater<'t> {
    fn ready_after(&mut self, target: &'t Target, reply: Reply) -> Vec<Reply> {
        self.replies.insert(target, reply);
        let mut ready = Vec::new();
        while let [next, rest @ ..] = self.rest
            && self.replies.contains_key(next)
        {
            let uses_left = self.uses_left.entry(next).and_modify(|uses| *uses -= 1).or_default();
            ready.extend(if *uses_left == 0 { self.replies.remove(next) } else { self.replies.get(next).cloned() });
            self.rest = rest;
        }
        ready
    }
}
