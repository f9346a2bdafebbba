"""Compiles keep out of the way: of small calls, of each other, of fork and of exit."""

import ctypes
import functools
import sys
import threading
import time

import numpy as np
import pytest
from fault_support import check_large_calls, in_fork, isolated, run_function

import indexjit as ij
from indexjit import _core


def long_plan(terms):
    """One that takes a while to compile, and arguments for it."""
    plan = ij.compile(" + ".join(f"x[i + {k}]" for k in range(terms)), mode="wrap")
    return plan, np.arange(9), np.array([0, 5])


def order_a_long_compile():
    plan, x, i = long_plan(600)
    expected = [int(x[(at + np.arange(600)) % 9].sum()) for at in i]
    call = functools.partial(plan, x, i)
    for _ in range(150):
        assert call().tolist() == expected
    return call, expected


@isolated()
def test_small_calls_go_on_while_their_kernel_is_compiled():
    call, expected = order_a_long_compile()
    assert ij.cache_info().compiles == 0
    _core.finish_builds()
    assert ij.cache_info()[:2] == (0, 1)
    assert call().tolist() == expected
    assert ij.cache_info()[:2] == (1, 1)


@isolated()
def test_a_compile_does_not_wait_for_another():
    plan, x, i = long_plan(2000)
    slow = threading.Thread(target=plan.prepare, args=(x, i))
    slow.start()
    time.sleep(0.1)
    ij.compile("x[i]").prepare(x, i)
    assert ij.cache_info().compiles == 1
    assert slow.is_alive()
    slow.join()


@isolated()
def test_a_child_takes_up_the_compiles_that_its_parent_had_ordered():
    def child():
        assert call().tolist() == expected
        other()
        _core.finish_builds()
        hits = ij.cache_info().hits
        other()
        assert ij.cache_info().hits == hits + 1

    other = functools.partial(ij.compile("x[i] * 3"), np.arange(9), np.zeros(2000, int))
    call, expected = order_a_long_compile()
    for _ in range(100):
        other()
    assert in_fork(child) == 0


@pytest.mark.parametrize("delay", [0, 0.002, 0.05])
def test_a_process_exits_cleanly_during_a_background_compile(delay):
    assert run_function(exit_while_compiling, delay).stderr == ""


def exit_while_compiling(delay):
    order_a_long_compile()
    time.sleep(delay)


def sums():
    """Small floating sums that are cut into pieces, with the strategy that each takes."""
    rng = np.random.default_rng(0)
    few = rng.integers(3, size=9000)
    for name, rows, index, row, dtype in [
        ("hot", 50, few, (), "f4"),
        ("hot", 20_000, few * 9000, (), "f8"),
        ("hot", 500, few[:1500] * 99, (3,), "c8"),
        ("runs", 900, np.arange(9000) // 71, (), "f4"),
        ("runs", 900, (np.arange(9000) // 90).reshape(4, -1)[:, :-3], (), "f2"),
    ]:
        values = rng.standard_normal((*index.shape, *row)).astype(dtype)
        for mode in ("raise", "fill"):
            padded = np.where(rng.random(index.shape) < 0.002 * (mode == "fill"), rows, index)
            yield name, ij.at(np.ones((rows, *row), dtype), mode=mode)[padded], values


def test_sums_keep_their_bits_from_the_interpreter_to_compiled_code():
    for name, view, values in sums():
        ij.cache_clear(disk=True)
        first = view.add(values, copy=True)
        assert ij.cache_info().compiles == 0
        _core.set_tier(1)
        try:
            assert view.add(values, copy=True).tobytes() == first.tobytes(), name
        finally:
            _core.set_tier(0)
        assert f"strategy: {name}" in view.explain("add", values)


def forbid_executable_memory():
    set_mdwe, refuse_exec_gain = 65, 1
    return ctypes.CDLL(None).prctl(set_mdwe, refuse_exec_gain, 0, 0, 0) == 0


def test_without_executable_memory_calls_are_interpreted_with_one_warning():
    ran = run_function(call_without_executable_memory, INDEXJIT_LOG="warn")
    if "unsupported" in ran.stdout:
        pytest.skip("this kernel has no PR_SET_MDWE, which came with Linux 6.3")
    assert ran.stderr.count("may not make memory executable") == 1


def call_without_executable_memory():
    rng = np.random.default_rng(0)
    view, values = ij.at(np.zeros(900))[rng.integers(900, size=90_000)], rng.random(90_000)
    assert "private in" in view.explain("add")
    compiled = view.grad(values)
    ij.cache_clear()
    if not forbid_executable_memory():
        print("unsupported")
        sys.exit()
    read, x, i = ij.compile("x[i]"), np.arange(9), np.array([4, 2])
    for _ in range(30_000):
        assert read(x, i).tolist() == [4, 2]
    check_large_calls()
    assert view.grad(values).tobytes() == compiled.tobytes()
    assert ij.cache_info().kernels == 0
