"""Builds test programs with nvcc."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
#: Programs that need a real GPU.
GPU_PROGRAMS = REPOSITORY / "tests/gpu/programs"
#: Programs that also run on the simulated driver.
PROGRAMS = REPOSITORY / "tests/programs"


class Compiler:
    """Keeps built programs in one folder that parallel workers share."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder

    def build(self, source: Path, *flags: str) -> Path:
        """Compiles and links a .c, .cpp or .cu file. `flags` go to nvcc and may name more files."""
        variant = hashlib.sha256(repr((source, flags)).encode()).hexdigest()[:8]
        folder = self._folder / variant
        folder.mkdir(exist_ok=True)
        program = folder / source.stem
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                _compile(source, flags, program)
        return program


def _compile(source: Path, flags: tuple[str, ...], program: Path) -> None:
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if nvcc is None:
        pytest.fail("nvcc is missing: put the CUDA toolkit's bin folder on PATH")
    toolkit = Path(nvcc).resolve().parents[1]
    command = [nvcc, "-O1", "-g", "-o", str(program), str(source), *flags]
    if source.suffix == ".cu":
        command += [f"-arch={os.environ.get('VRAMKEEPER_TEST_ARCH', 'native')}"]
    for libraries in toolkit.glob("targets/*/lib"):
        command += [f"-L{libraries}/stubs", "-Xlinker", f"-rpath={libraries}"]
    command += ["-lcuda", "-ldl", "-lpthread"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False)
    if result.returncode != 0:
        pytest.fail(f"{shlex.join(command)}\n{result.stdout}{result.stderr}", pytrace=False)
