"""Unmodified programs give the same results under vramkeeper, and show in its figures."""

import re
import sys
from collections.abc import Callable

import pytest
from compiler import GPU_PROGRAMS, PROGRAMS, Compiler
from job import Job
from launcher import GIB, MIB, Command, Launcher, Variables, assert_same
from watcher import held_by

QUOTA = 8 * GIB
#: What each program holds when it prints "holding".
HELD = 256 * MIB
ALLOCATORS = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]


def python(name: str, *arguments: str) -> Command:
    return [sys.executable, GPU_PROGRAMS / name, *arguments]


def run_both_and_observe(
    launcher: Launcher, command: Command, env: Variables = None, bare_env: Variables = None
) -> tuple[Job, int, int]:
    """Returns the preloaded job, what it was charged, and what the host saw it hold."""
    bare = launcher.bare(command, env={**(env or {}), **(bare_env or {})})
    bare.send()
    job = launcher.preloaded(command, "--quota", "8GiB", env=env)
    job.expect("holding")

    # Idle memory may go back to the driver at any moment, so read until the host's figure rests.
    while True:
        on_host = held_by(job)
        rows = launcher.ps()
        if held_by(job) == on_host:
            break
    metrics = launcher.metrics()
    assert_same(bare.finish(), job.finish(), "bare", "preloaded")

    assert [(row["pid"], row["quota_bytes"]) for row in rows] == [(job.pid, QUOTA)]
    assert HELD <= rows[0]["allocated_bytes"] <= rows[0]["charged_bytes"] <= QUOTA
    for name in ("vramkeeper_allocated_bytes{", "vramkeeper_charged_bytes{"):
        series = {key: value for key, value in metrics.items() if key.startswith(name)}
        assert sum(series.values()) >= HELD, series
    assert "vramkeeper:" not in job.stderr
    return job, rows[0]["charged_bytes"], on_host


@pytest.mark.parametrize(
    "flag", ["--cudart=static", "--cudart=shared", "--default-stream=per-thread"]
)
def test_thrust_agrees_and_is_seen(launcher: Launcher, compiler: Compiler, flag: str) -> None:
    run_both_and_observe(launcher, [compiler.build(GPU_PROGRAMS / "thrust_sort.cu", flag)])


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_pytorch_training_agrees_and_is_charged_within_one_percent(
    launcher: Launcher, figure: Callable[[str], None], allocator: str
) -> None:
    env = {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    _, charged, on_host = run_both_and_observe(launcher, python("torch_training.py"), env)
    figure(f"PyTorch {allocator}: charged {charged / MIB:.1f} MiB, host {on_host / MIB:.1f} MiB")
    assert charged == pytest.approx(on_host, rel=0.01)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_pytorch_raises_its_own_error_at_the_quota_and_carries_on(
    launcher: Launcher, allocator: str
) -> None:
    env = {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    job = launcher.preloaded(python("torch_out_of_memory.py"), "--quota", "2GiB", env=env)
    assert int(job.expect("total")) == 2 * GIB
    assert job.expect("outcome") == "OutOfMemoryError"
    assert GIB < int(job.expect("taken")) < 2 * GIB
    assert int(job.expect("sum")) == 256 << 20
    job.finish()
    assert job.stderr.count("vramkeeper:") == 1


@pytest.mark.parametrize("feature", ["graph", "sharing", "loader", "nccl"])
def test_pytorch_feature_agrees(launcher: Launcher, feature: str) -> None:
    env = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
    launcher.agree(python("torch_features.py", feature), "--quota", "8GiB", env=env)


def test_jax_agrees_and_sizes_itself_to_the_quota(
    launcher: Launcher, figure: Callable[[str], None]
) -> None:
    job, _, on_host = run_both_and_observe(
        launcher,
        python("jax_gradient.py"),
        # Autotuning picks kernels by timing them, and they round differently.
        env={"XLA_FLAGS": "--xla_gpu_autotune_level=0", "JAX_PLATFORMS": "cuda"},
        bare_env={"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.03"},
    )
    limit = int(re.findall(r"^limit (\d+)$", job.stderr, re.MULTILINE)[0])
    figure(f"JAX under 8 GiB: reserves {limit / MIB:.0f} MiB, host {on_host / MIB:.0f} MiB")
    assert limit == pytest.approx(0.75 * QUOTA, rel=0.01)
    assert limit <= on_host <= QUOTA


def test_cupy_agrees_and_is_seen(launcher: Launcher) -> None:
    run_both_and_observe(launcher, python("cupy_arrays.py"))


def test_numba_sees_the_same_arrays(launcher: Launcher) -> None:
    launcher.agree(python("numba_arrays.py"), "--quota", "8GiB")


def test_cuda_bindings_sees_the_same_pointers(launcher: Launcher) -> None:
    launcher.agree([sys.executable, PROGRAMS / "bindings_pointers.py"], "--quota", "8GiB")
