//! Threads, processes, forks, kills and shared blocks, under a group quota that is too small.

use vramkeeper_tests::{Machine, eventually, figure, program};

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;
const WORKERS: usize = 4;
const CONTEXT: i64 = 8 * MIB;
const QUOTA: i64 = 160 * MIB;

/// The intervals are primes, so that the failures meet in ever new combinations.
const FAILURES: &str = "cuMemCreate%13=2,cuMemMap%17=2,cuMemSetAccess%19=2,cuMemAlloc%7=2,\
                        cuMemAddressReserve%23=2,cuMemHostRegister%5=2,cuMemAllocAsync%29=2,\
                        cuMemAllocManaged%31=2,cuMemImportFromShareableHandle%11=2,\
                        cuMemRelease%37=999,cuMemUnmap%41=999";

fn soak(failures: &str, seed: &str) {
    let machine = Machine::new().env("VRAMKEEPER_SIM_FAIL", failures);
    let quota = QUOTA.to_string();
    let options = ["--group", "soak", "--group-quota", &quota, "--pinned-quota", "16MiB"];
    let mut job =
        machine.preloaded(&options, program("soak/soak.cpp")).args(["0", "4", seed]).start();
    job.wait_for("started");
    let mut host = machine.bare(program("routes/host_view.c")).start();

    let growth = job.wait_for("growth");
    let work = job.wait_for("resting");
    for kind in ["kills", "checked", "refused", "imported", "forked"] {
        assert!(figure(&work, kind) > 0, "{work}");
    }
    assert!(figure(&growth, "heap") <= 256 * KIB, "{growth}");
    assert!(figure(&growth, "resident") <= 24 * MIB, "{growth}");
    assert!(figure(&growth, "files") <= 8, "{growth}");

    let column = |name: &str| -> Vec<i64> {
        let rows = machine.vramkeeper(&["ps", "--json"]).succeeds().json();
        rows.as_array().unwrap().iter().map(|row| row[name].as_i64().unwrap()).collect()
    };
    assert_eq!(column("allocated_bytes"), [0; WORKERS]);
    eventually("only the contexts are charged", || {
        (column("charged_bytes") == [CONTEXT; WORKERS]).then_some(())
    });
    let view = host.ask("");
    assert_eq!(figure(&view, "held"), CONTEXT * WORKERS as i64, "{view}");
    // A context shows its cost only once it exists, and is destroyed again if it does not fit.
    assert!(figure(&view, "peak") <= QUOTA + CONTEXT * (WORKERS as i64 - 1), "{view}");
    job.succeeds();
    assert_eq!(column("pid"), [0; 0]);
}

#[test]
fn the_soak_ends_with_no_corrupt_byte_lost_charge_or_growth() {
    soak("", "1");
}

#[test]
fn the_soak_ends_as_well_when_driver_calls_fail() {
    soak(FAILURES, "2");
}
