//! How near each process is to the limits that it is under, alone or with others.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use vramkeeper_core::gpu::Uuid;
use vramkeeper_core::leaks::growth::time_left;
use vramkeeper_core::record::{Record, Scope, Share, guaranteed};
use vramkeeper_core::units::Bytes;

use super::Process;
use crate::node::labels::Labels;

/// One limit, and what counts against it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shared {
    pub limit: Option<Bytes>,
    pub charged: Bytes,
    pub idle: Bytes,
    /// Per second.
    pub growth: Bytes,
    /// When the oldest of its processes started.
    pub started: Option<SystemTime>,
}

/// By card, user and group name.
pub type Groups = BTreeMap<Labels, Shared>;

/// `part` as a share of `whole`. Anything at all fills a quota of nothing.
pub fn share(part: Bytes, whole: Bytes) -> f64 {
    if whole == Bytes::ZERO { 1.0 } else { part.0 as f64 / whole.0 as f64 }
}

impl Shared {
    pub fn add(&mut self, record: &Record, limit: Option<Bytes>) {
        self.limit = self.limit.into_iter().chain(limit).min();
        self.charged += record.charged();
        self.idle += record.idle();
        self.growth += record.growth;
        self.started = self.started.into_iter().chain([record.started]).min();
    }

    /// Idle memory is given back before any refusal, so it counts as room.
    pub fn pressure(&self) -> Pressure {
        let used = self.charged - self.idle;
        Pressure {
            used: self.limit.map(|limit| share(used, limit)),
            until_quota: self.limit.and_then(|limit| time_left(limit - used, self.growth.0)),
        }
    }
}

/// The worst of some limits. Both figures are `None` if there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pressure {
    /// The share in use of the fullest limit.
    pub used: Option<f64>,
    /// When steady growth will reach the first of them.
    pub until_quota: Option<Duration>,
}

impl Pressure {
    pub fn worse(self, other: Pressure) -> Pressure {
        Pressure {
            used: self.used.into_iter().chain(other.used).reduce(f64::max),
            until_quota: self.until_quota.into_iter().chain(other.until_quota).min(),
        }
    }
}

/// The owner is part of the key, so that no user's record can claim a part in another's limit.
fn key(record: &Record, share: &Share) -> (u32, Uuid, u64) {
    (record.user, record.gpu.uuid, share.key)
}

/// Sets each process's pressure, and sums the groups.
pub fn assess(live: &mut [Process]) -> Groups {
    let mut shares = HashMap::<_, Shared>::new();
    let mut groups = HashMap::<_, (&Labels, Shared)>::new();
    for Process { record, labels, .. } in live.iter() {
        for share in &record.shares {
            shares.entry(key(record, share)).or_default().add(record, share.limit);
        }
        if !labels.group.is_empty() {
            let of_group = record.shares.iter().find(|share| share.scope == Scope::Group);
            let limit = of_group.and_then(|share| share.limit);
            let group = groups.entry((&labels.gpu, &labels.user, &labels.group));
            group.or_insert((labels, Shared::default())).1.add(record, limit);
        }
    }
    let groups = groups.into_values().map(|(labels, sum)| (labels.of_group(), sum)).collect();
    for Process { record, pressure, .. } in live {
        let mut alone = Shared::default();
        alone.add(record, record.process_limit);
        let together = record.shares.iter().map(|share| shares[&key(record, share)].pressure());
        *pressure = together.fold(alone.pressure(), Pressure::worse);
    }
    groups
}

/// What is guaranteed to them together; nothing if none has a guarantee.
pub fn joint_guarantee(processes: &[&Process]) -> Option<Bytes> {
    let records = || processes.iter().map(|process| &process.record);
    records().any(|record| record.guarantee.is_some()).then(|| guaranteed(records()))
}

/// The most that those of `processes` that have a quota can be charged together. A limit that
/// several of them share counts once.
pub fn joint_quota(processes: &[&Process]) -> Option<Bytes> {
    // Their own quotas summed, and the tightest limit that they share.
    let mut sets = HashMap::<_, (Bytes, Bytes)>::new();
    for Process { record, .. } in processes {
        let Some(quota) = record.quota() else { continue };
        let limited =
            record.shares.iter().filter_map(|share| Some((share.limit?, key(record, share))));
        let (limit, key) = limited.min().unzip();
        let (sum, cap) = sets.entry(key).or_insert((Bytes::ZERO, Bytes::MAX));
        *sum += quota;
        *cap = limit.unwrap_or(Bytes::MAX).min(*cap);
    }
    sets.into_values().map(|(sum, cap)| sum.min(cap)).reduce(|a, b| a + b)
}
