"""Fixtures of the tests that need a real NVIDIA GPU. See docs/testing.md."""

import os
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import pytest
from compiler import REPOSITORY, Compiler
from launcher import Launcher

FIGURE = "figure"


@pytest.fixture(scope="session")
def vramkeeper() -> Path:
    """The binary under test."""
    path = Path(os.environ.get("VRAMKEEPER_BIN", REPOSITORY / "target/release/vramkeeper"))
    if not path.is_file():
        pytest.fail(f"{path} is missing: run `cargo build --release`, or set VRAMKEEPER_BIN")
    return path.resolve()


@pytest.fixture(scope="session")
def compiler(tmp_path_factory: pytest.TempPathFactory) -> Compiler:
    """Builds each program once for all workers."""
    own = tmp_path_factory.getbasetemp()
    return Compiler((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "built")


@pytest.fixture
def launcher(vramkeeper: Path, tmp_path: Path) -> Iterator[Launcher]:
    """Starts programs with a state folder of this test's own, and ends them afterwards."""
    launcher = Launcher(vramkeeper, tmp_path)
    yield launcher
    launcher.close()


@pytest.fixture
def figure(record_property: Callable[[str, object], None]) -> Callable[[str], None]:
    """Records a line of measurements for the summary, whether or not the test passes."""
    return lambda line: record_property(FIGURE, line)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Adds the command, status and output of each of its programs to a test's failure."""
    report = yield
    launcher = getattr(item, "funcargs", {}).get("launcher")
    if report.when == "call" and report.failed and launcher:
        report.sections.extend((job.name, job.describe()) for job in launcher.jobs)
    return report


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """Prints the recorded figures."""
    lines = [
        str(value)
        for outcome in ("passed", "failed")
        for report in terminalreporter.stats.get(outcome, [])
        for name, value in report.user_properties
        if name == FIGURE
    ]
    if lines:
        terminalreporter.section("figures")
        terminalreporter.line("\n".join(sorted(lines)))
