"""The parts of the benchmark: which sides run which workloads, and how often."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from models import jax, language_model, llama_cpp, multiprocessing
from sharing import parking, sharing, waiters
from sides import Bench, Failed, on_one_core


def allocation(bench: Bench) -> None:
    with bench.start("allocation", "bare", "ours", "quota", "group", "rmm", "leaks") as programs:
        plain = [program for program in programs if program.side != "leaks"]
        with on_one_core(programs):
            bench.alternate(programs, "warm_256b warm_32mib warm_1gib", rounds=25)
            bench.alternate([programs[1], programs[-1]], "warm_deep", rounds=15)
            bench.alternate(plain, "random_one_thread", rounds=21, warm_up=1)
            bench.alternate(programs[:4], "warm_pinned", rounds=5)
            with bench.start("allocation", "own_pool") as own, on_one_core(own):
                bench.alternate(programs[:2] + own, "async_pair async_synchronised", rounds=25)
        bench.alternate(plain, "random_eight_threads", rounds=7, warm_up=1)


def blocks(bench: Bench) -> None:
    for _ in range(3):
        with bench.start("allocation", "ours") as programs, on_one_core(programs):
            bench.alternate(programs, "million_blocks", rounds=1)


def churn(bench: Bench) -> None:
    with bench.start("allocation", "quota") as programs, on_one_core(programs):
        bench.alternate(programs, "churn_late", rounds=1)


def calls(bench: Bench) -> None:
    with bench.start("calls", "ours@1", "quota@1") as programs:
        bench.alternate(programs, "calls", rounds=5)


def capacity(bench: Bench) -> None:
    with bench.start("allocation", "quota_4gib") as programs:
        bench.alternate(programs, "capacity", rounds=1)
    # Another process takes the rest of the card, so both sides pay for their context out of 4 GiB.
    with bench.start("allocation", "bare") as (neighbour,):
        neighbour.run("leave_4gib")
        with bench.start("allocation", "bare") as programs:
            bench.alternate(programs, "capacity", rounds=1)


def start(bench: Bench) -> None:
    # An idle context keeps the card initialised between the runs, as a persistence daemon would.
    with bench.start("allocation", "bare"):
        for turn in range(15):
            for side in ("bare", "ours")[:: -1 if turn % 2 else 1]:
                with bench.start("allocation", side) as (program,):
                    bench.record(
                        side,
                        {"start_up": (time.perf_counter() - program.started) * 1e6},
                    )
                    bench.alternate([program], "first_forty", rounds=1)
                    if turn < 3:
                        bench.alternate([program], "first_pinned", rounds=1)


def no_gpu(bench: Bench) -> None:
    library = subprocess.check_output([bench.vramkeeper, "library"], text=True).strip()
    true = shutil.which("true") or "/bin/true"
    preloaded = bench.environment | {"LD_PRELOAD": library}
    for _ in range(300):
        for side, environment in (("bare", bench.environment), ("ours", preloaded)):
            started = time.perf_counter()
            os.waitpid(os.posix_spawn(true, [true], environment), 0)
            bench.record(side, {"no_gpu": (time.perf_counter() - started) * 1e6})


@contextmanager
def every_core_busy() -> Iterator[None]:
    spin = ["sh", "-c", "while :; do :; done"]
    spinners = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def copies(bench: Bench) -> None:
    for _ in range(4):
        with bench.start("copies", "bare", "ours") as programs:
            bench.alternate(programs, "first_upload", rounds=1)
    with bench.start("copies", "bare", "ours") as programs:
        bench.alternate(programs, "upload_1gib download_1gib", rounds=5, warm_up=1)
        bench.alternate(programs, "upload_16mib download_16mib upload_4mib download_4mib", rounds=9)
        bench.alternate(programs, "upload_rows upload_four_threads download_untouched", rounds=3)
        bench.alternate(programs, "pinned_upload pinned_download", rounds=3)
        with on_one_core(programs):
            bench.alternate(programs, "upload_4kib download_4kib", rounds=31)
            bench.alternate(programs, "upload_1mib download_1mib", rounds=31)
        with every_core_busy():
            for program in programs * 3:
                for workload in ("upload_1gib", "upload_16mib"):
                    took = program.run(workload)[workload]
                    bench.record(program.side, {f"{workload}_busy": took})


def cores(bench: Bench) -> None:
    for count in (2, 4):
        with bench.start("copies", f"bare@{count}", f"ours@{count}") as programs:
            bench.alternate(programs, "upload_1gib download_1gib", rounds=3)


def kernels(bench: Bench) -> None:
    with bench.start("kernels", "bare", "ours") as programs:
        bench.alternate(programs, "thrust_sort thrust_pipeline", rounds=7, warm_up=1)
    # A launch's cost differs between cores and between processes by more than the 2% in question.
    with bench.start("kernels", *["bare@1", "ours@1"] * 4) as programs:
        bench.alternate(programs, "launch", rounds=25, warm_up=1)


def first_step(bench: Bench) -> None:
    with bench.start("pytorch_model.py", "bare", *["bare", "ours", "quota"] * 3) as programs:
        # One that is not compared reads the kernels from disk for the others.
        programs[0].run("first_step")
        bench.alternate(programs[1:], "first_step", rounds=1)


def pytorch(bench: Bench) -> None:
    with bench.start("pytorch_model.py", "bare", "ours", "quota", "leaks", "tensors") as programs:
        bench.alternate(programs, "training_step", rounds=9, warm_up=1)
        pair = [programs[0], programs[-1]]
        with on_one_core(pair):
            bench.alternate(pair, "tiny_step", rounds=9, warm_up=1)
        if len({program.run("tiny_checksum")["tiny_checksum"] for program in pair}) > 1:
            raise Failed("the same training steps give other weights with --tensors")
        bench.alternate(programs[:2], "load_weights", rounds=5)


def numba(bench: Bench) -> None:
    with bench.start("numba_array.py", "bare", "ours") as programs:
        bench.alternate(programs, "numba_round_trip", rounds=5, warm_up=1)


def leaks_memory(bench: Bench) -> None:
    state = Path(bench.environment["VRAMKEEPER_STATE_DIR"])
    with bench.start("allocation", "leaks") as (program,):
        for millions in range(1, 11):
            resident = program.run("resident")["resident"]
            stored = sum(path.lstat().st_blocks * 512 for path in state.rglob("*"))
            if millions in (1, 10):
                values = {
                    f"resident_{millions}m": resident,
                    f"stored_{millions}m": stored,
                }
                bench.record("leaks", values)


@dataclass(frozen=True)
class Part:
    run: Callable[[Bench], None]
    builds: tuple[str, ...] = ()


PARTS = {
    "allocation": Part(allocation, ("allocation", "allocation_rmm")),
    "blocks": Part(blocks, ("allocation",)),
    "churn": Part(churn, ("allocation",)),
    "calls": Part(calls, ("calls",)),
    "capacity": Part(capacity, ("allocation",)),
    "start": Part(start, ("allocation",)),
    "no-gpu": Part(no_gpu),
    "copies": Part(copies, ("copies",)),
    "cores": Part(cores, ("copies",)),
    "kernels": Part(kernels, ("kernels",)),
    "pytorch": Part(pytorch),
    "first-step": Part(first_step),
    "numba": Part(numba),
    "multiprocessing": Part(multiprocessing),
    "jax": Part(jax),
    "language-model": Part(language_model),
    "llama-cpp": Part(llama_cpp, ("allocation",)),
    "parking": Part(parking, ("parking",)),
    "sharing": Part(sharing),
    "waiters": Part(waiters),
    "leaks-memory": Part(leaks_memory, ("allocation",)),
}
