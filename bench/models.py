"""The parts of the benchmark that users would time with a watch: whole models, and frameworks."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sides import Bench, Failed, on_one_core

REPOSITORY = Path(__file__).resolve().parent.parent
RAM = "/dev/shm"
SIDES = ("bare", "ours", "quota")


def folder_in_ram() -> str:
    """Keeps the disk out of the figures, where the machine has room for that."""
    has_room = os.path.isdir(RAM) and shutil.disk_usage(RAM).free > 16 << 30
    return RAM if has_room else tempfile.gettempdir()


def language_model(bench: Bench) -> None:
    bench.environment["MODEL_FOLDER"] = folder_in_ram()
    with bench.start("language_model.py", *SIDES) as programs:
        bench.alternate(programs, "save_model", rounds=1)
        bench.alternate(programs, "load_model", rounds=3)
        with on_one_core(programs):
            bench.alternate(programs, "token", rounds=25, warm_up=1)
        if len({program.run("checksum")["checksum"] for program in programs}) > 1:
            raise Failed("the model generates other tokens than on the bare driver")


def llama_cpp(bench: Bench) -> None:
    """From the start of the process until it can generate, with the file in the page cache."""
    prepared = Path(os.environ.get("VRAMKEEPER_TEST_PREPARED", REPOSITORY / "target/gpu"))
    generate = prepared / "llama/generate"
    if not generate.exists():
        raise Failed(f"{generate} is missing; `tests/gpu/prepare llama` makes it")
    with (
        tempfile.NamedTemporaryFile(dir=folder_in_ram()) as model,
        bench.start("allocation", "bare"),
    ):
        subprocess.run([sys.executable, REPOSITORY / "tests/gpu/llama.py", model.name], check=True)
        for turn in range(-1, 3):
            for side in SIDES[: 1 if turn < 0 else None][:: -1 if turn % 2 else 1]:
                command = bench.on_side(side, [str(generate), model.name])
                took = time_to_ready(command, bench.environment)
                if turn >= 0:
                    bench.record(side, {"llama_load": took})


def time_to_ready(command: list[str], environment: dict[str, str]) -> float:
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, env=environment
    ) as process:
        if not (process.stdout and process.stdout.readline().startswith(b"ready")):
            raise Failed("llama.cpp did not load its model")
        return (time.perf_counter() - started) * 1e6


def multiprocessing(bench: Bench) -> None:
    with bench.start("pytorch_ipc.py", "bare", "ours") as programs:
        bench.alternate(programs, "ipc_round_trip ipc_new_block", rounds=9, warm_up=1)


def jax(bench: Bench) -> None:
    with bench.start("jax_products.py", "bare", "ours") as programs:
        bench.alternate(programs, "jax_products", rounds=15, warm_up=1)
