//! Each job's counters, and the cap on the number of jobs.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use vramkeeper_core::gpu::Kind;
use vramkeeper_core::record::Counters;

use super::tally::Tally;
use crate::node::Placement;
use crate::node::labels::Labels;

/// Records name their own card, so the number of cards needs a cap too.
pub const MAX_GPUS: usize = 64;

/// How long a job stays after its last process. Pids, containers and Slurm jobs do not come back.
const ENDED_SECONDS: u64 = 3_600;
/// Users and groups do come back, and Prometheus cannot see the first value of a new series.
const DORMANT_SECONDS: u64 = 30 * 86_400;
/// When there is no room: long enough for the last figures to be scraped.
const CROWDED_SECONDS: u64 = 300;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    tally: Tally,
    /// By kind, the most by which allocations have exceeded misses. A record counts the two a
    /// moment apart, so their plain difference can fall.
    pub hits: [u64; Kind::ALL.len()],
    /// When it last had a process or new work, in seconds since 1970. A restart sets it afresh.
    #[serde(skip)]
    active: Option<u64>,
}

impl Job {
    pub fn counters(&self) -> Counters {
        self.tally.counters()
    }
}

pub struct Jobs {
    pub(super) table: BTreeMap<Labels, Job>,
    cap: usize,
}

impl Jobs {
    pub fn new(cap: usize) -> Jobs {
        Jobs { table: BTreeMap::new(), cap }
    }

    pub fn cap(&self) -> usize {
        self.cap
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Labels, &Job)> {
        self.table.iter()
    }

    /// The job that takes the figures of `wanted`: itself, or its card's overflow, or the last one.
    pub fn place_of<'a>(&self, wanted: Cow<'a, Labels>) -> Cow<'a, Labels> {
        let fits = |labels: &Labels, cap| self.table.len() < cap || self.table.contains_key(labels);
        if fits(&wanted, self.cap) {
            return wanted;
        }
        let of_card = Labels { overflow: true, ..Labels::of_gpu(&wanted.gpu) };
        Cow::Owned(match fits(&of_card, self.cap.saturating_add(MAX_GPUS - 1)) {
            true => of_card,
            false => Labels { overflow: true, ..Labels::default() },
        })
    }

    pub(super) fn add(&mut self, wanted: Cow<'_, Labels>, new: &Tally, now: u64) {
        let place = self.place_of(wanted);
        let job = match self.table.get_mut(&place) {
            Some(known) => known,
            None => self.table.entry(place.into_owned()).or_default(),
        };
        job.tally.add(new);
        job.active = Some(now);
    }

    /// Drops the jobs that ended long enough ago. True if any went.
    pub(super) fn retire(&mut self, runs: impl Fn(&Labels) -> bool, now: u64) -> bool {
        let before = self.table.len();
        let crowded = before >= self.cap;
        self.table.retain(|labels, job| {
            let stay = match labels {
                _ if crowded && !labels.overflow => CROWDED_SECONDS,
                Labels { pid: None, overflow: false, place, .. }
                    if *place == Placement::default() =>
                {
                    DORMANT_SECONDS
                }
                _ => ENDED_SECONDS,
            };
            now.saturating_sub(*job.active.get_or_insert(now)) <= stay || runs(labels)
        });
        self.table.len() < before
    }

    pub(super) fn settle_hits(&mut self) {
        for job in self.table.values_mut() {
            for (hits, kind) in job.hits.iter_mut().zip(job.tally.counters().kinds) {
                *hits = kind.allocations().saturating_sub(kind.misses).max(*hits);
            }
        }
    }
}
