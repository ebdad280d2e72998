//! What is kept for reuse, when it may be handed out, and when it goes back.

use std::thread;

use vramkeeper_tests::{Machine, eventually, figure};

use super::{CONTEXT, Host, MIB, hazard, passes_everywhere};

#[test]
fn a_freed_block_is_not_reused_before_its_queued_work_ends() {
    passes_everywhere(&Machine::new(), "early_reuse.c", &[]);
}

#[test]
fn a_handle_that_anything_can_still_reach_is_not_reused() {
    passes_everywhere(&Machine::new(), "handle_cache.c", &[]);
}

#[test]
fn fill_sets_every_new_block_of_every_kind() {
    let (machine, program) = (Machine::new(), hazard("fill.c"));
    for pool in ["vmm", "off"] {
        for (fill, byte) in [("zero", "0"), ("poison", "255")] {
            machine.preloaded(&["--pool", pool, "--fill", fill], &program).arg(byte).succeeds();
        }
    }
    let unfilled = machine.preloaded(&[], &program).arg("0").finish();
    assert!(unfilled.stderr.contains("content(block, size) is 7"), "{unfilled:?}");
}

#[track_caller]
fn is_kept_then_returned(route: &str) {
    let machine = Machine::new();
    let mut host = Host::of(&machine);
    let mut bare = machine.bare(hazard("keeps.c")).arg(route).start();
    bare.wait_for("idle");
    assert_eq!(host.held_by(&bare), CONTEXT);
    bare.succeeds();

    let mut process = machine.preloaded(&["--quota", "1GiB"], hazard("keeps.c")).arg(route).start();
    let counts = process.read_line();
    assert!(figure(&counts, "creations") * 10 <= figure(&counts, "rounds"), "{counts}");
    process.wait_for("idle");
    eventually("the memory is kept", || {
        process.ask("again");
        (host.held_by(&process) >= 256 * MIB).then_some(())
    });
    eventually("the memory is returned", || (host.held_by(&process) == CONTEXT).then_some(()));
    process.succeeds();
}

#[test]
fn blocks_handles_and_the_default_pool_are_kept_and_then_returned() {
    // Side by side, because each waits for seconds.
    thread::scope(|scope| {
        for route in ["plain", "handle", "ordered"] {
            let named = thread::Builder::new().name(route.into());
            named.spawn_scoped(scope, || is_kept_then_returned(route)).unwrap();
        }
    });
}

#[test]
fn returning_idle_memory_does_not_disturb_an_open_capture() {
    Machine::new().preloaded(&["--quota", "1GiB"], hazard("long_capture.c")).succeeds();
}
