"""One running program, with a deadline, that a test talks to in lines."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

_POLL_SECONDS = 0.01
_SHOWN_LINES = 30


class Job:
    """A process and its descendants. Output goes to files, so it can never block."""

    def __init__(
        self, files: Path, command: Sequence[str], environment: Mapping[str, str], timeout: float
    ) -> None:
        self.name = files.name
        self._command = command
        self._stdout = files.with_suffix(".out")
        self._stderr = files.with_suffix(".err")
        self._lines_read = 0
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        with self._stdout.open("ab") as stdout, self._stderr.open("ab") as stderr:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                env=environment,
                cwd=files.parent,
                process_group=0,
            )
        self.pid = self._process.pid

    @property
    def stdout(self) -> str:
        """What it has printed so far."""
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        """What it has printed on stderr so far."""
        return self._stderr.read_text(errors="replace")

    def includes(self, pid: int) -> bool:
        """Whether `pid` is the program or one of its descendants."""
        try:
            return os.getpgid(pid) == self.pid
        except ProcessLookupError:
            return False

    def expect(self, prefix: str) -> str:
        """Waits for the next line that starts with `prefix`, and returns the rest of it."""
        __tracebackhide__ = True
        while True:
            status = self._process.poll()
            for line in self.stdout.split("\n")[self._lines_read : -1]:
                self._lines_read += 1
                if line.startswith(prefix):
                    return line.removeprefix(prefix).strip()
            if status is not None:
                pytest.fail(f"{self.name} ended with status {status} before printing {prefix!r}")
            self._pause(f"print {prefix!r}")

    def figures(self, prefix: str) -> dict[str, int]:
        """Waits for a line such as `prefix a=1 b=2`, and returns its numbers."""
        __tracebackhide__ = True
        pairs = (word.split("=") for word in self.expect(prefix).split())
        return {name: int(value) for name, value in pairs}

    def send(self, line: str = "") -> None:
        """Writes a line to its input."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())

    def finish(self, status: int = 0) -> str:
        """Closes its input, waits for it to end with `status`, and returns its output."""
        __tracebackhide__ = True
        assert self._process.stdin is not None
        self._process.stdin.close()
        while self._process.poll() is None:
            self._pause("end")
        if self._process.returncode != status:
            pytest.fail(f"{self.name} ended with status {self._process.returncode}, not {status}")
        return self.stdout

    def kill(self) -> None:
        """Ends it and its descendants."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait(timeout=30)

    def describe(self) -> str:
        """Its command, its status and the end of its output."""
        status = self._process.poll()
        state = "still running" if status is None else f"status {status}"
        lines = [f"$ {shlex.join(self._command)}  [{state}]"]
        for stream, text in (("out", self.stdout), ("err", self.stderr)):
            lines += [f"{stream}| {line[:400]}" for line in text.splitlines()[-_SHOWN_LINES:]]
        return "\n".join(lines)

    def _pause(self, awaited: str) -> None:
        __tracebackhide__ = True
        if time.monotonic() > self._deadline:
            # Python programs answer SIGABRT with a stack for each thread.
            self._process.send_signal(signal.SIGABRT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
            pytest.fail(f"{self.name} did not {awaited} within {self._timeout:.0f} s of its start")
        time.sleep(_POLL_SECONDS)
