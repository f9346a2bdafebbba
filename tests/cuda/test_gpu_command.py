"""Rehearses the command for a machine with a GPU, which runs device/ against the stand-in."""

import ast
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import indexjit as ij

HERE = Path(__file__).resolve().parent
BENCH = HERE.parents[1] / "bench"
COMMAND = [sys.executable, HERE.parents[1] / "scripts/check_gpu.py"]
CPU_JOBS = [BENCH / "grouped_jobs.py", BENCH / "applied_jobs.py"]

# All that a rehearsal may leave out.
NEEDS_A_GPU = (
    "it needs a GPU",
    "it needs two GPUs",
    "CPU arrays have no ",
    "CuPy itself needs a GPU",
    "the times say nothing about any GPU",
)


def registered(*files):
    """The workloads' names, from the source: importing it needs every peer of the CPU."""
    source = "".join(file.read_text() for file in files)
    return set(re.findall(r'\b(?:job|workload)\("(.*?)"\)', source))


def test_the_device_tests_pass_and_every_workload_runs(tmp_path):
    package, wheel = Path(ij.__file__).parent, tmp_path / "indexjit.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in package.rglob("*"):
            archive.write(file, file.relative_to(package.parent))
    command = [*COMMAND, wheel, "--rehearse", "--report", tmp_path / "report.txt"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr == ""
    report = (tmp_path / "report.txt").read_text()
    assert done.returncode == 0, report

    for line in report.partition("## Verdicts")[2].partition("##")[0].strip().splitlines():
        assert line.startswith("rehearsed") or line.partition(": ")[2].startswith(NEEDS_A_GPU)
    for file in HERE.glob("device/check_*.py"):
        assert re.search(rf"^rehearsed +{file.name}: \d+ passed", report, re.MULTILINE)
    timed = set(re.findall(r"^(\S+) +indexjit [\d.]+ us.* torch", report, re.MULTILINE))
    assert timed > registered(BENCH / "workloads.py", *CPU_JOBS) | {"backward/1-of-64x64x16x16x16"}
    assert re.search(r"^call/eight-rows .* indexjit.deferred [\d.]+ us", report, re.MULTILINE)


def test_the_specialists_plans_are_those_of_the_cpu():
    def plans(*files):
        nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
        strings = (node.value for node in nodes if isinstance(node, ast.Constant))
        texts = {" ".join(text.split()) for text in strings if isinstance(text, str)}
        return {text for text in texts if re.search(r"\w\(.*\)|:=", text)}

    # The CPU's file formats these two from one string.
    pooled = {f"sum({rows}, by=segments(ptr))" for rows in ("x[col]", "w[:, None] * x[col]")}
    assert plans(BENCH / "gpu_jobs.py") == plans(*CPU_JOBS) - {", by=segments(ptr))"} | pooled


def test_a_file_that_is_no_wheel_is_refused():
    done = subprocess.run([*COMMAND, __file__], capture_output=True, text=True)
    assert done.returncode == 1
    assert "is not a wheel" in done.stderr
