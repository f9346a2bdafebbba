"""Tests and times the CUDA back end on a machine with an NVIDIA GPU, and writes one report.

It needs this checkout and a built wheel, and neither LLVM nor the CUDA toolkit. The wheel, and any
Python package that it needs and finds missing, go into a temporary folder; downloads are not
counted in the time. CuPy, JAX and compute-sanitizer are used if they are installed.

The exit status is 1 if anything failed, missed its target or ran out of time. Otherwise it is 3 if
anything could not be tested, except in a rehearsal.
"""

import argparse
import importlib.util
import math
import os
import re
import signal
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from gpu_check import benchmark, device_tests, sanitizer
from gpu_check.processes import ROOT, Deadline, python
from gpu_check.report import Report, Verdict

STAND_IN = ROOT / "build/tests/cuda"
PACKAGES = ["numpy", "pytest", "ml_dtypes", "torch"]  # PyTorch brings NVRTC.
PARTS = ["tests", "sanitizer", "benchmark"]

SECONDS = 470
TESTS_SHARE = 0.45  # Of the time, at most, so that a test that hangs leaves some for the benchmark.
ROUNDS_ON_A_GPU = 5  # Of random statements. A driver loads a kernel far faster than the stand-in.

Check = Callable[[Report, Deadline], None]


def install(wheel: Path, folder: Path) -> None:
    if not zipfile.is_zipfile(wheel):
        raise SystemExit(f"{wheel} is not a wheel: build one with ./dev wheel")
    with zipfile.ZipFile(wheel) as archive:
        if "indexjit/__init__.py" not in archive.namelist():
            raise SystemExit(f"{wheel} is not indexjit's wheel")
        archive.extractall(folder)


def install_missing(folder: Path, report: Report) -> None:
    """If this fails, each part that needs one of the packages says so."""
    if missing := [name for name in PACKAGES if importlib.util.find_spec(name) is None]:
        report.note(f"Installing {', '.join(missing)} into a temporary folder")
        pip = ["-m", "pip", "install", "--quiet", "--retries=1", "--target", folder]
        if (outcome := python(*pip, *missing, deadline=Deadline())).status != 0:
            report.note(f"pip could not install them: {outcome.ending}")


def set_environment(folder: Path, rehearse: bool) -> None:
    search = [str(folder / "packages"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(
        PYTHONPATH=os.pathsep.join(search),
        INDEXJIT_CACHE_DIR=str(folder / "cache"),
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    if rehearse:
        # On tiny arrays, PyTorch's other threads would only spin.
        os.environ.update(LD_LIBRARY_PATH=str(STAND_IN), OMP_NUM_THREADS="1")
    else:
        os.environ.setdefault("INDEXJIT_TEST_ROUNDS", str(ROUNDS_ON_A_GPU))


def finds_cuda(report: Report, deadline: Deadline) -> bool:
    info = python("-m", "indexjit", "info", deadline=deadline)
    report.attach("Output of indexjit info", info.output)
    line = re.search(r"^CUDA: (.*)", info.output, re.MULTILINE)
    if info.status != 0 or line is None:
        advice = "Is the wheel built for this Python?"
        report.add(Verdict.FAILED, "indexjit info", f"{info.ending}. {advice}")
        return False
    found = re.fullmatch(r"driver .*; NVRTC [\d.]+", line[1]) is not None
    report.add(Verdict.PASSED if found else Verdict.FAILED, "CUDA", line[1])
    return found


def untimed_checks(parts: list[str], rehearse: bool) -> dict[str, Check]:
    """By their subjects in the report."""
    checks: dict[str, Check] = {}
    if "tests" in parts:
        checks |= {file.name: partial(device_tests.check, file) for file in device_tests.files()}
    if "sanitizer" in parts:
        checks |= {sanitizer.subject(t): partial(sanitizer.check, t) for t in sanitizer.TOOLS}
        if rehearse:
            checks[sanitizer.subject("sample")] = sanitizer.check_sample
    return checks


def run_together(checks: list[Check], report: Report, deadline: Deadline) -> None:
    """Each has a process of its own, since compiling takes most of the time."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            list(pool.map(lambda check: check(report, deadline), checks))
        finally:
            deadline.expire()


def run_parts(parts: list[str], seconds: float, folder: Path, report: Report) -> None:
    checks, is_timed = untimed_checks(parts, report.rehearsal), "benchmark" in parts
    for subject in [*checks, *[benchmark.SUBJECT] * is_timed]:
        report.expect(subject)
    for part in PARTS:
        if part not in parts:
            report.add(Verdict.NOT_TESTED, part, "left out by --only")
    install_missing(folder / "packages", report)
    start = time.monotonic()
    if finds_cuda(report, Deadline(start + seconds)):
        share = TESTS_SHARE if is_timed else 1
        run_together(list(checks.values()), report, Deadline(start + share * seconds))
        if is_timed:
            benchmark.check(folder, report, Deadline(start + seconds))
    report.note(f"It took {time.monotonic() - start:.0f} s.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("wheel", type=Path)
    parser.add_argument(
        "--report",
        type=Path,
        default=ROOT / "build/gpu-report.txt",
        help="where to write the report (default: build/gpu-report.txt)",
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="run these parts")
    parser.add_argument("--seconds", type=float, help=f"stop after so long (default: {SECONDS})")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="without a GPU: use the stand-in driver of ./dev build, tiny sizes and no time limit",
    )
    options = parser.parse_args()
    if options.seconds is None:
        options.seconds = math.inf if options.rehearse else SECONDS
    return options


def main() -> int:
    options = parse_arguments()
    if options.rehearse and not (STAND_IN / "libcuda.so.1").exists():
        raise SystemExit("the stand-in driver is not built: run ./dev build")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children are stopped.
    with tempfile.TemporaryDirectory(prefix="indexjit-gpu-") as name:
        folder = Path(name)
        install(options.wheel, folder / "packages")
        set_environment(folder, options.rehearse)
        report = Report(options.report, rehearsal=options.rehearse)
        report.note(f"{options.wheel.name}, on Python {sys.version.split()[0]}")
        if options.rehearse:
            report.note("This is a rehearsal, on the stand-in driver and the CPU. No GPU is used.")
        try:
            run_parts(options.only, options.seconds, folder, report)
        except KeyboardInterrupt:
            report.add(Verdict.FAILED, "the command", "it was interrupted")
    print(f"{report.tally()}. The report is {options.report}")
    return report.exit_status()


if __name__ == "__main__":
    sys.exit(main())
