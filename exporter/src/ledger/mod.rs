//! Counters that never go down and count all work once.
//!
//! Work is first in a process's record and later in a row of its owner's totals. Either may be
//! deleted. So the ledger remembers how much it has taken from each of these *sources*, and adds
//! only what is new to the job's counters.

mod checkpoint;
mod jobs;
mod tally;

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use vramkeeper_core::gpu::Uuid;
use vramkeeper_core::record::Counters;

use crate::node::Observation;
use crate::node::labels::Labels;
pub use checkpoint::Checkpoint;
pub use jobs::{Jobs, MAX_GPUS};
use tally::Tally;

/// How long a source that vanished is remembered. It may only be unreadable, or belong to a stopped
/// process, which writes its deleted record again when it resumes.
const MEMORY_SECONDS: u64 = 7 * 86_400;
/// Past this many of them, those that vanished first are forgotten.
const MOST_MISSING: usize = 4096;
/// The totals name a folded record for a minute. A pass after a longer pause may have missed that.
const LONGEST_PAUSE_SECONDS: u64 = 50;

/// A file's owner, and the id in it.
type SourceId = (u32, u64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Source {
    taken: Tally,
    /// For a record, the row of totals that it will be folded into.
    row: Option<u64>,
    /// In seconds since 1970.
    missing_since: Option<u64>,
    #[serde(skip)]
    present: bool,
}

pub struct Ledger {
    sources: HashMap<SourceId, Source>,
    jobs: Jobs,
    pub pid_label: bool,
    /// Whether anything has changed that a restart must not lose.
    unsaved: bool,
    /// When the last pass was, in seconds since 1970.
    updated: Option<u64>,
}

impl Ledger {
    pub fn new(max_jobs: usize, pid_label: bool) -> Ledger {
        Ledger {
            sources: HashMap::new(),
            jobs: Jobs::new(max_jobs),
            pid_label,
            unsaved: false,
            updated: None,
        }
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    /// Takes in what is new. `now` is in seconds since 1970.
    pub fn update(&mut self, observation: &Observation, now: u64) {
        if observation.failure.is_some() {
            return;
        }
        let pid_label = self.pid_label;
        let running: LazyCell<HashSet<Cow<'_, Labels>>, _> = LazyCell::new(|| {
            observation.live.iter().map(|process| process.job(pid_label)).collect()
        });
        self.unsaved |= self.jobs.retire(|labels| running.contains(labels), now);
        let known_jobs = self.jobs.table.len();
        self.sources.values_mut().for_each(|source| source.present = false);
        for process in observation.live.iter().chain(&observation.ended) {
            let record = &process.record;
            let row = row_key(record.user, record.gpu.uuid, &record.group, &record.cgroup);
            let new = self.take((record.user, record.id), Some(row), &record.counters);
            if record.live || !new.is_empty() {
                self.jobs.add(process.job(pid_label), &new, now);
            }
        }

        let last_pass = self.updated.replace(now);
        let was_away = last_pass.is_none_or(|last| now.abs_diff(last) > LONGEST_PAUSE_SECONDS);
        let mut vanished = HashMap::<u64, Vec<SourceId>>::new();
        for (&id, source) in &self.sources {
            if let (false, Some(row)) = (source.present, source.row) {
                vanished.entry(row).or_default().push(id);
            }
        }
        for (labels, total) in &observation.totals {
            let mut new = self.take((total.user, total.id), None, &total.counters);
            let row = row_key(total.user, total.gpu, &total.group, &total.cgroup);
            // What came from a record that we had been reading is counted already. Where the totals
            // may no longer name it, it was folded if the row has gained as much, and else deleted.
            let mut records = vanished.remove(&row).unwrap_or_default();
            records.sort_by_key(|id| !observation.folded.contains(id));
            for id in records {
                let Source { taken, missing_since, .. } = &self.sources[&id];
                let fits = || !new.is_empty() && taken.without_usage().beyond(&new).is_empty();
                if observation.folded.contains(&id)
                    || ((was_away || missing_since.is_none()) && fits())
                {
                    new = new.beyond(taken);
                    self.sources.remove(&id);
                    self.unsaved = true;
                }
            }
            if !new.is_empty() {
                self.jobs.add(Cow::Borrowed(labels), &new, now);
            }
        }

        self.forget_missing(now);
        self.jobs.settle_hits();
        self.unsaved |= self.jobs.table.len() > known_jobs;
    }

    fn forget_missing(&mut self, now: u64) {
        let mut missing = Vec::new();
        for (&id, source) in self.sources.iter_mut().filter(|(_, source)| !source.present) {
            self.unsaved |= source.missing_since.is_none();
            missing.push((now.abs_diff(*source.missing_since.get_or_insert(now)), id));
        }
        missing.sort_unstable();
        let kept = missing.partition_point(|(age, _)| *age < MEMORY_SECONDS).min(MOST_MISSING);
        missing[kept..].iter().for_each(|(_, id)| drop(self.sources.remove(id)));
    }

    /// What `counters` has that was not taken from this source before.
    fn take(&mut self, id: SourceId, row: Option<u64>, counters: &Counters) -> Tally {
        let source = self.sources.entry(id).or_default();
        let new = Tally::of(counters).beyond(&source.taken);
        source.taken.add(&new);
        (source.row, source.missing_since, source.present) = (row, None, true);
        self.unsaved |= !new.is_empty();
        new
    }
}

/// FNV-1a of what tells rows of totals apart. It is saved, so it must not vary between builds.
fn row_key(user: u32, gpu: Uuid, group: &Option<String>, cgroup: &str) -> u64 {
    let group = group.as_deref().unwrap_or_default();
    let parts = [&user.to_le_bytes()[..], &gpu.0, group.as_bytes(), &[0], cgroup.as_bytes()];
    let mix = |hash: u64, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    parts.into_iter().flatten().fold(0xcbf2_9ce4_8422_2325, mix)
}

#[cfg(test)]
mod tests;
