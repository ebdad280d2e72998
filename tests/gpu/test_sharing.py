"""Unmodified programs share a limit, and all give the bare results. Times are in the benchmark."""

import time
from collections.abc import Callable

import pytest
from job import Job
from launcher import GIB, Launcher
from test_frameworks import python
from test_parking import JAX
from test_routes import TOLERANCE
from watcher import Watcher


def server(launcher: Launcher, gib: float, *options: str) -> Job:
    """With no options it runs bare."""
    program = python("torch_server.py", str(gib))
    if options:
        return launcher.preloaded(program, *options, timeout=180)
    return launcher.bare(program, timeout=180)


def ask(job: Job, request: str) -> str:
    job.send(request)
    return job.expect("answer")


def test_four_servers_twice_the_size_of_their_limit_answer_in_rotation(launcher: Launcher) -> None:
    options = ("--group", "lab", "--group-quota", "8GiB", "--yield-after", "200ms", "--wait", "1m")
    bare, *servers = server(launcher, 3.5), *(server(launcher, 3.5, *options) for _ in range(4))
    for job in (bare, *servers):
        job.expect("ready")
    with Watcher(*servers) as watcher:
        for request in range(12):
            assert ask(servers[request % 4], str(request)) == ask(bare, str(request))
    # The first requests load kernels, whose code is charged but never refused.
    assert watcher.peak <= 8 * GIB + TOLERANCE


def test_a_job_a_quarter_over_its_quota_spills_and_the_host_never_sees_it_above(
    launcher: Launcher, figure: Callable[[str], None]
) -> None:
    # With their gradients and the context, these weights take a little over 5 GiB.
    bare, job = server(launcher, 2.25), server(launcher, 2.25, "--quota", "4GiB", "--spill", "2GiB")
    job.expect("ready")
    with Watcher(job) as watcher:
        assert ask(job, "train") == ask(bare, "train")
    spilled = launcher.ps()[0]["spilled_bytes"]
    figure(f"spill: {spilled >> 20} MiB in host RAM, host saw at most {watcher.peak >> 20} MiB")
    assert spilled >= GIB and watcher.peak <= 4 * GIB


def test_pytorch_frees_its_cache_before_it_waits_and_only_the_fatal_refusal_is_told(
    launcher: Launcher,
) -> None:
    options = ("--group", "lab", "--group-quota", "6GiB")
    neighbour = server(launcher, 1, *options)
    job = server(launcher, 0, *options, "--wait", "4s")
    neighbour.expect("ready")
    ask(job, "cache 2")
    verb, seconds = ask(job, "take 3").split()
    assert verb == "take" and float(seconds) < 4 and "vramkeeper" not in job.stderr
    verb, seconds = ask(job, "take 2").split()
    assert verb == "refused" and float(seconds) >= 4
    assert job.stderr.count("refused 2 GiB") == 1 and f"process {neighbour.pid} " in job.stderr


@pytest.mark.parametrize(
    "start", [[], ["env", "-u", "XLA_PYTHON_CLIENT_PREALLOCATE"]], ids=["run", "plain"]
)
def test_jax_and_pytorch_work_together_under_a_shared_limit(
    launcher: Launcher, start: list[str]
) -> None:
    options = ("--group", "lab", "--group-quota", "8GiB")
    torch = server(launcher, 0, *options)
    jax = launcher.preloaded([*start, *python("jax_gradient.py")], *options, env=JAX, timeout=180)
    jax.expect("holding")
    assert ask(torch, "take 5").startswith("take")
    jax.finish()


def test_jax_finds_a_size_that_fits_without_waiting(launcher: Launcher) -> None:
    options = ("--group", "lab", "--group-quota", "8GiB")
    assert ask(server(launcher, 0, *options), "take 4").startswith("take")
    env = {**JAX, "XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    jax = launcher.preloaded(python("jax_gradient.py"), *options, "--wait", "1h", env=env)
    jax.expect("holding")
    assert "vramkeeper" not in jax.stderr


def test_two_servers_that_keep_swapping_lock_their_copies_and_answer_as_bare(
    launcher: Launcher,
) -> None:
    options = ("--group", "lab", "--group-quota", "5.5GiB", "--yield-after", "0s", "--wait", "1m")
    bare, *servers = server(launcher, 3.5), *(server(launcher, 3.5, *options) for _ in range(2))
    for job in (bare, *servers):
        job.expect("ready")
    with Watcher(*servers) as watcher:
        for request in range(10):
            assert ask(servers[request % 2], str(request)) == ask(bare, str(request))
            time.sleep(0.5)
    assert watcher.peak <= 5.5 * GIB + TOLERANCE
    assert all(row["kinds"]["pinned"]["charged_bytes"] >= GIB for row in launcher.ps())
