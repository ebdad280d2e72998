"""The parts of the benchmark in which memory moves between jobs."""

import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sides import Bench, Failed, Program


def resident(program: Program) -> int:
    status = Path(f"/proc/{program.process.pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) << 10


def park(bench: Bench, program: Program, size: str) -> None:
    """Records the time of the whole command, and the host RAM that the copy takes."""
    # The copy of the last round is freed in the background.
    time.sleep(0.3)
    before, started = resident(program), time.perf_counter()
    command = [str(bench.vramkeeper), "park", "--pid", str(program.process.pid)]
    if subprocess.run(
        command, env=bench.environment, stdout=subprocess.DEVNULL, check=False
    ).returncode:
        raise Failed("the program could not be parked")
    took = (time.perf_counter() - started) * 1e6
    bench.record("ours", {f"park_{size}": took, f"ram_{size}": resident(program) - before})


def parking(bench: Bench) -> None:
    with bench.start("parking", "bare", "ours") as (bare, ours):
        bench.alternate([bare, ours], "hold_8gib", rounds=1)
        for size, rounds in (("8gib", 5), ("40gib", 1)):
            held = ours.run(f"hold_{size}")[f"hold_{size}"]
            for _ in range(rounds):
                bench.alternate(
                    [bare], "pinned_down_8gib pinned_up_8gib pinned_both_8gib", rounds=1
                )
                park(bench, ours, size)
                bench.record("ours", {f"wake_{size}": ours.run("wake")["wake"]})
            for measure in ("park", "wake"):
                times = bench.samples[f"{measure}_{size}"]["ours"]
                bench.samples[f"{measure}_{size}_per_gib"] = {
                    "ours": [it * 2**30 / held for it in times]
                }
    with bench.start("parking", "ours") as (ours,):
        bench.alternate([ours], "hold_untouched", rounds=1)
        park(bench, ours, "untouched")
    with bench.start("parking", "yielding", "yielding") as pair:
        bench.alternate(pair, "hold_8gib", rounds=1)
        for turn, program in enumerate(pair * 6):
            # The other is seen to be idle by now, and has had time to lock its copy.
            time.sleep(0.6)
            measure = "first_swaps" if turn < 4 else "swap_8gib"
            bench.record("ours", {measure: program.run("wake")["wake"]})


def same_results(bare: Program, *others: Program) -> None:
    if any(other.run("last_loss") != bare.run("last_loss") for other in others):
        raise Failed("a job that shared the card ended with another loss than bare")


def sharing(bench: Bench) -> None:
    sides = ("bare", "turns", "turns", "borrower", "guaranteed", "spill")
    with bench.start("pytorch_sharing.py", *sides) as programs, ThreadPoolExecutor() as pool:
        bare, first, second, borrower, guaranteed, spill = programs
        bench.record("bare", {"two_jobs": 2 * bare.run("train_6gib")["train_6gib"]})
        both = pool.map(lambda job: job.run("train_6gib")["train_6gib"], (first, second))
        bench.record("turns", {"two_jobs": max(both)})
        same_results(bare, first, second)

        bare.run("train_10gib")
        for _ in range(2):
            borrowing = pool.submit(borrower.run, "train_10gib")
            time.sleep(1)
            bench.alternate([guaranteed], "claim_8gib", rounds=1)
            borrowing.result()
        same_results(bare, borrower)

        bench.alternate([bare, spill], "train_5gib", rounds=1)
        same_results(bare, spill)


def cores_used(programs: Sequence[Program]) -> float:
    """The microseconds of CPU time that they use in a second, soon after their start."""

    def used() -> int:
        threads = (Path(f"/proc/{program.process.pid}/task") for program in programs)
        files = (file for folder in threads for file in folder.glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files)

    time.sleep(6)
    before, started = used(), time.monotonic()
    time.sleep(6)
    return (used() - before) / 1e3 / (time.monotonic() - started)


def waiters(bench: Bench) -> None:
    """It runs on the simulated driver, since a real card cannot hold so many contexts."""
    bench.environment["VRAMKEEPER_SIM_CARDS"] = f"{bench.environment['VRAMKEEPER_STATE_DIR']}/cards"
    with bench.start("member.py", *["member"] * 33) as (holder, *others):
        holder.run("3000")
        for waiter in others:
            print(2000, file=waiter.process.stdin, flush=True)
        bench.record("member", {"waiters_cpu": cores_used(others)})
        for waiter in others:
            waiter.process.kill()
    with bench.start("member.py", *["member"] * 200) as members:
        for member in members:
            member.run("2")
        bench.record("member", {"members_cpu": cores_used(members)})
