"""Compiles the benchmark's programs with nvcc, and keeps them until their sources change."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
RMM = "librmm-cu13==26.10.0"
SOURCES = {
    "allocation": "allocation.cpp",
    "allocation_rmm": "allocation.cpp",
    "calls": "calls.cpp",
    "copies": "copies.cpp",
    "kernels": "kernels.cu",
    "parking": "parking.cpp",
}


def build(names: Iterable[str], folder: Path, arch: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        for job in [pool.submit(build_one, name, folder, arch) for name in names]:
            job.result()


def build_one(name: str, folder: Path, arch: str) -> None:
    source = PROGRAMS / SOURCES[name]
    text = b"".join(map(Path.read_bytes, [source, *sorted(PROGRAMS.glob("*.h"))])) + RMM.encode()
    digest = hashlib.sha256(text).hexdigest()
    program, stamp = folder / name, folder / f"{name}.sha256"
    if program.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    if shutil.which("nvcc") is None:
        raise SystemExit("nvcc is not on PATH; install the CUDA 13 toolkit or add its bin folder")
    print(f"building {name}", file=sys.stderr)
    flags = [f"-arch={arch}"] if source.suffix == ".cu" else []
    if name.endswith("_rmm"):
        flags += rmm_flags(folder)
    command = [
        "nvcc",
        "-O2",
        "-std=c++20",
        "-Xlinker=-s",
        str(source),
        "-o",
        str(program),
        *flags,
    ]
    if subprocess.run(command, check=False).returncode != 0:
        raise SystemExit(f"nvcc could not build {source}; the benchmark needs CUDA 13")
    stamp.write_text(digest)


def rmm_flags(folder: Path) -> list[str]:
    """Installs RMM under `folder`, and puts its two libraries beside the programs."""
    site = folder / "rmm"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--target",
        str(site),
        RMM,
    ]
    if not (site / "librmm").is_dir() and subprocess.run(install, check=False).returncode != 0:
        raise SystemExit(f"pip could not install {RMM}; pass --without-rmm to leave the peer out")
    flags = ["-DWITH_RMM", f"-I{site}/librmm/include/rapids", f"-L{folder}"]
    for package, library in (("librmm", "rmm"), ("rapids_logger", "rapids_logger")):
        shutil.copy(site / package / "lib64" / f"lib{library}.so", folder)
        flags += [f"-I{site / package}/include", f"-l{library}"]
    return flags
