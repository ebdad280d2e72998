//! The simulated driver is strict enough for the other tests to mean something.

use super::{linked, strict_machine};

#[test]
fn it_rejects_broken_rules_and_loses_the_device_on_a_bad_access() {
    let machine = strict_machine();
    for (mistake, complaint) in [
        ("evicted", "are not resident"),
        ("unmapped", "are not mapped"),
        ("overrun", "pass the end of their allocation"),
        ("read-only", "are mapped without that access"),
    ] {
        let run = machine.bare(linked("strict")).arg(mistake).succeeds();
        assert!(run.stderr.contains(complaint), "{run:?}");
    }
}

#[test]
fn it_fails_the_call_that_its_variable_names() {
    let machine = strict_machine();
    let run = |faults| {
        machine.bare(linked("quota")).arg("device").env("VRAMKEEPER_SIM_ZE_FAIL", faults).finish()
    };
    assert!(run("zeMemAllocDevice@3=0x70000001").stdout.contains("status=0x70000001 taken=32\n"));
    for unreadable in ["zeMemAllocDevise", "zeMemFree@0", "zeMemFree@", "zeMemFree=oom"] {
        let refused = run(unreadable);
        assert!(refused.code() == 2 && refused.stderr.contains(unreadable), "{refused:?}");
    }
}
