//! Real client libraries on the simulator. Each fills a card of 1 GiB, or a quota of 256 MiB.

use std::path::{Path, PathBuf};

use vramkeeper_tests::{Machine, python, repository};

#[track_caller]
fn fills_card_and_quota(client: &Path, args: &[PathBuf], blocks: [u32; 2]) {
    let machine = Machine::new().env("VRAMKEEPER_SIM_MEMORY", "1GiB");
    let bare = machine.bare(client).args(args).succeeds();
    let limited = machine.preloaded(&["--quota", "256MiB"], client).args(args).succeeds();
    for (finished, size, blocks) in [(bare, 1024, blocks[0]), (limited, 256, blocks[1])] {
        assert_eq!(
            finished.stdout,
            format!("{size} MiB, {blocks} blocks, CUDA_ERROR_OUT_OF_MEMORY\n")
        );
    }
}

#[test]
fn cuda_bindings_works_bare_and_under_a_quota() {
    let script = repository().join("tests/programs/clients/bindings.py");
    // The context takes part of one block's room.
    fills_card_and_quota(&python(), &[script], [63, 15]);
}

#[test]
fn cudarc_works_bare_and_under_a_quota() {
    // It allocates from a stream-ordered pool, which reserves two blocks at a time.
    fills_card_and_quota(env!("CARGO_BIN_EXE_cudarc-client").as_ref(), &[], [62, 14]);
}
