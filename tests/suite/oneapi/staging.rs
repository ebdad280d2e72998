//! Which copies are staged, and that the others are counted.

use super::{linked, metrics, strict_machine};

#[test]
fn only_a_copy_that_may_run_at_once_is_staged() {
    let machine = strict_machine();
    let mut run = machine.preloaded(&[], linked("staging")).start();
    for expected in [
        "idle list: parts",
        "signalled event: parts",
        "timestamps: whole",
        "unsignalled event: whole",
        "busy list: whole",
        "recording list: whole",
        "graph capture: whole",
        "a failing part: parts",
        // One ring served them all.
        "host allocations: 1",
    ] {
        assert_eq!(run.read_line(), expected);
    }
    let names = ["staged_bytes_total", "staging_bypassed_total"];
    // Two uploads and the last download, each but for its tail; five left whole and one that failed.
    assert_eq!(metrics(&machine, names), [3 * ((6 << 20) + 77 - 4096), 6]);
    run.succeeds();
}
