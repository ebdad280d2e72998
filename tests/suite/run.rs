//! `vramkeeper run` as a launcher.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use vramkeeper_tests::{Machine, binary, library, program_with, simulator};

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

#[test]
fn sigpipe_is_ignored_or_not_as_our_parent_chose() {
    let machine = Machine::new();
    for prelude in ["", "trap '' PIPE;"] {
        let ignored = |launcher: &str| {
            let script = format!("{prelude} exec {launcher} grep SigIgn /proc/self/status");
            machine.bare("sh").args(["-c", &script]).arg(binary()).succeeds().stdout
        };
        assert_eq!(ignored("\"$0\" run --"), ignored(""));
    }
}

#[test]
fn a_bad_value_exits_2_naming_it_and_starts_nothing() {
    let machine = Machine::new();
    let quotas = ["8XB", "-1", "1,5G", "8", ""].map(|value| ("--quota", value));
    let others = [("--wait", "soon"), ("--pool", "fast"), ("--error-exitcode", "256")];
    for (option, value) in quotas.into_iter().chain(others) {
        let refused = machine.preloaded(&[option, value], "echo").finish();
        assert_eq!((refused.code(), refused.stdout.as_str()), (2, ""), "{refused:?}");
        assert!(refused.stderr.contains(&format!("'{value}'")), "{refused:?}");
    }
}

#[test]
fn an_inherited_quota_is_checked_unless_an_option_replaces_it() {
    let machine = Machine::new().env("VRAMKEEPER_QUOTA", "8XB");
    let refused = machine.preloaded(&[], "true").finish();
    assert_eq!(refused.code(), 2);
    assert!(refused.stderr.contains("VRAMKEEPER_QUOTA"), "{refused:?}");
    let replaced = machine.preloaded(&["--quota", "1 GiB"], "printenv").arg("VRAMKEEPER_QUOTA");
    assert_eq!(replaced.succeeds().stdout, "1 GiB\n");
}

#[test]
fn a_static_program_draws_a_warning_even_as_a_scripts_interpreter() {
    let machine = Machine::new();
    let fixed = machine.folder().join("static");
    machine.bare("cp").arg(program_with("does_nothing.c", &["-static"])).arg(&fixed).succeeds();
    let script = machine.write("script", format!("#! {}\n", fixed.display()));
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    for program in [&fixed, &script] {
        let warning = machine.preloaded(&[], program).succeeds().stderr;
        assert!(warning.contains("statically linked"), "{warning}");
    }
    assert_eq!(machine.preloaded(&[], "true").succeeds().stderr, "");
}

#[test]
fn the_simulator_wins_over_a_driver_on_the_rpath() {
    let machine = Machine::new();
    let rival = program_with("does_nothing.c", &["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]);
    machine.write("rival/libcuda.so.1", fs::read(rival).unwrap());
    let program = program_with("prints_its_driver.c", &["-Wl,--disable-new-dtags,-rpath,rival"]);
    assert!(machine.bare(&program).succeeds().stdout.starts_with("rival/"));

    let simulated = machine.preloaded(&["--simulate"], &program).env_remove("LD_LIBRARY_PATH");
    let driver = format!("{}/libcuda.so.1\n", simulator().display());
    assert_eq!(simulated.succeeds().stdout, driver.repeat(2));
}
