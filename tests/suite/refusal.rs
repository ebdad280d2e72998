//! What a program sees of its quota, and at it.

use vramkeeper_tests::{Finished, Machine, figure, library, program};

const GIB: i64 = 1 << 30;

fn under_two_gib() -> Finished {
    Machine::new().preloaded(&["--quota", "2GiB"], program("refusal.c")).succeeds()
}

fn at(finished: &Finished, moment: &str, name: &str) -> i64 {
    figure(finished.stdout.lines().find(|line| line.starts_with(moment)).unwrap(), name)
}

#[test]
fn a_refused_program_gets_the_drivers_error_and_can_free_and_go_on() {
    let finished = under_two_gib();
    let codes = ["first", "second", "third", "freed", "again"].map(|m| at(&finished, m, "code"));
    assert_eq!(codes, [0, 2, 2, 0, 0], "{finished:?}");
}

#[test]
fn one_line_explains_the_first_refusal() {
    let stderr = under_two_gib().stderr;
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    for part in ["vramkeeper: ", "1 GiB", "2 GiB", "quota"] {
        assert!(stderr.contains(part), "no {part:?} in {stderr}");
    }
}

#[test]
fn the_card_has_the_size_of_the_quota() {
    let finished = under_two_gib();
    for line in finished.stdout.lines() {
        assert_eq!(figure(line, "total"), 2 * GIB, "{line}");
    }
}

#[test]
fn free_memory_is_the_quota_less_the_context_and_live_blocks() {
    let bare = Machine::new().bare(program("refusal.c")).succeeds();
    let context_and_reserve = at(&bare, "start", "total") - at(&bare, "start", "free");
    let finished = under_two_gib();
    let start = at(&finished, "start", "free");
    assert!((2 * GIB - context_and_reserve..2 * GIB).contains(&start), "{finished:?}");
    let later = ["first", "third", "freed"].map(|moment| at(&finished, moment, "free"));
    assert_eq!(later, [start - GIB, start - GIB, start], "{finished:?}");
}

#[test]
fn without_a_quota_the_card_looks_as_it_does_bare() {
    let (machine, refusal) = (Machine::new(), program("refusal.c"));
    let preloaded = machine.preloaded(&[], &refusal).succeeds();
    assert_eq!(preloaded.stdout, machine.bare(&refusal).succeeds().stdout);
    assert_eq!(preloaded.stderr, "");
}

#[test]
fn a_quota_above_the_cards_size_does_not_enlarge_it() {
    let (machine, refusal) = (Machine::new(), program("refusal.c"));
    let preloaded = machine.preloaded(&["--quota", "4096GiB"], &refusal).succeeds();
    assert_eq!(preloaded.stdout, machine.bare(&refusal).succeeds().stdout);
}

#[test]
fn the_bare_library_acts_on_its_variable_as_run_does_on_its_option() {
    let machine = Machine::new().env("LD_PRELOAD", library()).env("VRAMKEEPER_QUOTA", "2GiB");
    assert_eq!(machine.bare(program("refusal.c")).succeeds().stdout, under_two_gib().stdout);
}
