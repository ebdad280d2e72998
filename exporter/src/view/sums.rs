//! The rows that stand for several processes: groups, and the limits of users and cgroups.

use std::collections::BTreeMap;

use vramkeeper_core::log::printable;
use vramkeeper_core::record::{Scope, State};
use vramkeeper_core::units::Bytes;

use super::build::{growth, process_row};
use super::{Job, Role, Row};
use crate::history::History;
use crate::node::labels::Labels;
use crate::node::{Process, Shared, joint_guarantee, joint_quota};

pub fn group(labels: &Labels, shared: &Shared, processes: &[&Process], history: &History) -> Job {
    let members: Vec<_> =
        processes.iter().map(|process| process_row(Role::Member, process, history)).collect();
    let all_limited = members.iter().all(|member| member.quota.is_some());
    let row = Row {
        role: Role::Group,
        name: labels.group.clone(),
        quota: shared.limit.or_else(|| joint_quota(processes).filter(|_| all_limited)),
        ..sum(processes, &members, shared)
    };
    Job { row, members }
}

/// The figures of processes that are under one limit.
fn sum(processes: &[&Process], rows: &[Row], shared: &Shared) -> Row {
    // Every history ends at the latest sample, so they are summed from that end.
    let longest = rows.iter().map(|row| row.history.len()).max().unwrap_or(0);
    let mut history = vec![Bytes::ZERO; longest];
    for row in rows {
        let pairs = history.iter_mut().rev().zip(row.history.iter().rev());
        pairs.for_each(|(sum, &sample)| *sum += sample);
    }
    let if_all_agree = |text: fn(&Row) -> &str| {
        rows.iter().map(text).reduce(|a, b| if a == b { a } else { "" }).unwrap_or_default().into()
    };
    let total = |size: fn(&Row) -> Bytes| rows.iter().map(size).sum();
    let most_active_first = [State::Running, State::Waiting, State::Idle, State::Parked];
    Row {
        user: if_all_agree(|row| &row.user),
        place: if_all_agree(|row| &row.place),
        allocated: total(|row| row.allocated),
        framework_cached: rows.iter().filter_map(|row| row.framework_cached).reduce(|a, b| a + b),
        charged: shared.charged,
        idle: shared.idle,
        quota: shared.limit,
        pressure: shared.pressure().used,
        refusals: rows.iter().fold(0, |sum, row| sum.saturating_add(row.refusals)),
        leaked: total(|row| row.leaked),
        growth: growth(shared.growth, shared.pressure().until_quota),
        history,
        state: most_active_first
            .into_iter()
            .find(|state| rows.iter().any(|row| row.state == Some(*state))),
        idle_for: rows.iter().map(|row| row.idle_for).min().flatten(),
        parked: total(|row| row.parked),
        spilled: total(|row| row.spilled),
        guarantee: joint_guarantee(processes),
        priority: rows.iter().filter_map(|row| row.priority).max(),
        ..Row::default()
    }
}

/// A limit that is not a group's, and the processes under it.
#[derive(Default)]
pub struct SharedLimit<'a> {
    name: String,
    shared: Shared,
    processes: Vec<&'a Process>,
}

impl SharedLimit<'_> {
    pub fn row(&self, history: &History) -> Row {
        let rows: Vec<_> =
            self.processes.iter().map(|it| process_row(Role::Member, it, history)).collect();
        Row {
            role: Role::Limit,
            name: self.name.clone(),
            state: None,
            ..sum(&self.processes, &rows, &self.shared)
        }
    }
}

/// By card, user and key. Only a cgroup's limit spans users.
pub fn shared_limits(live: &[Process]) -> BTreeMap<(&str, Option<u32>, u64), SharedLimit<'_>> {
    let mut limits = BTreeMap::<_, SharedLimit>::new();
    for process @ Process { record, labels, .. } in live {
        for (index, share) in record.shares.iter().enumerate().filter(|(_, it)| it.limit.is_some())
        {
            let name = match share.scope {
                Scope::Group => continue,
                Scope::User => format!("user {}", labels.user),
                Scope::Cgroup => format!("cgroup {}", record.cgroup_of(index).unwrap_or_default()),
                Scope::Container => "container".into(),
            };
            let user = (share.scope != Scope::Cgroup).then_some(record.user);
            let limit = limits.entry((labels.gpu.as_str(), user, share.key)).or_default();
            // The first release does not name the cgroup, and a container calls its own `/`.
            if name.len() > limit.name.len() {
                limit.name = printable(name.trim_end());
            }
            limit.shared.add(record, share.limit);
            limit.processes.push(process);
        }
    }
    limits
}
