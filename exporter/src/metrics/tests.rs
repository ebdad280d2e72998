use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use vramkeeper_core::gpu::{Gpu, Kind, Uuid};
use vramkeeper_core::record::{Holding, Record, Scan, Scope, Share, Staged, State, Total};
use vramkeeper_core::sharing::{Guarantee, Holder};
use vramkeeper_core::units::Bytes;

use super::*;
use crate::ledger::MAX_GPUS;
use crate::node::{Card, Cards, Node};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/exposition.prom");
const REFERENCE: &str = include_str!("../../../docs/metrics.md");
/// Above the kernel's highest, so that `/proc` knows nothing of these processes.
const PIDS: u32 = 5_000_000;

fn gpu(number: u8) -> Gpu {
    Gpu {
        uuid: Uuid([number; 16]),
        name: "Test Card".into(),
        total: Bytes::gib(80),
        ..Gpu::default()
    }
}

fn holding(allocated: u64, charged: u64, idle: u64) -> Holding {
    let [allocated, charged, idle] = [allocated, charged, idle].map(Bytes::mib);
    Holding { allocated, charged, idle, quarantined: Bytes::ZERO }
}

fn process(number: u32, mib: u64, limit_mib: Option<u64>) -> Record {
    let process_limit = limit_mib.map(Bytes::mib);
    let mut record = Record { user: 0, pid: PIDS + number, process_limit, ..Record::new(gpu(1)) };
    record.kinds[0] = holding(mib, mib, 0);
    record.peak = Bytes::mib(mib);
    record.counters.kinds[0].sizes[10] = 1;
    record.counters.kinds[0].bytes = mib << 20;
    record.counters.kinds[0].misses = 1;
    record
}

fn member(record: Record, limit_mib: u64) -> Record {
    let share = Share { scope: Scope::Group, key: 1, limit: Some(Bytes::mib(limit_mib)) };
    Record { group: Some("train".into()), shares: vec![share], ..record }
}

fn expose(scan: io::Result<Scan>, cards: Cards, mut ledger: Ledger) -> String {
    let observation = Node::new(Path::new("state")).interpret(scan, cards);
    ledger.update(&observation, 0);
    render(&observation, &ledger, &[("checkpoint", true)])
}

fn of_records(records: Vec<Record>, max_jobs: usize, pid_label: bool) -> String {
    expose(Ok(Scan { records, ..Scan::default() }), Cards::Absent, Ledger::new(max_jobs, pid_label))
}

fn values(text: &str, name: &str) -> Vec<f64> {
    let samples = text.lines().filter(|line| line.starts_with(&format!("vramkeeper_{name}{{")));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

fn mib(text: &str, name: &str) -> Vec<f64> {
    values(text, name).into_iter().map(|bytes| bytes / f64::from(1 << 20)).collect()
}

/// A Slurm job of two, a finished pod, and a process without the preload.
fn scene() -> String {
    let cgroup = "0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0".to_owned();
    let mut first = member(Record { cgroup: cgroup.clone(), ..process(1, 1024, None) }, 4096);
    first.kinds[0] = Holding { quarantined: Bytes::mib(2), ..holding(1024, 1536, 254) };
    first.kinds[Kind::Overhead as usize] = holding(0, 526, 0);
    first.kinds[Kind::Pinned as usize] = holding(24, 32, 0);
    (first.peak, first.growth) = (Bytes::mib(2100), Bytes::mib(2));
    first.framework_cached = Some(Bytes::mib(700));
    first.pinned_limit = Some(Bytes::mib(64));
    let counters = &mut first.counters;
    counters.kinds[0].sizes[0] = 40;
    counters.kinds[0].denials = 3;
    counters.kinds[Kind::Pinned as usize].sizes[8] = 1;
    (counters.waits, counters.wait_nanos, counters.staging_passed) = (2, 1_500_000_000, 4);
    counters.to_device = Staged { copies: 2, bytes: 1 << 30, nanos: 40_000_000 };
    counters.usage.kib_seconds = [6, 5, 4, 3, 2, 7].map(|gib_seconds| gib_seconds << 20);
    (counters.usage.parks, counters.usage.wakes[4], counters.usage.wake_nanos) =
        (2, 1, 400_000_000);
    (first.state, first.idle_for) = (State::Idle, Some(Duration::from_secs(90)));
    (first.parked, first.spilled) = (Bytes::mib(300), Bytes::mib(200));
    (first.guarantee, first.priority) = (Some(Bytes::gib(1)), Some(-5));
    let idle_for = Some(Duration::from_millis(250));
    let second = member(Record { cgroup, idle_for, ..process(2, 512, None) }, 4096);

    let mut counters = process(3, 300, None).counters;
    counters.kinds[0].leaked_bytes = 300 << 20;
    let cgroup =
        format!("/kubepods/pod0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9/{}", "c0ffee00".repeat(8));
    let pod =
        Total { id: 9, user: 4_000_000, gpu: gpu(1).uuid, cgroup, counters, ..Total::default() };
    let mut scan = Scan { records: vec![first, second], totals: vec![pod], ..Scan::default() };
    scan.skipped[2] = 1;

    let processes =
        [(1, 2062), (2, 512), (4, 3000)].map(|(n, mib)| (PIDS + n, Bytes::mib(mib))).into();
    let Gpu { uuid, name, total, .. } = gpu(1);
    let card =
        Card { uuid: uuid.to_string(), index: 0, name, total, used: Bytes::mib(5574), processes };
    let text =
        expose(Ok(scan), Cards::Read { cards: vec![card], failure: None }, Ledger::new(8, false));
    text.replace(concat!("version=\"", env!("CARGO_PKG_VERSION")), "version=\"VERSION")
}

#[test]
fn the_exposition_matches_the_golden_file() {
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(GOLDEN, scene()).unwrap();
    }
    let (golden, scene) = (fs::read_to_string(GOLDEN).unwrap(), scene());
    let difference = scene.lines().zip(golden.lines()).find(|(now, pinned)| now != pinned);
    assert!(scene == golden, "{difference:#?}; if that is meant, run with UPDATE_GOLDEN=1");
}

