//! What each job's running processes hold now.

use std::collections::BTreeMap;

use vramkeeper_core::gpu::Kind;
use vramkeeper_core::record::{Holding, Record, State};
use vramkeeper_core::units::Bytes;

use super::writer::{Series, Writer};
use crate::ledger::Ledger;
use crate::node::labels::Labels;
use crate::node::{Observation, Pressure, Process, joint_guarantee, joint_quota};

/// The running processes of one job.
struct Job<'a> {
    series: Series,
    /// How many processes are in each state other than running, where there are any.
    states: Vec<(Series, f64)>,
    processes: Vec<&'a Process>,
    /// The kinds that they have used, and always `Kind::Device`.
    kinds: Vec<(Kind, Series)>,
}

impl<'a> Job<'a> {
    fn new(labels: &Labels, processes: Vec<&'a Process>) -> Job<'a> {
        let used = |kind: Kind| {
            processes.iter().any(|Process { record, .. }| {
                record.kinds[kind as usize] != Holding::default()
                    || record.counters.kinds[kind as usize].bytes > 0
            })
        };
        let listed = |&kind: &Kind| kind == Kind::Device || (kind != Kind::Overhead && used(kind));
        let count = |state: State| {
            let count = processes.iter().filter(|process| process.record.state == state).count();
            (count > 0 && state != State::Running)
                .then(|| (Series::of(labels).with("state", state.name()), count as f64))
        };
        Job {
            series: Series::of(labels),
            states: State::ALL.into_iter().filter_map(count).collect(),
            kinds: Series::by_kind(labels, Kind::ALL.into_iter().filter(listed)),
            processes,
        }
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.processes.iter().map(|process| &process.record)
    }

    fn sum(&self, figure: impl Fn(&Record) -> Bytes) -> f64 {
        self.records().map(figure).sum::<Bytes>().0 as f64
    }

    fn held(&self, kind: Kind, figure: impl Fn(Holding) -> Bytes) -> f64 {
        self.sum(|record| figure(record.kinds[kind as usize]))
    }

    fn pressure(&self) -> Pressure {
        self.processes
            .iter()
            .map(|process| process.pressure)
            .fold(Pressure::default(), Pressure::worse)
    }

    fn fragmentation(&self, kind: Kind) -> Option<f64> {
        let stranded =
            self.held(kind, |held| held.charged - held.allocated - held.idle - held.quarantined);
        let charged = self.held(kind, |held| held.charged);
        matches!(kind, Kind::Device | Kind::Pinned).then(|| stranded / charged.max(1.0))
    }
}

pub fn write(out: &mut Writer, observation: &Observation, ledger: &Ledger) {
    let mut by_labels = BTreeMap::<_, Vec<&Process>>::new();
    for process in &observation.live {
        by_labels
            .entry(ledger.jobs().place_of(process.job(ledger.pid_label)))
            .or_default()
            .push(process);
    }
    let jobs: Vec<_> =
        by_labels.into_iter().map(|(labels, processes)| Job::new(&labels, processes)).collect();
    write_by_kind(out, &jobs);
    write_by_job(out, &jobs);
    write_sharing(out, &jobs);

    let groups = || observation.groups.iter().take(ledger.jobs().cap());
    out.gauge(
        "vramkeeper_group_charged_bytes",
        "What all the processes of a group are charged together.",
        groups().map(|(labels, group)| (Series::of(labels), group.charged.0 as f64)),
    );
    out.gauge(
        "vramkeeper_group_quota_bytes",
        "The limit that the processes of a group share.",
        groups().filter_map(|(labels, group)| Some((Series::of(labels), group.limit?.0 as f64))),
    );
}

fn write_by_kind(out: &mut Writer, jobs: &[Job]) {
    let mut gauge = |name, help, value: fn(&Job, Kind) -> Option<f64>| {
        let samples = jobs.iter().flat_map(|job| {
            job.kinds.iter().filter_map(move |(kind, series)| Some((series, value(job, *kind)?)))
        });
        out.gauge(name, help, samples);
    };
    gauge(
        "vramkeeper_allocated_bytes",
        "Memory that the programs asked for and have not freed.",
        |job, kind| Some(job.held(kind, |held| held.allocated)),
    );
    gauge(
        "vramkeeper_pool_idle_bytes",
        "Charged memory that can be given back at once.",
        |job, kind| Some(job.held(kind, |held| held.idle)),
    );
    gauge(
        "vramkeeper_pool_fragmentation_ratio",
        "The share of a pool that is neither allocated nor free to be given back.",
        |job, kind| job.fragmentation(kind),
    );
    gauge(
        "vramkeeper_quarantined_bytes",
        "Charged memory that the driver would not take back.",
        |job, kind| Some(job.held(kind, |held| held.quarantined)),
    );
}

type Figure = fn(&Job) -> Option<f64>;

/// Writes a family that has at most one series for each job.
fn by_job(out: &mut Writer, jobs: &[Job]) -> impl FnMut(&str, &str, Figure) {
    |name, help, value| {
        out.gauge(name, help, jobs.iter().filter_map(|job| Some((&job.series, value(job)?))));
    }
}

fn write_sharing(out: &mut Writer, jobs: &[Job]) {
    out.gauge(
        "vramkeeper_inactive_processes",
        "Processes that are idle, parked or waiting.",
        jobs.iter().flat_map(|job| &job.states).map(|(series, count)| (series, *count)),
    );
    let mut gauge = by_job(out, jobs);
    gauge(
        "vramkeeper_idle_seconds",
        "How long none of the processes has given a GPU work.",
        |job| job.records().map(|record| record.idle_for).min()?.map(|idle| idle.as_secs_f64()),
    );
    gauge("vramkeeper_parked_bytes", "Memory of parked processes that lies in host RAM.", |job| {
        Some(job.sum(|record| record.parked))
    });
    gauge("vramkeeper_spilled_bytes", "Memory in host RAM that the programs run on.", |job| {
        Some(job.sum(|record| record.spilled))
    });
    gauge("vramkeeper_guarantee_bytes", "The guarantees; a shared one counts once.", |job| {
        joint_guarantee(&job.processes).map(|size| size.0 as f64)
    });
    gauge("vramkeeper_priority", "The highest priority that any of the processes has.", |job| {
        job.records().filter_map(|record| record.priority).max().map(f64::from)
    });
}

fn write_by_job(out: &mut Writer, jobs: &[Job]) {
    let mut gauge = by_job(out, jobs);
    gauge("vramkeeper_processes", "Preloaded processes that use the card.", |job| {
        Some(job.processes.len() as f64)
    });
    gauge("vramkeeper_charged_bytes", "GPU memory that counts against the quota.", |job| {
        Some(job.sum(Record::charged))
    });
    gauge(
        "vramkeeper_peak_charged_bytes",
        "The highest charge that any one of the processes has had.",
        |job| job.records().map(|record| record.peak.0).max().map(|peak| peak as f64),
    );
    gauge(
        "vramkeeper_driver_overhead_bytes",
        "The part of the charge that contexts, modules, stacks and the device heap take.",
        |job| Some(job.held(Kind::Overhead, |held| held.charged)),
    );
    gauge(
        "vramkeeper_quota_bytes",
        "The most that the processes with a quota can be charged together.",
        |job| joint_quota(&job.processes).map(|quota| quota.0 as f64),
    );
    gauge(
        "vramkeeper_quota_used_ratio",
        "The share in use of the fullest limit that any of the processes is under.",
        |job| job.pressure().used,
    );
    gauge(
        "vramkeeper_framework_cached_bytes",
        "Allocated memory that no tensor uses, in the caches of frameworks that tell.",
        |job| {
            job.records()
                .filter_map(|it| it.framework_cached)
                .map(|it| it.0 as f64)
                .reduce(|a, b| a + b)
        },
    );
    gauge(
        "vramkeeper_growth_bytes_per_second",
        "How fast allocated memory keeps growing; 0 if it does not.",
        |job| Some(job.sum(|record| record.growth)),
    );
    gauge(
        "vramkeeper_quota_exhaustion_seconds",
        "The time until steady growth reaches a limit.",
        |job| job.pressure().until_quota.map(|left| left.as_secs_f64()),
    );
    gauge(
        "vramkeeper_pinned_charged_bytes",
        "Page-locked host memory that counts against the pinned quota.",
        |job| {
            job.kinds
                .iter()
                .any(|(kind, _)| *kind == Kind::Pinned)
                .then(|| job.held(Kind::Pinned, |held| held.charged))
        },
    );
    gauge(
        "vramkeeper_pinned_quota_bytes",
        "The sum of the processes' limits on page-locked host memory.",
        |job| {
            let limits = job.records().filter_map(|record| record.pinned_limit);
            limits.map(|limit| limit.0 as f64).reduce(|a, b| a + b)
        },
    );
}
