//! The benchmark's published results. Running it needs a GPU.

use vramkeeper_tests::{Launch, Machine, python, repository};

fn script(machine: &Machine, name: &str) -> Launch {
    machine.bare(python()).arg(repository().join("bench").join(name))
}

#[test]
fn the_tables_and_the_chart_in_the_docs_are_those_of_the_stored_samples() {
    script(&Machine::new(), "publish.py").arg("--check").succeeds();
}

#[test]
fn other_samples_fail_that_check_and_damaged_ones_are_named() {
    let machine = Machine::new();
    for (content, complaint) in [
        (r#"{"version": 1, "hardware": "none", "samples": {}}"#, "does not match"),
        (r#"{"version": 2}"#, "its version is 2"),
        ("{", "cannot read"),
    ] {
        let results = machine.write("results.json", content);
        let checked = script(&machine, "publish.py").arg("--check").arg(results).finish();
        assert!(checked.code() == 1 && checked.stderr.contains(complaint), "{checked:?}");
    }
}
