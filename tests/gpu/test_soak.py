"""Two minutes of threads, processes, forks, kills and shared blocks under a tight group quota."""

import time
from collections.abc import Callable

import pytest
from compiler import PROGRAMS, Compiler
from launcher import MIB, Launcher
from watcher import Watcher, held_by

SECONDS = 120
WORKERS = 4
QUOTA = 2560 * MIB
# A context shows its cost only once it exists, and is destroyed again if it does not fit.
LARGEST_CONTEXT = 640 * MIB


@pytest.mark.soak
def test_the_soak_ends_with_no_corrupt_byte_lost_charge_or_growth(
    launcher: Launcher, compiler: Compiler, figure: Callable[[str], None]
) -> None:
    soak = [str(compiler.build(PROGRAMS / "soak/soak.cpp")), str(SECONDS), "64", "1"]
    options = ("--group", "soak", "--group-quota", str(QUOTA), "--pinned-quota", "32MiB")
    job = launcher.preloaded(soak, *options, timeout=SECONDS + 40)
    job.expect("started")
    with Watcher(job) as watcher:
        growth = job.figures("growth")
        work = job.figures("resting")

    # Idle memory goes back within seconds, which leaves the contexts.
    deadline = time.monotonic() + 12
    while True:
        rows = launcher.ps()
        charges = [row["charged_bytes"] for row in rows]
        on_host = held_by(job)
        if abs(sum(charges) - on_host) <= 8 * MIB and max(charges) - min(charges) <= 8 * MIB:
            break
        assert time.monotonic() < deadline, f"the host sees {on_host}, and ps {rows}"
        time.sleep(0.5)
    figure(f"soak: {work}, growth {growth}, peak {watcher.peak // MIB} MiB, charges {charges}")

    assert [row["allocated_bytes"] for row in rows] == [0] * WORKERS
    assert all(work.values()), "some kind of work never happened"
    assert watcher.peak <= QUOTA + LARGEST_CONTEXT
    assert growth["heap"] <= 4 * MIB and growth["resident"] <= 48 * MIB and growth["files"] <= 4
    job.finish()
    assert launcher.ps() == []
