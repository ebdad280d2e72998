"""Everything that a program can observe of the memory calls is the same under the preload."""

from pathlib import Path

import pytest
from compiler import PROGRAMS, Compiler
from launcher import Launcher, assert_same

FOLDER = PROGRAMS / "transcript"


@pytest.fixture
def transcript(compiler: Compiler) -> Path:
    first, *others = sorted(FOLDER.glob("*.c"))
    return compiler.build(first, *map(str, others))


def test_the_bare_driver_gives_the_golden_transcript(launcher: Launcher, transcript: Path) -> None:
    actual = launcher.bare([transcript]).finish()
    assert_same((FOLDER / "golden.txt").read_text(), actual, "golden.txt", "bare")


def test_the_preload_leaves_the_transcript_unchanged(launcher: Launcher, transcript: Path) -> None:
    launcher.agree([transcript], "--quota", "8GiB")
