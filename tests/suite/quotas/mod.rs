//! Limits, as real processes meet them. Sizes are in MiB, and each process's context takes 64.

mod groups;
mod set;
mod settings;
mod state_folder;
mod users;

use std::path::PathBuf;

use vramkeeper_tests::{Machine, Running, eventually, program};

fn machine() -> Machine {
    Machine::new().env("VRAMKEEPER_SIM_CONTEXT", "64MiB")
}

fn tenant() -> PathBuf {
    program("quota/tenant.c")
}

/// A tenant under `vramkeeper run OPTIONS`.
fn start(machine: &Machine, options: &str) -> Running {
    machine.preloaded(&options.split_whitespace().collect::<Vec<_>>(), tenant()).start()
}

/// Plays a dialogue of the form `take 512: ok; info: 512 of 1024`.
#[track_caller]
fn play(tenant: &mut Running, dialogue: &str) {
    for (line, answer) in dialogue.split("; ").map(|step| step.split_once(": ").unwrap()) {
        assert_eq!(tenant.ask(line), answer, "after `{line}` in `{dialogue}`");
    }
}

pub fn stop(tenant: &Running) {
    tenant.signal(libc::SIGSTOP);
    let stat = format!("/proc/{}/stat", tenant.pid());
    eventually("it stops", || {
        std::fs::read_to_string(&stat).unwrap().contains(") T ").then_some(())
    });
}
