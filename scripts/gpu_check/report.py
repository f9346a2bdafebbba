"""Collects the verdicts in one file, and derives the exit status from them."""

import collections
import enum
import threading
from dataclasses import dataclass
from pathlib import Path


class Verdict(enum.Enum):
    FAILED = "FAILED"
    MISSED = "MISSED"
    NOT_TESTED = "NOT TESTED"
    PEER_FAILED = "peer failed"
    SKIPPED = "skipped"  # A test that doesn't apply to this machine.
    PASSED = "passed"
    REHEARSED = "rehearsed"  # It passed, but on no GPU.


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    subject: str
    remark: str

    def __str__(self) -> str:
        return f"{self.verdict.value:12}{self.subject}: {self.remark}"


class Report:
    """The file is rewritten at each change, so it is whole however the command ends."""

    def __init__(self, path: Path, *, rehearsal: bool) -> None:
        self.path, self.rehearsal = path, rehearsal
        self._notes: list[str] = []
        self._findings: dict[str, list[Finding]] = {}
        self._attachments: dict[str, str] = {}
        self._lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)

    def note(self, line: str) -> None:
        print(line, flush=True)
        with self._lock:
            self._notes.append(line)
            self._write()

    def expect(self, subject: str) -> None:
        """The subject counts as failed until it is given a verdict."""
        with self._lock:
            self._findings[subject] = []
            self._write()

    def add(self, verdict: Verdict, subject: str, remark: str) -> None:
        if self.rehearsal and verdict is Verdict.PASSED:
            verdict = Verdict.REHEARSED
        finding = Finding(verdict, subject, remark)
        with self._lock:
            print(finding, flush=True)
            self._findings.setdefault(subject, []).append(finding)
            self._write()

    def attach(self, title: str, text: str) -> None:
        with self._lock:
            self._attachments[title] = text.strip("\n")
            self._write()

    def findings(self) -> list[Finding]:
        """The worst come first."""
        findings = [
            finding
            for subject, given in self._findings.items()
            for finding in given or [Finding(Verdict.FAILED, subject, "it did not finish")]
        ]
        return sorted(findings, key=lambda finding: list(Verdict).index(finding.verdict))

    def tally(self) -> str:
        counts = collections.Counter(finding.verdict for finding in self.findings())
        return ", ".join(f"{count} {verdict.value}" for verdict, count in counts.items())

    def exit_status(self) -> int:
        verdicts = {finding.verdict for finding in self.findings()}
        if verdicts & {Verdict.FAILED, Verdict.MISSED}:
            return 1
        return 3 if Verdict.NOT_TESTED in verdicts and not self.rehearsal else 0

    def _write(self) -> None:
        sections = {
            f"indexjit's GPU check: {self.tally()}": "\n".join(self._notes),
            "Verdicts": "\n".join(map(str, self.findings())),
            **self._attachments,
        }
        text = "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items())
        self.path.write_text(text, encoding="utf-8")
