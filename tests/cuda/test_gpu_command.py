"""Rehearses the command for a machine with a GPU, which runs device/ against the stand-in."""

import subprocess
import sys
import zipfile
from pathlib import Path

import indexjit as ij

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, HERE.parents[1] / "scripts/check_gpu.py"]


def test_the_device_tests_pass_and_the_benchmark_runs(tmp_path):
    package, wheel = Path(ij.__file__).parent, tmp_path / "indexjit.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in package.rglob("*"):
            archive.write(file, file.relative_to(package.parent))
    done = subprocess.run([*COMMAND, wheel, "--rehearse"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout
    for file in HERE.glob("device/check_*.py"):
        assert f"{file.name}: " in done.stdout
    assert "the times say nothing about any GPU" in done.stdout


def test_a_file_that_is_no_wheel_is_refused():
    done = subprocess.run([*COMMAND, __file__], capture_output=True, text=True)
    assert done.returncode == 1
    assert "is not a wheel" in done.stderr
