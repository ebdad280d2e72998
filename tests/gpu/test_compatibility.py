"""The hazard programs, which CI runs on the simulator, on a real GPU."""

import time

import pytest
from compiler import PROGRAMS, Compiler
from job import Job
from launcher import MIB, Launcher

HAZARDS = PROGRAMS / "hazards"


@pytest.mark.parametrize(
    "source",
    [
        "hazards/destructors.cpp",
        "hazards/early_reuse.c",
        "hazards/exec.c",
        "hazards/fork.c",
        "hazards/handle_cache.c",
        "hazards/long_capture.c",
        "hazards/poisoned.c",
        "hazards/reset.c",
        "simulator/streams.c",
    ],
)
def test_a_programs_own_checks_hold_bare_and_preloaded(
    compiler: Compiler, launcher: Launcher, source: str
) -> None:
    program = compiler.build(PROGRAMS / source, f"-I{PROGRAMS}")
    bare, preloaded = launcher.bare([program]), launcher.preloaded([program], "--quota", "2GiB")
    assert bare.finish() == preloaded.finish()


@pytest.mark.parametrize(("fill", "byte"), [("zero", "0"), ("poison", "255")])
def test_fill_sets_every_new_block(
    compiler: Compiler, launcher: Launcher, fill: str, byte: str
) -> None:
    launcher.preloaded([compiler.build(HAZARDS / "fill.c"), byte], "--fill", fill).finish()


def ask(job: Job, command: str) -> str:
    job.send(command)
    return job.expect("")


def test_either_side_of_a_shared_block_may_die(compiler: Compiler, launcher: Launcher) -> None:
    sharer = compiler.build(HAZARDS / "sharer.c")
    owner, first, second = (launcher.preloaded([sharer], "--quota", "2GiB") for _ in range(3))
    empty = int(ask(owner, "room"))
    export = f"export {64 * MIB} 7"

    assert ask(first, f"open {ask(owner, export)}") == "0"
    assert (ask(owner, "free"), ask(owner, "churn"), ask(first, "read")) == ("0", "0", "7")
    assert int(ask(owner, "room")) <= empty - 64
    first.kill()
    while int(ask(owner, "room")) < empty - 32:
        time.sleep(0.1)

    assert ask(second, f"open {ask(owner, export)}") == "0"
    owner.kill()
    assert (ask(second, "read"), ask(second, "close")) == ("7", "0")
    second.finish()


def test_blocks_that_lie_across_many_handles_are_shared_whole(
    compiler: Compiler, launcher: Launcher
) -> None:
    sharer = compiler.build(HAZARDS / "sharer.c")
    owner, other = (launcher.preloaded([sharer], "--quota", "2GiB") for _ in range(2))
    ask(owner, "scatter")
    for _ in range(3):
        assert ask(other, f"open {ask(owner, f'export {42 * MIB} 7')}") == "0"
        assert (ask(other, "read"), ask(other, "write 8")) == ("7", "8")
        assert (ask(owner, "churn"), ask(owner, "read")) == ("0", "8")


def test_a_process_without_the_preload_shares_with_one_that_has_it(
    compiler: Compiler, launcher: Launcher
) -> None:
    sharer = compiler.build(HAZARDS / "sharer.c")
    bare, pooled = launcher.bare([sharer]), launcher.preloaded([sharer])
    unpooled = launcher.preloaded([sharer], "--pool", "off")
    assert ask(pooled, f"open {ask(bare, 'export 1000 1')}") == "0"
    assert ask(pooled, "read") == "1"
    assert ask(bare, f"open {ask(pooled, 'export 1000 2')}") != "0"
    assert ask(bare, f"open {ask(unpooled, 'export 1000 3')}") == "0"
    assert ask(bare, "read") == "3"
