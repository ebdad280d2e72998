"""What jobs cost the card as the host sees it: NVML, read in the unpreloaded test process."""

import functools
import threading
import time
from types import TracebackType
from typing import Any, Self

import pynvml
from job import Job

# A query holds a lock of the driver, and many tests watch at once. So the longer a query takes, the
# longer the pause after it, within these bounds.
_SHORTEST_PAUSE = 0.004
_LONGEST_PAUSE = 0.04


@functools.cache
def _cards() -> list[Any]:
    pynvml.nvmlInit()
    return [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]


def _processes() -> dict[int, int]:
    used: dict[int, int] = {}
    for card in _cards():
        for process in pynvml.nvmlDeviceGetComputeRunningProcesses(card):
            used[process.pid] = used.get(process.pid, 0) + (process.usedGpuMemory or 0)
    return used


def _share(processes: dict[int, int], jobs: tuple[Job, ...]) -> int:
    return sum(used for pid, used in processes.items() if any(job.includes(pid) for job in jobs))


def held_by(*jobs: Job) -> int:
    """The bytes that these jobs hold now. They must have a context."""
    processes = _processes()
    held = _share(processes, jobs)
    assert held > 0, (
        f"NVML lists {processes}, none of them in jobs {[job.pid for job in jobs]}; "
        "in a container, run the tests in the host's pid namespace"
    )
    return held


def least_free() -> int:
    """The free bytes of the fullest card."""
    return min(int(pynvml.nvmlDeviceGetMemoryInfo(card).free) for card in _cards())


class Watcher:
    """Samples what some jobs hold together, for as long as its `with` block runs."""

    def __init__(self, *jobs: Job) -> None:
        self.peak = held_by(*jobs)
        self._jobs = jobs
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._done.set()
        self._thread.join()
        if self._error and not error:
            raise self._error

    def _sample(self) -> None:
        try:
            pause = _SHORTEST_PAUSE
            while not self._done.wait(pause):
                start = time.monotonic()
                self.peak = max(self.peak, _share(_processes(), self._jobs))
                pause = min(_SHORTEST_PAUSE + 4 * (time.monotonic() - start), _LONGEST_PAUSE)
        except pynvml.NVMLError as error:
            self._error = error
