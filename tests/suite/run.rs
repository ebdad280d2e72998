//! `vramkeeper run` as a launcher.

use std::os::unix::process::ExitStatusExt;

use vramkeeper_tests::{Machine, library};

#[test]
fn the_program_keeps_its_pid_stdio_and_exit_status() {
    let machine = Machine::new();
    let script = "read line; echo $$ $line; echo complaint >&2; exit 7";
    let mut shell = machine.preloaded(&[], "sh").args(["-c", script]).start();
    assert_eq!(shell.ask("hello"), format!("{} hello", shell.pid()));
    let finished = shell.finish();
    assert_eq!((finished.code(), finished.stderr.as_str()), (7, "complaint\n"));
}

#[test]
fn a_signal_ends_the_program_as_it_would_without_us() {
    let machine = Machine::new();
    let mut cat = machine.preloaded(&[], "cat").start();
    assert_eq!(cat.ask("up"), "up");
    cat.signal(libc::SIGTERM);
    assert_eq!(cat.finish().status.signal(), Some(libc::SIGTERM));
}

#[test]
fn an_existing_preload_is_kept_ahead_of_ours() {
    let machine = Machine::new();
    let launch = machine.preloaded(&[], "printenv").arg("LD_PRELOAD");
    let list = launch.env("LD_PRELOAD", "libm.so.6").succeeds().stdout;
    assert_eq!(list, format!("libm.so.6:{}\n", library().display()));
}

#[test]
fn a_program_that_cannot_start_gets_the_shells_exit_status() {
    let machine = Machine::new();
    let missing = machine.preloaded(&[], "no-such-program").finish();
    assert_eq!(missing.code(), 127);
    assert!(missing.stderr.contains("no-such-program"), "{missing:?}");
    assert_eq!(machine.preloaded(&[], machine.write("notes", "")).finish().code(), 126);
}
