"""How the command for a machine with a GPU judges and reports, in a checkout of made-up parts."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CUDA = "CUDA: driver 13.0, Mock H100; NVRTC 13.0"

# The real timer, on a clock that only the contenders advance. Each is given as the seconds that a
# call takes, or as a statement that it runs.
BENCHMARK = """
import contextlib, os, sys, time, types
from pathlib import Path
sys.modules.update(torch=None, jax=None, numba=None)
sys.path.append({bench!r})
import numpy as np, gpu_timing
from cases import Case

now, is_ruined = 0.0, False
gpu_timing.time = types.SimpleNamespace(perf_counter=lambda: now)

def wait():
    if is_ruined:
        raise RuntimeError("device-side assert triggered")

def contender(behaviour):
    def call():
        global now
        wait()
        if isinstance(behaviour, str):
            exec(behaviour, globals())
            return np.zeros(1)
        now += behaviour
        return np.ones(1)
    return lambda: call

def build(contenders):
    return lambda *_: Case(np.ones(1), {{name: contender(b) for name, b in contenders.items()}})

device = types.SimpleNamespace(
    name="a mock", is_stand_in=False, patience={patience}, wait=wait, fetch=np.asarray,
    settings=contextlib.nullcontext,
)
builds = {{name: build(contenders) for name, contenders in {workloads!r}.items()}}
gpu_timing.Timer(device, builds, Path(sys.argv[2])).time_all()
"""


class Checkout:
    def __init__(self, root):
        self.root, self.report_file = root, root / "report.txt"
        shutil.copytree(ROOT / "scripts", root / "scripts")
        self.environment = os.environ | {"PATH": str(root / "bin"), "CUDA_HOME": str(root / "cuda")}
        self.wheel(f"print({CUDA!r})")
        self.write("tests/cuda/device/pytest.ini", "[pytest]")

    def write(self, name, text):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def wheel(self, main, **modules):
        with zipfile.ZipFile(self.root / "indexjit.whl", "w") as archive:
            archive.writestr("indexjit/__init__.py", "")
            archive.writestr("indexjit/__main__.py", main)
            for name, text in modules.items():
                archive.writestr(f"{name}.py", text)

    def tests(self, **files):
        for name, text in files.items():
            self.write(f"tests/cuda/device/check_{name}.py", f"import pytest, time\n{text}")

    def sanitizer(self, script):
        self.write("cuda/bin/compute-sanitizer", f"#!/bin/sh\n{script}").chmod(0o755)

    def benchmark(self, workloads, patience=600):
        text = BENCHMARK.format(bench=str(ROOT / "bench"), workloads=workloads, patience=patience)
        self.write("bench/gpu.py", text)

    def start(self, *options):
        command = ["scripts/check_gpu.py", "indexjit.whl", "--report", self.report_file, *options]
        return subprocess.Popen([sys.executable, *command], cwd=self.root, env=self.environment)

    def run(self, *options):
        return self.start(*options).wait()

    @property
    def report(self):
        return self.report_file.read_text()

    def verdicts(self, subject):
        """Each with its remark."""
        return re.findall(rf"^(\S+(?: \S+)?) +{re.escape(subject)}: (.*)", self.report, re.M)

    def verdict(self, subject):
        [(verdict, _)] = self.verdicts(subject)
        return verdict


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def backward(ours, autograd, index_add=1000.0):
    return {
        "indexjit": ours,
        "torch.autograd": autograd,
        "torch.index_add.deterministic": index_add,
        "torch.index_add": 0.001,  # No target is about this one.
    }


CLEAN = 'echo "3 passed"; echo "========= ERROR SUMMARY: 0 errors"'


def test_a_run_in_which_all_is_well(checkout):
    checkout.tests(good="def test_it(): pass\ndef test_other(): pytest.skip('it needs two GPUs')")
    checkout.sanitizer(CLEAN)
    checkout.benchmark({"backward/4-of-1000x1000": backward(1.0, 10.0)})
    assert checkout.run() == 0
    assert [verdict for verdict, _ in checkout.verdicts("check_good.py")] == ["skipped", "passed"]
    assert checkout.verdict("compute-sanitizer's racecheck") == "passed"
    assert checkout.verdict("target for backward/4-of-1000x1000") == "passed"
    assert "torch.autograd 10000000.0 us (10.00 x)" in checkout.report
    assert CUDA in checkout.report


def test_each_row_is_judged_and_a_missed_target_fails_the_command(checkout):
    rows = {
        "backward/16-of-1000x1000": (backward(1.0, 9.5), "MISSED"),
        "backward/2-of-1000x1000": (backward(1.0, 50.0, index_add=9.5), "MISSED"),
        "backward/16-of-999x1000": (backward(1.0, 1.0), "passed"),
        "backward/17-of-1000x1000": (backward(1.0, 1.0), "passed"),
        "backward/all-of-1000x1000": (backward(1.0, 1.0), "passed"),
        "backward/8-of-4x4": (backward(1.0, 0.9), "MISSED"),
        "gather/wide-rows": ({"indexjit": 1.0, "copy": 0.8}, "MISSED"),
    }
    checkout.benchmark({name: contenders for name, (contenders, _) in rows.items()})
    assert checkout.run("--only", "benchmark") == 1
    for name, (_, verdict) in rows.items():
        assert checkout.verdict(f"target for {name}") == verdict
    assert "FAILED" not in checkout.report


def test_peers_that_fail_in_any_way_are_reported_and_the_rest_goes_on(checkout):
    peers = {
        "raises": ("raise ValueError('no such kernel')", "ValueError: no such kernel"),
        "is_wrong": ("pass", "not the expected one"),
        "crashes": ("os._exit(9)", "it crashed"),
        "hangs": ("time.sleep(600)", "took more than 2 s"),
        "ruins": ("is_ruined = True; wait()", "device-side assert"),
    }
    first = {name: behaviour for name, (behaviour, _) in peers.items()} | {"indexjit": 1.0}
    checkout.benchmark({"a/first": first, "a/second": {"indexjit": 2.0, "torch": 1.0}}, patience=2)
    checkout.sanitizer(CLEAN)
    assert checkout.run() == 0
    for name, (_, expected) in peers.items():
        [(verdict, remark)] = checkout.verdicts(f"a/first, {name}")
        assert (verdict, expected in remark) == ("peer failed", True)
    assert re.search(r"a/first +indexjit 1000000.0 us\na/second .* \(0.50 x\)", checkout.report)
    assert "Traceback" in checkout.report


def test_a_target_is_not_met_against_a_peer_that_failed(checkout):
    checkout.benchmark({"backward/8-of-4x4": backward(1.0, "raise MemoryError")})
    checkout.sanitizer(CLEAN)
    assert checkout.run() == 3
    assert checkout.verdict("target for backward/8-of-4x4") == "NOT TESTED"


def test_a_wrong_result_of_indexjit_fails_the_command(checkout):
    checkout.benchmark({"a/first": {"indexjit": "pass"}, "a/second": {"indexjit": 1.0}})
    assert checkout.run("--only", "benchmark") == 1
    assert checkout.verdict("a/first, indexjit") == "FAILED"
    assert re.search("a/second +indexjit 1000000.0 us", checkout.report)


def test_what_is_missing_is_reported_as_not_tested(checkout):
    checkout.tests(cupy="pytest.skip('not tested: no CuPy', allow_module_level=True)")
    checkout.wheel(f"print({CUDA!r})", torch="raise ImportError('no PyTorch')")
    checkout.write("bench/gpu.py", "import torch")
    assert checkout.run() == 3
    assert checkout.verdicts("check_cupy.py") == [("NOT TESTED", "no CuPy (1 skipped)")]
    assert checkout.verdict("compute-sanitizer's memcheck") == "NOT TESTED"
    assert checkout.verdicts("benchmark") == [("NOT TESTED", "ImportError: no PyTorch")]


def test_a_failing_test_is_in_the_report_with_its_output(checkout):
    checkout.tests(bad="def test_it(): assert 6 * 7 == 41", empty="")
    assert checkout.run("--only", "tests") == 1
    assert checkout.verdict("check_bad.py") == checkout.verdict("check_empty.py") == "FAILED"
    assert "assert (6 * 7) == 41" in checkout.report


def test_the_sanitizer_passes_only_if_it_says_that_it_found_nothing(checkout):
    checkout.sanitizer("""
        case $2 in
          memcheck) echo "3 passed"; echo "Invalid read"; echo "ERROR SUMMARY: 1 error"; exit 1 ;;
          racecheck) echo "3 passed"; echo "RACECHECK SUMMARY: 0 hazards displayed" ;;
          synccheck) echo "3 passed" ;;
          initcheck) echo "Error: Device not supported."; exit 1 ;;
        esac
    """)
    assert checkout.run("--only", "sanitizer") == 1
    tools = ["memcheck", "racecheck", "synccheck", "initcheck"]
    verdicts = [checkout.verdict(f"compute-sanitizer's {tool}") for tool in tools]
    assert verdicts == ["FAILED", "passed", "FAILED", "NOT TESTED"]
    assert "Invalid read" in checkout.report


def test_a_machine_without_cuda_gets_a_report_too(checkout):
    checkout.wheel("print('CUDA: libcuda.so.1 was not found')")
    assert checkout.run() == 1
    assert checkout.verdicts("CUDA") == [("FAILED", "libcuda.so.1 was not found")]


def hang(file):
    return f"open({str(file)!r}, 'w').write(str(__import__('os').getpid())); time.sleep(600)"


def benchmark_that_hangs(checkout):
    """Gives the file to which it writes its process's number once it hangs."""
    mark = checkout.root / "hanging"
    first = {"indexjit": 1.0, "torch": hang(mark)}
    checkout.benchmark({"a/first": first, "a/second": {"indexjit": 1.0}})
    return mark


def test_when_time_runs_out_the_report_has_all_that_was_done(checkout):
    checkout.tests(slow="def test_that_hangs(): time.sleep(600)")
    benchmark_that_hangs(checkout)
    assert checkout.run("--seconds", "15") == 1
    assert checkout.verdicts("check_slow.py") == [("FAILED", "out of time")]
    assert "test_that_hangs" in checkout.report
    assert checkout.verdicts("benchmark") == [("FAILED", "out of time, before a/first, a/second")]
    assert re.search("a/first +indexjit 1000000.0 us", checkout.report)
    assert "peer failed" not in checkout.report


def test_a_command_that_is_terminated_leaves_its_report_and_no_process(checkout):
    mark = benchmark_that_hangs(checkout)
    command = checkout.start("--only", "benchmark")
    while command.poll() is None and not (mark.exists() and mark.read_text()):
        time.sleep(0.05)
    assert checkout.verdicts("benchmark") == [("FAILED", "it did not finish")]
    command.send_signal(signal.SIGTERM)
    assert command.wait() == 1
    assert re.search("a/first +indexjit 1000000.0 us", checkout.report)
    assert not Path("/proc", mark.read_text()).exists()
