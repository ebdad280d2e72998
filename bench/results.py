"""The results file: every sample of a run, and the machine that gave them."""

import json
import os
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from sides import Samples

VERSION = 1


@dataclass
class Results:
    hardware: str
    samples: Samples

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}) + "\n")

    @staticmethod
    def load(path: Path) -> "Results":
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] != VERSION:
                raise ValueError(f"its version is {stored['version']}, not {VERSION}")
            return Results(stored["hardware"], stored["samples"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"cannot read {path}: {error}; bench/run.py writes one") from None


def hardware() -> str:
    query = [
        "nvidia-smi",
        "--id=0",
        "--query-gpu=name,driver_version",
        "--format=csv,noheader",
    ]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True).stdout
        gpu = answer.strip().replace(", ", ", driver ")
    except (OSError, subprocess.CalledProcessError):
        gpu = "no GPU found"
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = next(
        (name.strip() for key, _, name in fields if "model name" in key),
        os.uname().machine,
    )
    return f"{gpu}; {len(os.sched_getaffinity(0))} cores of {cpu}"