#[test]
fn the_reference_gives_each_family_of_the_golden_file_with_its_type_and_labels() {
    let golden = fs::read_to_string(GOLDEN).unwrap();
    let of_job = ["gpu", "user", "group", "container_id", "pod_uid", "slurm_job_id", "le"];
    let mut exposed = BTreeMap::new();
    for family in golden.split("# TYPE ").skip(1) {
        let mut lines = family.lines().filter(|line| !line.starts_with('#'));
        let (name, sort) = lines.next().unwrap().split_once(' ').unwrap();
        let pairs = lines.flat_map(|line| line.split(['{', ',']).skip(1));
        let labels: BTreeSet<_> = pairs.map(|pair| pair.split('=').next().unwrap()).collect();
        let by_job = labels.contains("slurm_job_id").then_some("job");
        let others = labels.into_iter().filter(|label| by_job.is_none() || !of_job.contains(label));
        exposed.insert(name, (sort, others.chain(by_job).collect::<BTreeSet<_>>()));
    }
    let rows = REFERENCE.lines().filter(|line| line.starts_with("| `vramkeeper_"));
    let documented = rows.map(|row| {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        (cells[1], (cells[2], cells[3].split(", ").collect::<BTreeSet<_>>()))
    });
    assert_eq!(documented.collect::<BTreeMap<_, _>>(), exposed);
}

#[test]
fn own_quotas_add_up_and_a_shared_one_counts_once() {
    let apart = vec![process(1, 10, Some(100)), process(2, 10, Some(200)), process(3, 10, None)];
    assert_eq!(mib(&of_records(apart, 8, false), "quota_bytes"), [300.0]);
    for (own, expected) in [(None, 500.0), (Some(400), 500.0), (Some(100), 300.0)] {
        let members = (1..=3).map(|n| member(process(n, 10, own), 500)).collect();
        assert_eq!(mib(&of_records(members, 8, false), "quota_bytes"), [expected]);
    }
    assert_eq!(mib(&of_records(vec![process(1, 10, None)], 8, false), "quota_bytes"), [0.0; 0]);
}

#[test]
fn one_full_process_shows_among_empty_ones_and_idle_memory_is_room() {
    let mut idle = process(3, 0, Some(100));
    idle.kinds[0] = holding(0, 100, 100);
    let records = vec![process(1, 95, Some(100)), process(2, 1, Some(1000)), idle];
    assert_eq!(values(&of_records(records, 8, false), "quota_used_ratio"), [0.95]);
}

#[test]
fn each_member_of_a_group_feels_the_whole_groups_use_and_growth() {
    let growing = |n| member(Record { growth: Bytes::mib(1), ..process(n, 400, None) }, 1000);
    let text = of_records(vec![growing(1), growing(2)], 8, true);
    assert_eq!(values(&text, "quota_used_ratio"), [0.8, 0.8]);
    assert_eq!(values(&text, "quota_exhaustion_seconds"), [100.0, 100.0]);
    assert_eq!(mib(&text, "group_quota_bytes"), [1000.0]);
}

#[test]
fn another_users_record_cannot_fill_a_group() {
    let intruder = member(Record { user: 4_000_000, ..process(2, 900, None) }, 1000);
    let text = of_records(vec![member(process(1, 100, None), 1000), intruder], 8, false);
    assert_eq!(values(&text, "quota_used_ratio"), [0.9, 0.1]);
}

