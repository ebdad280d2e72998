//! Bad frees, destroyed contexts and refusals.

use super::*;

fn at(name: &str) -> String {
    place("obey.c", name)
}

#[test]
fn bad_frees_are_told_apart_and_fail_the_check() {
    let machine = Machine::new();
    let words = ["start", "size=4096", "leak", "inside", "free", "again", "again", "wild"];
    let finished = checked(&machine, obey()).args(words).finish();
    assert_eq!(finished.code(), FOUND);
    assert!(sites(&saved(&machine)).is_empty());
    let allocated = "The block was allocated by";
    assert_says(
        &finished.stderr,
        &["inside a block, 1 time", &at("inside"), allocated, &at("leak")],
    );
    assert_says(
        &finished.stderr,
        &["Double free of 0x", "2 times", &at("again"), allocated, &at("leak")],
    );
    assert_says(&finished.stderr, &["Invalid free of 0x1234500, which is no block", &at("wild")]);
}

#[test]
fn a_destroyed_context_is_reported_at_once_and_at_exit() {
    let machine = Machine::new();
    let mut running =
        checked(&machine, obey()).args(["start", "size=5000", "leak", "reset"]).start();
    running.wait_for_stderr("(5000 bytes) in 1 block of device memory");
    running.wait_for_stderr(&at("leak"));
    running.send("start again");
    let finished = running.finish();
    assert_eq!(finished.code(), FOUND);
    assert_says(
        &finished.stderr,
        &["exited", "when its context was destroyed", "whose context was destroyed"],
    );
    assert_leak(&saved(&machine), 5000, &at("leak"));
}

#[test]
fn a_refusal_names_the_sites_that_held_the_memory_then() {
    let machine = Machine::new();
    let options = ["--quota", "1GiB", "--error-exitcode", "42", "--report", "report.json"];
    let mut running = machine
        .preloaded(&options, obey())
        .args(["start", "size=3145728", "leak", "greedy", "free"])
        .start();
    running.wait_for_stderr("was then held");
    let finished = running.finish();
    assert_eq!(finished.code(), 0, "a refusal is no leak: {finished:?}");
    assert_eq!(sites(&saved(&machine))[0]["verdict"], "freed");
    let holder = "3 MiB (3145728 bytes) of device memory was then held by";
    assert_says(
        &finished.stderr,
        &["exited", "Refused: 4 GiB", &at("greedy"), holder, &at("leak")],
    );
}
