"""`ps` and `/metrics` against the host's `nvidia-smi`."""

import subprocess
from collections.abc import Callable

from compiler import PROGRAMS, Compiler
from job import Job
from launcher import MIB, Launcher


def nvidia_smi(query: str) -> list[list[str]]:
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=30).stdout
    return [line.split(", ") for line in output.splitlines()]


def hold(job: Job, size: int) -> Job:
    job.send(f"alloc {size}")
    assert job.expect("") == "0"
    return job


def total(metrics: dict[str, float], name: str, label: str = "") -> float:
    return sum(
        value
        for series, value in metrics.items()
        if series.startswith(f"vramkeeper_{name}{{") and label in series
    )


def test_figures_agree_with_nvidia_smi_and_a_bare_process_is_unmanaged(
    launcher: Launcher, compiler: Compiler, figure: Callable[[str], None]
) -> None:
    program = [compiler.build(PROGRAMS / "metered.c")]
    managed = hold(launcher.preloaded(program, "--quota", "2GiB"), 512 * MIB)
    escaped = hold(launcher.bare(program), 768 * MIB)

    (row,) = launcher.ps()
    metrics = launcher.metrics()
    table = launcher.bare([launcher.vramkeeper, "ps"]).finish()
    listed = nvidia_smi("--query-compute-apps=pid,used_memory")
    host = {int(pid): int(mib) for pid, mib in listed}
    sizes = {uuid: int(mib) for uuid, mib in nvidia_smi("--query-gpu=uuid,memory.total")}
    assert managed.pid in host, f"nvidia-smi lists {listed}; run in the host's pid namespace"

    charged = total(metrics, "charged_bytes") / MIB
    figure(f"service: charged {charged:.0f} MiB, nvidia-smi {host[managed.pid]} MiB")
    assert (row["pid"], row["allocated_bytes"]) == (managed.pid, 512 * MIB)
    assert total(metrics, "allocated_bytes") == 512 * MIB
    for figure_mib in (charged, row["charged_bytes"] / MIB):
        assert abs(figure_mib - host[managed.pid]) <= host[managed.pid] / 100
    assert abs(total(metrics, "gpu_capacity_bytes", row["gpu"]) / MIB - sizes[row["gpu"]]) < 1

    # Other tests' programs write to other state folders, so they are unmanaged here too.
    lines = {line.split()[0]: line for line in table.splitlines() if line}
    figure(f"service: nvidia-smi {host[escaped.pid]} MiB, ps `{lines[str(escaped.pid)].strip()}`")
    assert "unmanaged" not in lines[str(managed.pid)]
    _, _, _, amount, unit, status, *_ = lines[str(escaped.pid)].split()
    assert status == "unmanaged"
    assert abs(float(amount) * {"MiB": 1, "GiB": 1024}[unit] - host[escaped.pid]) <= 6
    assert total(metrics, "unmanaged_bytes") >= host[escaped.pid] * MIB
    assert total(metrics, "gpu_used_bytes") >= (host[managed.pid] + host[escaped.pid]) * MIB
