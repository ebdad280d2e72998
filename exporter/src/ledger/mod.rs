//! Counters that never go down and count all work once.
//!
//! Work is first in a process's record and later in a row of its owner's totals. Either may be
//! deleted. So the ledger remembers how much it has taken from each of these *sources*, and adds
//! only what is new to the job's counters.

mod checkpoint;
mod jobs;
mod tally;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use vramkeeper_core::gpu::Uuid;
use vramkeeper_core::record::Counters;

use crate::labels::Labels;
use crate::node::Observation;
pub use checkpoint::Checkpoint;
pub use jobs::{Jobs, MAX_GPUS};
use tally::Tally;

/// How long a source that vanished is remembered, in case it was only unreadable.
const MEMORY_SECONDS: u64 = 600;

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
}

impl Ledger {
    pub fn new(max_jobs: usize, pid_label: bool) -> Ledger {
        Ledger { sources: HashMap::new(), jobs: Jobs::new(max_jobs), pid_label, unsaved: false }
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
        let running: LazyCell<HashSet<Labels>, _> = LazyCell::new(|| {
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

        let mut vanished = HashMap::<u64, Vec<SourceId>>::new();
        for (&id, source) in &self.sources {
            if let (false, None, Some(row)) = (source.present, source.missing_since, source.row) {
                vanished.entry(row).or_default().push(id);
            }
        }
        for (labels, total) in &observation.totals {
            let mut new = self.take((total.user, total.id), None, &total.counters);
            let row = row_key(total.user, total.gpu, &total.group, &total.cgroup);
            // What came from a record that we had been reading is counted already. A record with
            // more in it than the row has gained was not folded, but deleted.
            for id in vanished.remove(&row).unwrap_or_default() {
                let taken = &self.sources[&id].taken;
                if taken.beyond(&new).is_empty() {
                    new = new.beyond(taken);
                    self.sources.remove(&id);
                    self.unsaved = true;
                }
            }
            if !new.is_empty() {
                self.jobs.add(labels.clone(), &new, now);
            }
        }

        self.sources.retain(|_, source| {
            self.unsaved |= !source.present && source.missing_since.is_none();
            source.present
                || now.abs_diff(*source.missing_since.get_or_insert(now)) < MEMORY_SECONDS
        });
        self.jobs.settle_hits();
        self.unsaved |= self.jobs.table.len() > known_jobs;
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
