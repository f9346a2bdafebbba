"""Runs commands in the checkout, and stops them at a deadline."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
POLL_SECONDS = 0.05


@dataclass
class Deadline:
    at: float = math.inf  # By `time.monotonic`.

    def has_passed(self) -> bool:
        return time.monotonic() >= self.at

    def expire(self) -> None:
        """Stops the commands that other threads are running under this deadline."""
        self.at = -math.inf


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None if time ran out.
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip("= ")

    @property
    def ending(self) -> str:
        """Why a command failed, in a line."""
        if self.status is None:
            return "out of time"
        return f"ended by signal {-self.status}" if self.status < 0 else self.last_line


def run(*command: object, deadline: Deadline) -> Outcome:
    """The command's children end with it, so that none stays on the GPU during the timings."""
    if deadline.has_passed():
        return Outcome(status=None, output="")
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            while (status := process.poll()) is None and not deadline.has_passed():
                time.sleep(POLL_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return Outcome(status=status, output=output.read().decode(errors="replace"))


def python(*arguments: object, deadline: Deadline) -> Outcome:
    return run(sys.executable, "-u", *arguments, deadline=deadline)
