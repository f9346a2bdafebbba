"""Numba, Triton and JAX each carry an LLVM of their own, and compile beside ours."""

import platform

import pytest
from fault_support import run_python

# Loaded globally, as some hosts do, so that any LLVM symbol that leaked would be shared.
OURS = """
import numpy, os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
import indexjit
sys.setdlopenflags(os.RTLD_NOW)
from fault_support import check_signature
before = indexjit.cache_info().compiles
check_signature(before)
assert indexjit.cache_info().compiles > before
"""

NUMBA = """
import numba
assert numba.njit(lambda n: n * n + 1)(7) == 50
"""

JAX = """
import jax
assert jax.jit(lambda x: (x * x).sum())(jax.numpy.arange(4)) == 14
"""

# Triton reads a kernel's source from its file, and compiles for a GPU without having one.
TRITON = """
import os, runpy, tempfile, triton
from triton.backends.compiler import GPUTarget
with tempfile.TemporaryDirectory() as folder:
    os.environ["TRITON_CACHE_DIR"] = folder
    with open(folder + "/kernel.py", "w") as file:
        file.write(
            "import triton, triton.language as tl\\n"
            "@triton.jit\\n"
            "def count(out):\\n"
            "    tl.store(out + tl.arange(0, 32), tl.arange(0, 32))\\n"
        )
    source = triton.compiler.ASTSource(runpy.run_path(file.name)["count"], {"out": "*i32"})
    assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
"""

NEIGHBOURS = {"numba": NUMBA, "jax": JAX, "triton": TRITON}


@pytest.mark.parametrize("we_are_first", [True, False])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_both_compile_in_either_order(name, we_are_first):
    if name == "triton" and platform.machine() != "x86_64":
        pytest.skip("PyTorch brings Triton along only on x86-64")
    pair = OURS + NEIGHBOURS[name] if we_are_first else NEIGHBOURS[name] + OURS
    run_python(pair * 2, INDEXJIT_TIER="jit", JAX_PLATFORMS="cpu")
