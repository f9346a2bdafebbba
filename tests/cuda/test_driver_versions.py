"""What starts the driver, and drivers and devices that are older or newer than NVRTC."""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAND_IN = HERE.parents[1] / "build/tests/cuda"

READ = """
import numpy as np, indexjit as ij
from devices import DEVICES
try:
    print(ij.at(DEVICES[0](np.arange(4)))[[3, 1]].get().numpy())
except RuntimeError as error:
    print(error)
"""


def printed(script, **variables):
    environment = os.environ | {"LD_LIBRARY_PATH": str(STAND_IN), "INDEXJIT_CACHE_DIR": ""}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(
        command, env=environment | variables, cwd=HERE / "device", text=True
    ).strip()


def test_explaining_and_exporting_leave_the_driver_unstarted(tmp_path):
    script = f"""
import ctypes, numpy as np, indexjit as ij
plan, driver = ij.compile("x[i]"), ctypes.CDLL("libcuda.so.1")
explain = lambda: plan.explain(np.ones(4), [1, 2], target="cuda", stage="asm")
assert ".target sm_80" in explain()
plan.export("take", ["x:f32[4]", "i:i64[2]"], {str(tmp_path)!r}, target="cuda")
print(driver.stand_in_started())
driver.cuInit(0)
assert ".target sm_90" in explain()
"""
    assert printed(script, STAND_IN_ARCHITECTURE="90") == "0"


def test_a_device_that_is_newer_than_nvrtc_gets_ptx():
    assert printed(READ, STAND_IN_ARCHITECTURE="990") == "[3 1]"


def test_a_driver_that_is_older_than_nvrtc_is_named():
    assert "a driver for CUDA 11 can't run the code of NVRTC" in printed(
        READ, STAND_IN_VERSION="11080"
    )


def test_the_oldest_nvrtc_compiles_every_skeleton(tmp_path):
    """./dev test-cuda installs it. It is preferred where the driver is as old."""
    text = "x[i] += v; y[i] = v; z[i] max= v; v[m], sum(v, axis=0), groups(i, 9).positions"
    types = ["x:f32[n,k]", "i:i64[c]", "v:f32[c,k]", "y:f16[n,k]", "z:f32[n,k]", "m:bool[c]"]
    script = f"""
import numpy as np, indexjit as ij
print(ij.at(np.ones(4))[[1, 2]].explain(target="cuda", stage="asm"))
ij.compile({text!r}).export("all", {types}, {str(tmp_path)!r}, target="cuda")
"""
    folder = HERE.parents[1] / ".venv/oldest-nvrtc"
    assert "release 12.0" in printed(script, STAND_IN_VERSION="12000", PYTHONPATH=str(folder))
    table = (HERE.parents[1] / "templates/cuda/host/job.h").read_text().partition("kEntries[")[2]
    kernels = re.findall(r'"(\w+)"', table.partition("};")[0])
    library = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert len(kernels) > 20
    assert [name for name in kernels if f".text.{name}\0".encode() not in library] == []
