"""What the extension shares between Python's threads. Each wheel runs this file alone, so that it
also meets builds of Python without the GIL."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import indexjit as ij

THREADS = 6


def at_once(work):
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def test_importing_leaves_the_gil_as_python_was_built():
    has_gil = sys._is_gil_enabled() if sys.version_info >= (3, 13) else True
    assert has_gil == (not sysconfig.get_config_var("Py_GIL_DISABLED"))


def test_views_are_made_and_dropped():
    x, plan = np.arange(60.0).reshape(10, 6), ij.compile("x[i, ::2]")
    shared = ij.at(x)[:, ::2]

    def work(number):
        for _ in range(3000):
            assert shared[[number, 0]][:, 1].get().tolist() == [6 * number + 2, 2]
            assert plan(x, number)[0] == 6 * number

    at_once(work)


def test_new_types_of_arrays_and_elements_are_met():
    types = [type(f"Array{n}", (np.ndarray,), {}) for n in range(200)]
    dtypes = [np.dtype([(f"field{n}", "i4")]) for n in range(200)]

    def work(number):
        for kind, dtype in zip(types, dtypes, strict=True):
            x = np.arange(THREADS, dtype="i4").view(dtype).view(kind)
            result = ij.at(x)[[number]].get()
            assert (result.dtype, result.tolist()) == (dtype, [(number,)])

    at_once(work)


def test_large_results_are_allocated_and_freed():
    x = np.arange(THREADS, dtype="f4").repeat(1 << 18).reshape(THREADS, -1)

    def work(number):
        for _ in range(30):
            assert ij.at(x)[[number] * 8].get()[-1, -1] == number

    at_once(work)


def test_a_list_of_indices_may_change_meanwhile():
    x, indices = np.arange(1000.0), [300] * 50

    def work(number):
        for step in range(2000):
            if number == 0:
                indices[:] = [int(f"{300 + step % 2}")] * (50 + step % 70)
            else:
                assert set(ij.at(x)[indices].get().tolist()) <= {300, 301}

    at_once(work)
