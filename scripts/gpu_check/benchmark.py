"""Runs bench/gpu.py until it has tried every contender, and reports what it recorded.

bench/gpu_timing.py describes the record.
"""

import json
from pathlib import Path
from typing import Any

from gpu_check.processes import ROOT, Deadline, Outcome, python
from gpu_check.report import Report, Verdict
from gpu_check.targets import Results, judge, seconds_of, target_of

SUBJECT = "benchmark"
NEEDS_TORCH = """
import torch
raise SystemExit(0 if torch.cuda.is_available() else f"PyTorch {torch.__version__} finds no GPU")
"""


def measure(record: Path, report: Report, deadline: Deadline) -> Outcome:
    """A contender may end the process, and then a new one goes on with the next."""
    flags = ["--record", record, *(["--rehearse"] if report.rehearsal else [])]
    output, before = "", None
    while True:
        outcome = python(ROOT / "bench/gpu.py", *flags, deadline=deadline)
        output += outcome.output
        after = record.read_text() if record.exists() else None
        if outcome.status in (0, None) or after == before:
            return Outcome(status=outcome.status, output=output)
        before = after


def row(workload: str, results: Results) -> str:
    seconds = seconds_of(results)
    ours = seconds.get("indexjit")
    cells = [
        f"{name} {each * 1e6:.1f} us"
        + (f" ({each / ours:.2f} x)" if ours and name != "indexjit" else "")
        for name, each in seconds.items()
    ]
    return f"{workload:34} {', '.join(cells) or 'no times'}"


def attach_times(record: dict[str, Any], report: Report) -> None:
    rows = [row(workload, results) for workload, results in record["workloads"].items()]
    legend = "A time is for one call. In brackets is that time over indexjit's."
    report.attach(f"Times on {record['machine']}", "\n".join([legend, "", *rows]))


def report_workload(workload: str, results: Results, report: Report) -> None:
    for name, result in results.items():
        if isinstance(result, str):
            is_peer = name.partition(".")[0] not in ("indexjit", "data")
            verdict = Verdict.PEER_FAILED if is_peer else Verdict.FAILED
            report.add(verdict, f"{workload}, {name}", result)
    if target := target_of(workload):
        verdict, remark = judge(target, results)
        # A rehearsal's times mean nothing, but a target must still have had its peers.
        if not report.rehearsal or verdict is Verdict.NOT_TESTED:
            report.add(verdict, f"target for {workload}", remark)


def report_record(record: dict[str, Any], outcome: Outcome, report: Report) -> None:
    workloads: dict[str, Results] = record["workloads"]
    for workload, results in workloads.items():
        if outcome.status is None and record["running"] and record["running"][0] == workload:
            results.pop(record["running"][1])  # It was stopped, through no fault of its own.
        report_workload(workload, results, report)
    if report.rehearsal:
        report.add(Verdict.NOT_TESTED, "targets", "the times say nothing about any GPU")
    if left := [workload for workload in workloads if workload not in record["finished"]]:
        report.add(Verdict.FAILED, SUBJECT, f"{outcome.ending}, before {', '.join(left)}")
    elif outcome.status != 0:
        report.add(Verdict.FAILED, SUBJECT, outcome.ending)
    else:
        report.add(Verdict.PASSED, SUBJECT, f"it went through {len(workloads)} workloads")


def check(folder: Path, report: Report, deadline: Deadline) -> None:
    record = folder / "record.json"
    try:
        outcome = measure(record, report, deadline)
    finally:  # An interrupted run keeps the times that it has.
        if record.exists():
            attach_times(json.loads(record.read_text()), report)
    if record.exists():
        report_record(json.loads(record.read_text()), outcome, report)
    elif not report.rehearsal and (probe := python("-c", NEEDS_TORCH, deadline=deadline)).status:
        report.add(Verdict.NOT_TESTED, SUBJECT, probe.ending)
    else:
        report.add(Verdict.FAILED, SUBJECT, outcome.ending)
    if outcome.output:
        report.attach("Output of the benchmark", outcome.output)
