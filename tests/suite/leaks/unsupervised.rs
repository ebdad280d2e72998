//! The library under a plain `LD_PRELOAD`, with and without the command in reach.

use vramkeeper_tests::{binary, library};

use super::*;

fn machine() -> Machine {
    Machine::new().env("VRAMKEEPER_REPORT", "report.json").env("VRAMKEEPER_ERROR_EXITCODE", "42")
}

fn plain(machine: &Machine, words: &[&str]) -> Launch {
    machine.bare(obey()).env("LD_PRELOAD", library()).arg("start").args(words)
}

#[test]
fn the_library_alone_reports_and_the_command_adds_the_lines_later() {
    let machine = machine();
    let finished = plain(&machine, &["size=5000", "leak", "pid"]).finish();
    assert_eq!(finished.code(), FOUND);
    let pid = finished.stdout.lines().last().unwrap();
    assert_says(&finished.stderr, &["5000 bytes", "obey+0x", &format!("vramkeeper leaks {pid}")]);
    assert_eq!(saved(&machine)["leaked_bytes"], 5000);
    for source in [pid, "report.json"] {
        let later = machine.bare(binary()).args(["leaks", source]).finish();
        assert_says(&later.stdout, &["5000 bytes", &place("obey.c", "leak")]);
    }
}

#[test]
fn a_library_beside_the_command_reports_lines() {
    let (machine, folder) = (machine(), "prefix/lib/vramkeeper");
    let copy = machine.write(&format!("{folder}/libvramkeeper.so"), fs::read(library()).unwrap());
    fs::create_dir(machine.folder().join("prefix/bin")).unwrap();
    std::os::unix::fs::symlink(binary(), machine.folder().join("prefix/bin/vramkeeper")).unwrap();
    let finished = plain(&machine, &["size=5000", "leak"]).env("LD_PRELOAD", copy).finish();
    assert_eq!((finished.code(), finished.stderr.matches("Leaked").count()), (FOUND, 1));
    assert_says(&finished.stderr, &[&place("obey.c", "leak")]);
    assert_leak(&saved(&machine), 5000, &place("obey.c", "leak"));
}

#[test]
fn what_exit_handlers_and_library_destructors_free_is_no_leak() {
    let (machine, plugin) = (machine(), format!("loaded={}", plugin(256).display()));
    assert_clean(&machine, &plain(&machine, &["at_exit", "size=11", "leak", &plugin]).finish());
}

#[test]
fn a_destroyed_context_is_reported_at_once() {
    let machine = machine();
    let mut running = plain(&machine, &["size=5000", "leak", "reset"]).start();
    running.wait_for_stderr("when its context was destroyed");
    assert_eq!(running.finish().code(), FOUND);
}

#[test]
fn one_process_does_not_overwrite_anothers_report() {
    let machine = machine();
    let mut first = plain(&machine, &["size=11", "leak"]).start();
    first.wait_for("leak");
    plain(&machine, &["size=22", "leak", "churn=100"]).finish();
    let own = machine.folder().join(format!("report.json.{}", first.pid()));
    first.finish();
    assert_eq!(saved(&machine)["leaked_bytes"], 22);
    assert_says(&fs::read_to_string(own).unwrap(), &["\"leaked_bytes\": 11"]);
}

#[test]
fn without_a_state_folder_there_is_still_a_report() {
    let machine = Machine::new();
    machine.write("state", "not a folder");
    let finished = checked(&machine, obey()).args(["start", "size=5000", "leak"]).finish();
    assert_eq!(finished.code(), FOUND);
    assert_says(&finished.stderr, &["cannot keep leak sites", "5000 bytes"]);
}
