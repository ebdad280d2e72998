//! Arranges an observation by GPU and job.

use std::collections::BTreeMap;

use vramkeeper_core::record::Skip;
use vramkeeper_core::units::Bytes;

use super::{GpuView, Growth, Job, Role, Row, View};
use crate::history::{History, Subject};
use crate::labels::Labels;
use crate::node::{Observation, Process, Shared, Unmanaged, joint_quota};
use vramkeeper_core::log::printable;

impl View {
    pub fn of(observation: &Observation, history: &History) -> View {
        let mut gpus = observation.gpus();
        for gpu in &mut gpus {
            gpu.history = history.of(&Subject::Card(gpu.uuid.clone()));
        }
        let mut by_uuid: BTreeMap<_, _> =
            gpus.iter_mut().map(|gpu| (gpu.uuid.clone(), gpu)).collect();
        let mut add = |labels: &Labels, job| {
            by_uuid.entry(labels.gpu.clone()).and_modify(|gpu| gpu.jobs.push(job));
        };

        let mut members = BTreeMap::<Labels, Vec<&Process>>::new();
        for process in &observation.live {
            if process.labels.group.is_empty() {
                add(&process.labels, alone(process_row(Role::Process, process, history)));
            } else {
                members.entry(process.labels.of_group()).or_default().push(process);
            }
        }
        for (labels, members) in &members {
            add(labels, group(labels, &observation.groups[labels], members, history));
        }
        for other in &observation.unmanaged {
            add(&other.labels, alone(unmanaged_row(other, history)));
        }
        View { gpus, warnings: observation.warnings() }
    }
}

impl Observation {
    /// Each card that NVML or a record names, in NVML's order, without its jobs.
    pub(crate) fn gpus(&self) -> Vec<GpuView> {
        let mut gpus = BTreeMap::new();
        for Process { record, labels, .. } in &self.live {
            let described = || GpuView {
                uuid: labels.gpu.clone(),
                name: printable(&record.gpu.name),
                total: record.gpu.total,
                ..GpuView::default()
            };
            gpus.entry(labels.gpu.as_str()).or_insert_with(described).used += record.charged();
        }
        for card in self.cards.all() {
            let unmanaged = self.unmanaged.iter().filter(|other| other.labels.gpu == card.uuid);
            let gpu = GpuView {
                uuid: card.uuid.clone(),
                index: Some(card.index),
                name: printable(&card.name),
                total: card.total,
                used: card.used,
                unmanaged: unmanaged.map(|other| other.size).sum(),
                ..GpuView::default()
            };
            gpus.insert(&card.uuid, gpu);
        }
        let mut gpus: Vec<_> = gpus.into_values().collect();
        gpus.sort_by_key(|gpu| gpu.index.unwrap_or(u32::MAX));
        gpus
    }

    /// What could not be read, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let skipped: Vec<_> = (Skip::ALL.into_iter().zip(self.skipped))
            .filter(|&(_, count)| count > 0)
            .map(|(reason, count)| format!("{count} {}", reason.name().replace('_', " ")))
            .collect();
        let skipped = (!skipped.is_empty())
            .then(|| format!("skipped files in the state folder: {}", skipped.join(", ")));
        let failures = [self.failure.as_deref(), self.cards.failure(), skipped.as_deref()];
        failures.into_iter().flatten().map(printable).collect()
    }
}

fn alone(row: Row) -> Job {
    Job { row, members: Vec::new() }
}

fn growth(rate: Bytes, until_quota: Option<std::time::Duration>) -> Option<Growth> {
    (rate > Bytes::ZERO).then_some(Growth { per_second: rate, until_quota })
}

fn process_row(role: Role, process: &Process, history: &History) -> Row {
    let Process { record, labels, pressure, .. } = process;
    Row {
        role,
        pid: Some(process.pid()),
        user: labels.user.clone(),
        name: printable(&record.command),
        place: labels.place.brief(),
        allocated: record.allocated(),
        charged: record.charged(),
        idle: record.idle(),
        quota: record.quota(),
        pressure: pressure.used,
        refusals: record.counters.denials(),
        leaked: record.counters.kinds.iter().map(|kind| Bytes(kind.leaked_bytes)).sum(),
        growth: growth(record.growth, pressure.until_quota),
        history: history.of(&Subject::Record(record.user, record.id)),
    }
}

fn group(labels: &Labels, shared: &Shared, processes: &[&Process], history: &History) -> Job {
    let members: Vec<_> =
        processes.iter().map(|process| process_row(Role::Member, process, history)).collect();
    // Every history ends at the latest sample, so they are summed from that end.
    let longest = members.iter().map(|member| member.history.len()).max().unwrap_or(0);
    let mut history = vec![Bytes::ZERO; longest];
    for member in &members {
        let pairs = history.iter_mut().rev().zip(member.history.iter().rev());
        pairs.for_each(|(sum, &sample)| *sum += sample);
    }
    let all_limited = members.iter().all(|member| member.quota.is_some());
    let places = members.iter().map(|member| member.place.as_str());
    let row = Row {
        role: Role::Group,
        pid: None,
        user: labels.user.clone(),
        name: labels.group.clone(),
        place: places.reduce(|a, b| if a == b { a } else { "" }).unwrap_or_default().into(),
        allocated: members.iter().map(|member| member.allocated).sum(),
        charged: shared.charged,
        idle: shared.idle,
        quota: shared.limit.or_else(|| joint_quota(processes).filter(|_| all_limited)),
        pressure: shared.pressure().used,
        refusals: members.iter().fold(0, |sum, member| sum.saturating_add(member.refusals)),
        leaked: members.iter().map(|member| member.leaked).sum(),
        growth: growth(shared.growth, shared.pressure().until_quota),
        history,
    };
    Job { row, members }
}

fn unmanaged_row(Unmanaged { labels, command, size }: &Unmanaged, history: &History) -> Row {
    Row {
        role: Role::Unmanaged,
        pid: labels.pid,
        user: labels.user.clone(),
        name: if labels.pid.is_some() { command } else { "(not visible from here)" }.into(),
        place: labels.place.brief(),
        charged: *size,
        history: history.of(&Subject::Unmanaged(labels.gpu.clone(), labels.pid)),
        ..Row::default()
    }
}