#[test]
fn the_series_stay_within_the_stated_cap_and_their_sums_stay_exact() {
    let busy = |n: u32| {
        let mut record =
            member(Record { gpu: gpu(n as u8), growth: Bytes(1), ..process(n, 1, None) }, 9);
        record.kinds = [holding(1, 1, 0); Kind::ALL.len()];
        record.counters.kinds = [record.counters.kinds[0]; Kind::ALL.len()];
        record.counters.usage.parks = 1;
        (record.idle_for, record.guarantee, record.priority) =
            (Some(Duration::ZERO), Some(Bytes(1)), Some(1));
        Record { pinned_limit: Some(Bytes(1)), state: State::Idle, ..record }
    };
    let series = |text: &str| text.lines().filter(|line| line.contains("pid=")).count();
    let in_each_state = State::ALL.map(|state| Record { state, ..busy(0) });
    let per_job = series(&of_records(in_each_state.into(), 4, true));
    assert!(REFERENCE.contains(&format!("at most {per_job} series")), "{per_job}");

    let text = of_records((0..200).map(busy).collect(), 4, true);
    assert_eq!(values(&text, "processes").len(), 4 + MAX_GPUS);
    assert_eq!(values(&text, "gpu_info").len(), MAX_GPUS);
    assert_eq!(values(&text, "group_charged_bytes").len(), 4);
    assert_eq!(values(&text, "processes").iter().sum::<f64>(), 200.0);
    assert_eq!(values(&text, "allocations_total").iter().sum::<f64>(), 200.0 * 8.0);
}

#[test]
fn a_guarantee_that_processes_have_together_counts_once() {
    let of_job = |(number, key)| {
        let size = Bytes::mib(100);
        let mut record = Record { guarantee: Some(size), ..process(number, 1, None) };
        record.guarantees[Holder::Job as usize] = Some(Guarantee { key, size });
        record
    };
    let text = of_records([(1, 7), (2, 7), (3, 7), (4, 8)].map(of_job).into(), 4, false);
    assert_eq!(mib(&text, "guarantee_bytes"), [200.0]);
}

#[test]
fn figures_at_the_limit_of_their_type_overflow_nothing() {
    let huge = |n| {
        let mut record = member(Record { growth: Bytes::MAX, ..process(n, 0, Some(0)) }, 0);
        record.kinds[0] =
            Holding { allocated: Bytes::MAX, charged: Bytes::MAX, ..Holding::default() };
        record.counters.all_words().for_each(|word| *word = u64::MAX);
        record
    };
    let text = of_records(vec![huge(1), huge(2)], 8, false);
    assert_eq!(values(&text, "charged_bytes"), [u64::MAX as f64]);
    assert!(!text.contains("NaN") && !text.contains(" inf"));
}

#[test]
fn memory_that_outlasts_its_process_becomes_unmanaged() {
    for (seconds_ago, unmanaged) in [(0, 0.0), (600, 7.0)] {
        let started = std::time::SystemTime::now() - Duration::from_secs(seconds_ago);
        let dead = Record {
            live: false,
            started,
            lasted: Some(Duration::from_secs(120)),
            ..process(0, 7, None)
        };
        let processes = [(PIDS, Bytes::mib(7))].into();
        let card = Card { uuid: gpu(1).uuid.to_string(), processes, ..Card::default() };
        let scan = Scan { records: vec![dead], ..Scan::default() };
        let text = expose(
            Ok(scan),
            Cards::Read { cards: vec![card], failure: None },
            Ledger::new(8, false),
        );
        assert_eq!(mib(&text, "unmanaged_bytes"), [unmanaged]);
    }
}

#[test]
fn a_collector_that_fails_says_so_and_the_other_carries_on() {
    let card =
        Card { used: Bytes::mib(7), processes: [(PIDS, Bytes::mib(7))].into(), ..Card::default() };
    let cards = Cards::Read { cards: vec![Card { uuid: "GPU-0".into(), ..card }], failure: None };
    let text = expose(Err(io::ErrorKind::PermissionDenied.into()), cards, Ledger::new(8, false));
    assert_eq!(values(&text, "collector_success"), [0.0, 1.0, 1.0]);
    assert_eq!(mib(&text, "gpu_used_bytes"), [7.0]);
    assert_eq!(mib(&text, "unmanaged_bytes"), [0.0; 0]);

    let broken = Cards::Read { cards: Vec::new(), failure: Some("lost".into()) };
    let scan = Scan { records: vec![process(1, 5, None)], ..Scan::default() };
    let text = expose(Ok(scan), broken, Ledger::new(8, false));
    assert_eq!(values(&text, "collector_success"), [1.0, 0.0, 1.0]);
    assert_eq!(mib(&text, "charged_bytes"), [5.0]);
}
