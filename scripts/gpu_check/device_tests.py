"""Runs a file of tests/cuda/device, and reports what it tested and what it left out."""

import collections
import re
import shutil
import sys
from pathlib import Path

from gpu_check.processes import ROOT, Deadline, run
from gpu_check.report import Report, Verdict

FOLDER = ROOT / "tests/cuda/device"
PYTEST = [sys.executable, "-u", "-m", "pytest", "-pno:cacheprovider", "--color=no"]
# A test that lacks something that it needs starts its reason to skip with this.
NOT_TESTED = "not tested: "
NOTHING_COLLECTED = 5  # pytest's status if the whole file is skipped.


def files() -> list[Path]:
    return sorted(FOLDER.glob("check_*.py"), reverse=True)


def skips(output: str) -> collections.Counter[str]:
    """How many tests were skipped for each reason."""
    counts: collections.Counter[str] = collections.Counter()
    for count, reason in re.findall(r"^SKIPPED \[(\d+)\] \S+: (.*)", output, re.MULTILINE):
        counts[reason] += int(count)
    return counts


def check(file: Path, report: Report, deadline: Deadline) -> None:
    if file.name == "check_exports.py" and not report.rehearsal and shutil.which("cc") is None:
        report.add(Verdict.NOT_TESTED, file.name, "it needs a C compiler")
        return
    # With -v, the output of a run that is stopped ends with the test that it was in.
    outcome = run(*PYTEST, "-v", "-rs", file, deadline=deadline)
    skipped = skips(outcome.output)
    if outcome.status != 0 and not (outcome.status == NOTHING_COLLECTED and skipped):
        report.attach(f"Output of {file.name}", outcome.output)
        report.add(Verdict.FAILED, file.name, outcome.ending)
    elif re.search(r"\d+ passed", outcome.last_line):
        report.add(Verdict.PASSED, file.name, outcome.last_line)
    for reason, count in skipped.items():
        verdict = Verdict.NOT_TESTED if reason.startswith(NOT_TESTED) else Verdict.SKIPPED
        report.add(verdict, file.name, f"{reason.removeprefix(NOT_TESTED)} ({count} skipped)")
