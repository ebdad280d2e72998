//! A quota holds on every route to memory, as another process sees it through NVML.

use std::thread;

use vramkeeper_tests::{Machine, figure, program};

const MIB: i64 = 1 << 20;
const QUOTA: i64 = 2048 * MIB;
const TOLERANCE: i64 = 32 * MIB;
const OUT_OF_MEMORY: i64 = 2;

/// Contexts, stacks and local memory cost about what they do on an H100.
fn machine() -> Machine {
    Machine::new().env("VRAMKEEPER_SIM_CONTEXT", "528MiB")
}

fn check_route(machine: Machine, options: &[&str], route: &str) {
    let mut job = machine.preloaded(options, program("routes/routes.cpp")).arg(route).start();
    job.wait_for("ready");
    let mut host = machine.bare(program("routes/host_view.c")).start();
    host.ask("");

    let refusal = job.ask("");
    let unlisted = figure(&refusal, "unlisted");
    let held = figure(&host.ask(""), "held") + unlisted;
    job.ask("");
    let view = host.ask("");
    let (full, peak) = (figure(&view, "held") + unlisted, figure(&view, "peak"));

    let story = format!("{refusal}; held {} MiB, then {} MiB; {view}", held / MIB, full / MIB);
    assert_eq!(figure(&refusal, "code"), OUT_OF_MEMORY, "{story}");
    assert!(figure(&refusal, "taken") >= QUOTA / 4, "refused too soon: {story}");
    assert!(held.max(full).max(peak) <= QUOTA + TOLERANCE, "past the quota: {story}");
    assert!(full >= QUOTA - 256 * MIB, "charged for much more than it holds: {story}");
    assert!(route != "plain" || held >= QUOTA - 64 * MIB, "far from the quota: {story}");

    assert_eq!(job.ask(""), "recovered");
    let finished = job.succeeds();
    assert_eq!(finished.stderr.matches("vramkeeper:").count(), 1, "{finished:?}");
}

/// Each route runs in a thread of its name, so that one failure does not hide the next.
fn check_every_route(machine: fn() -> Machine, options: &[&str]) {
    let names = machine().bare(program("routes/routes.cpp")).succeeds().stdout;
    assert!(names.lines().any(|name| name == "plain"));
    let fails = |route: &&str| {
        thread::scope(|scope| {
            let named = thread::Builder::new().name(route.to_string());
            named
                .spawn_scoped(scope, || check_route(machine(), options, route))
                .unwrap()
                .join()
                .is_err()
        })
    };
    assert_eq!(names.lines().filter(fails).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_route_stops_at_a_process_quota() {
    check_every_route(machine, &["--quota", "2GiB"]);
}

#[test]
fn every_route_stops_at_a_group_quota_where_nvml_gives_the_hosts_pids() {
    let container = || machine().env("VRAMKEEPER_SIM_PID_OFFSET", "5000000");
    check_every_route(container, &["--group", "job", "--group-quota", "2GiB"]);
}

#[test]
fn every_route_stops_at_the_quota_with_the_pool_off() {
    check_every_route(machine, &["--quota", "2GiB", "--pool", "off"]);
}

#[test]
fn every_route_passes_the_quota_when_nothing_limits_it() {
    let (machine, routes) = (machine(), program("routes/routes.cpp"));
    for route in machine.bare(&routes).succeeds().stdout.lines() {
        let mut job = machine.bare(&routes).arg(route).start();
        job.wait_for("ready");
        let mut host = machine.bare(program("routes/host_view.c")).start();
        let report = job.ask("");
        let held = figure(&host.ask(""), "held") + figure(&report, "unlisted");
        assert_eq!(figure(&report, "code"), 0, "{route}");
        assert!((QUOTA + TOLERANCE..4 * QUOTA).contains(&held), "{route} held {held}");
    }
}

#[test]
fn every_route_to_pinned_memory_stops_at_the_pinned_quota() {
    let (machine, pinned) = (machine(), program("routes/pinned.cpp"));
    let finished = machine.preloaded(&["--pinned-quota", "128MiB"], pinned).succeeds();
    assert_eq!(finished.stdout.lines().count(), 5, "{finished:?}");
    for line in finished.stdout.lines() {
        let outcome = (figure(line, "code"), figure(line, "taken"));
        assert_eq!(outcome, (OUT_OF_MEMORY, 128 * MIB), "{finished:?}");
    }
}

#[test]
fn code_that_cannot_be_read_is_measured_and_undone() {
    let machine = machine();
    machine.preloaded(&["--quota", "2GiB"], program("hazards/unreadable_code.c")).succeeds();
}

#[test]
fn a_free_that_its_stream_has_not_reached_is_awaited_rather_than_refused_for() {
    let machine = machine();
    machine.preloaded(&["--quota", "2GiB"], program("hazards/pending_free.c")).succeeds();
}
