"""Runs the tests in device/ against the stand-in driver, in a process that has no other one."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAND_IN = HERE.parents[1] / "build/tests/cuda"


def run_on_stand_in(*arguments):
    assert (STAND_IN / "libcuda.so.1").exists(), "the stand-in is not built: run ./dev build"
    environment = os.environ | {"LD_LIBRARY_PATH": str(STAND_IN)}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_device_tests_pass():
    report = run_on_stand_in("-m", "pytest", "-q", *sorted(HERE.glob("device/check_*.py")))
    assert "skipped" not in report, report
