//! Contexts, peers, forks and exits.

use vramkeeper_tests::{Machine, eventually, program_with};

use super::{Host, MIB, hazard, passes_everywhere, row};

#[test]
fn peer_access_covers_blocks_from_before_and_after_it_until_it_is_disabled() {
    passes_everywhere(&Machine::new().env("VRAMKEEPER_SIM_DEVICES", "2"), "peers.c", &["disabled"]);
}

#[test]
fn another_device_has_no_access_unless_it_asks() {
    passes_everywhere(&Machine::new().env("VRAMKEEPER_SIM_DEVICES", "2"), "peers.c", &["never"]);
}

#[test]
fn a_fork_among_busy_threads_neither_hangs_nor_harms_the_parent() {
    passes_everywhere(&Machine::new(), "fork.c", &[]);
}

#[test]
fn exec_frees_the_old_images_share_of_a_group() {
    let machine = Machine::new();
    let mut last =
        machine.preloaded(&["--group", "job", "--group-quota", "2GiB"], hazard("exec.c")).start();
    last.wait_for("holding");
    assert_eq!(row(&machine, &last)["allocated_bytes"], 1200 * MIB);
    last.succeeds();
}

#[test]
fn destructors_and_exit_handlers_can_free_and_allocate() {
    let (machine, program) = (Machine::new(), hazard("destructors.cpp"));
    assert_eq!(machine.bare(&program).succeeds().stdout, "freed\n".repeat(4));
    let options = ["--quota", "1GiB", "--leaks", "--error-exitcode", "9"];
    assert_eq!(machine.preloaded(&options, &program).succeeds().stdout, "freed\n".repeat(4));
}

#[test]
fn a_constructor_can_use_the_gpu_while_it_holds_the_loaders_lock() {
    let plugin = program_with("hazards/constructor.c", &["-shared", "-fPIC", "-DPLUGIN"]);
    Machine::new().preloaded(&["--quota", "2GiB"], hazard("constructor.c")).arg(plugin).succeeds();
}

#[test]
fn asking_for_the_default_pool_leaves_a_capture_valid() {
    passes_everywhere(&Machine::new(), "pool_in_capture.c", &[]);
}

#[test]
fn making_room_does_not_wait_for_ever_on_work_that_waits_for_the_program() {
    Machine::new().preloaded(&["--quota", "2GiB"], hazard("held_stream.c")).succeeds();
}

#[test]
fn a_context_that_ends_gives_back_everything() {
    let machine = Machine::new();
    let mut host = Host::of(&machine);
    for pool in ["vmm", "off"] {
        let mut ended =
            machine.preloaded(&["--pool", pool, "--quota", "2GiB"], hazard("reset.c")).start();
        ended.wait_for("ended");
        assert_eq!(host.held_by(&ended), 0);
        let row = eventually("nothing is charged", || {
            Some(row(&machine, &ended)).filter(|row| row["charged_bytes"] == 0)
        });
        assert_eq!([&row["allocated_bytes"], &row["pinned_bytes"]], [0, 0]);
        ended.succeeds();
    }
}
