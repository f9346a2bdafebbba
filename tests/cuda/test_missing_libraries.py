"""Without a driver or NVRTC the CPU works, and asking for CUDA says which is missing."""

import os
import subprocess
import sys

import pytest

# An audit module, with which the dynamic loader finds no library that has HIDDEN in its name.
HIDE = """
#include <link.h>
#include <string.h>
unsigned la_version(unsigned version) { return version; }
char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  return strstr(name, HIDDEN) ? NULL : (char*)name;
}
"""

SCRIPT = """
import ctypes, numpy as np, indexjit as ij

class OnDevice:
    def __dlpack__(self, **_):
        capsule = x.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = 2  # kDLCUDA
        return capsule

x = np.arange(9.0)
assert ij.at(x)[[4]].get() == 4
try:
    print({job})
except RuntimeError as error:
    print(error)
"""


@pytest.fixture
def without(tmp_path):
    def run(library, job):
        module = tmp_path / "hide.so"
        compiler = ["cc", "-shared", "-fPIC", f'-DHIDDEN="{library}"', "-xc", "-", "-o", module]
        subprocess.run(compiler, input=HIDE, text=True, check=True)
        script = [sys.executable, "-c", SCRIPT.format(job=job)]
        return subprocess.check_output(script, env=os.environ | {"LD_AUDIT": module}, text=True)

    return run


def test_a_device_array_needs_the_driver(without):
    assert "libcuda.so.1) was not found" in without("libcuda.", "ij.at(OnDevice())[[4]].set(1)")


def test_ptx_needs_nvrtc_and_no_driver(without):
    job = "ij.at(x)[[4, 2]].explain(target='cuda', stage='asm')"
    assert ".target sm_80" in without("libcuda.", job)
    assert "install the CUDA toolkit, or the nvidia-cuda-nvrtc wheel" in without("libnvrtc", job)
