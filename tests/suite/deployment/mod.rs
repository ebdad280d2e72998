//! The recipes in `deploy/`. Those that need root are in `.ci/install-checks`.

mod chart;
mod cluster;
mod recipes;

use serde_json::Value;
use vramkeeper_tests::{Launch, Machine, Running, binary};

/// The built-in client, which takes 256 MiB blocks until it is refused and then holds them.
pub fn filler(machine: &Machine) -> Launch {
    machine.bare(binary()).args(["client", "fill"])
}

fn answer(client: &mut Running) -> Value {
    serde_json::from_str(&client.read_line()).unwrap()
}

/// Checks that two programs, each started by `launch`, share one quota of `bytes`.
pub fn assert_shared_quota(bytes: u64, launch: impl Fn() -> Launch) {
    let mut first = launch().start();
    let filled = answer(&mut first);
    assert_eq!((&filled["Ok"]["total"], &filled["Ok"]["refusal"]), (&bytes.into(), &2.into()));
    let second = answer(&mut launch().start());
    assert!(second["Err"].is_string(), "the first left no room, yet: {second}");
}
