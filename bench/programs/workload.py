"""The protocol of `workload.h`, for the programs that are written in Python."""

import sys
import time
from collections.abc import Callable, Mapping


def time_once(work: Callable[[], object]) -> float:
    """The microseconds that one call takes."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def serve(workloads: Mapping[str, Callable[[], float]]) -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        name = line.strip()
        print(f"{name}={workloads[name]()}", flush=True)
