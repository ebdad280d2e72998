"""Staged copies keep the real driver's rules. CI runs the same program on the simulator."""

import pytest
from compiler import PROGRAMS, Compiler
from job import Job
from launcher import Launcher

# The tests of a run share the machine's cores, however many there are.
THREADS = {"VRAMKEEPER_STAGING_THREADS": "4"}


def play(job: Job, scenarios: str) -> int:
    """Runs scenarios, and returns the bytes that staging could have moved."""
    for name in scenarios.split():
        job.send(name)
        answer = job.expect("")
    return int(answer.rpartition("ok ")[2])


def staged(launcher: Launcher) -> float:
    series = launcher.metrics().items()
    return sum(value for name, value in series if name.startswith("vramkeeper_staged_bytes_total"))


@pytest.mark.parametrize(
    "scenarios",
    [
        "shapes large errors others",
        "order independence",
        "capture-elsewhere protected-pages forks",
        "other-context reset one",
    ],
)
def test_copies_are_staged_and_behave_as_on_the_bare_driver(
    launcher: Launcher, compiler: Compiler, scenarios: str
) -> None:
    program = compiler.build(PROGRAMS / "staging/staging.cpp")
    bare, ours = launcher.bare([program]), launcher.preloaded([program], env=THREADS)
    assert play(bare, scenarios) == play(ours, scenarios) == staged(launcher)
    assert ours.finish() == bare.finish()


def test_long_uploads_arrive_whole_with_either_kind_of_store(
    launcher: Launcher, compiler: Compiler
) -> None:
    program = compiler.build(PROGRAMS / "staging/staging.cpp")
    job = launcher.preloaded([program], env={"VRAMKEEPER_STAGING_THREADS": "12"})
    assert play(job, "long-uploads long-uploads") == staged(launcher)
    job.finish()


def test_many_threads_copy_at_once(launcher: Launcher, compiler: Compiler) -> None:
    job = launcher.preloaded([compiler.build(PROGRAMS / "staging/staging.cpp")], env=THREADS)
    stageable = play(job, "threads threads")
    assert 0 < staged(launcher) <= stageable
    job.finish()


def test_the_ring_gives_way_under_a_pinned_quota(launcher: Launcher, compiler: Compiler) -> None:
    program = compiler.build(PROGRAMS / "staging/staging.cpp")
    job = launcher.preloaded([program], "--pinned-quota", "64MiB", env=THREADS)
    assert play(job, "one pin-64mib") == staged(launcher)
    job.finish()
