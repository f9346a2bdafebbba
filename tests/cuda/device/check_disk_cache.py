import os
import subprocess
import sys
from pathlib import Path

JOB = """
import numpy as np, indexjit as ij
from devices import DEVICES
gpu, i = DEVICES[0], np.arange(5000) % 700
dx = ij.at(gpu(np.zeros(700, "f4")))[gpu(i)].grad(gpu(np.ones(5000, "f4")))
assert np.array_equal(dx.numpy(), np.bincount(i))
print(ij.cache_info().compiles, ij.cache_info().disk_hits)
"""


def compiles_and_loads(cache):
    environment = os.environ | {"INDEXJIT_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", JOB]
    output = subprocess.check_output(command, env=environment, cwd=Path(__file__).parent)
    return tuple(map(int, output.split()))


def test_a_second_process_compiles_only_what_was_damaged(tmp_path):
    kernels, loads = compiles_and_loads(tmp_path)
    assert (kernels > 1, loads) == (True, 0)
    assert compiles_and_loads(tmp_path) == (0, kernels)
    entry = min(tmp_path.iterdir())
    os.truncate(entry, entry.stat().st_size - 1)
    assert compiles_and_loads(tmp_path) == (1, kernels - 1)
