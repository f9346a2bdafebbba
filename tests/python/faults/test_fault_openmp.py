"""Calls on tensors run on PyTorch's own threads, wherever that is safe."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fault_support import TIMEOUT, in_fork, isolated, pool_threads

import indexjit as ij

TWO_THREADS = {"OMP_NUM_THREADS": 2, "INDEXJIT_NUM_THREADS": 2, "INDEXJIT_TIER": "jit"}


def read_rows():
    """Compares by NumPy, since PyTorch's own operations hang in a forked child."""
    import torch

    x, i = np.arange(64_000.0).reshape(1000, 64), np.arange(50_000) * 7 % 1000
    got = ij.at(torch.from_numpy(x))[torch.from_numpy(i)].get()
    assert np.array_equal(got.numpy(), x[i])


@isolated(**TWO_THREADS)
def test_tensors_need_no_threads_beside_pytorchs():
    read_rows()
    assert pool_threads() == 0


@pytest.mark.parametrize("why", ["fewer threads", "another thread", "a fork"])
@isolated(**TWO_THREADS)
def test_the_pool_serves_where_pytorchs_threads_cannot(why):
    import torch

    def read_on_the_pool():
        read_rows()
        while pool_threads() == 0:  # A new thread takes a moment to name itself.
            time.sleep(0.001)

    read_rows()
    if why == "fewer threads":
        torch.set_num_threads(1)
        read_on_the_pool()
    elif why == "another thread":
        ThreadPoolExecutor().submit(read_on_the_pool).result()
    else:
        assert in_fork(read_on_the_pool) == 0


def test_a_child_that_was_forked_before_the_import_does_not_hang():
    code = """
import os, numpy, torch
torch.ones(1 << 20).neg_()
if child := os.fork():
    raise SystemExit(os.waitpid(child, 0)[1] != 0)
import indexjit as ij
x = torch.from_numpy(numpy.ones((1000, 64)))
assert ij.at(x)[numpy.zeros(50_000, int)].get().numpy().all()
"""
    environment = os.environ | {name: str(value) for name, value in TWO_THREADS.items()}
    subprocess.run([sys.executable, "-c", code], env=environment, timeout=TIMEOUT, check=True)


@isolated(**TWO_THREADS)
def test_pytorchs_threads_borrow_the_callers_float_mode_and_get_their_own_back():
    import torch

    tiny = torch.full((1 << 22,), 1e-40)
    before = tiny * 0.5
    assert torch.set_flush_denormal(True)  # For this thread alone.
    halved = (ij.at(tiny) * 0.5).get()
    torch.set_flush_denormal(False)
    assert not halved.view(torch.int32).any()
    assert torch.equal((tiny * 0.5).view(torch.int32), before.view(torch.int32))
    assert before.view(torch.int32).all()
