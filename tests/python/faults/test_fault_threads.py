"""Threads, fork, signals and exit."""

import functools
import itertools
import mmap
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fault_support import (
    check_large_calls,
    check_signature,
    in_fork,
    isolated,
    pool_threads,
    run_function,
)

import indexjit as ij

CACHE_ENTRIES = 1024


def together(*jobs):
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run, jobs))


@isolated(INDEXJIT_NUM_THREADS=4)
def test_a_child_forked_after_threaded_calls_starts_its_own_threads():
    def child():
        assert pool_threads() == 0
        check_large_calls()
        while pool_threads() == 0:  # They name themselves once they run.
            time.sleep(0.001)
        return in_fork(check_large_calls)

    check_large_calls()
    assert in_fork(child) == 0
    check_large_calls()


@isolated(INDEXJIT_NUM_THREADS=4, INDEXJIT_TIER="jit")
def test_fork_while_other_threads_compile_and_run():
    done = threading.Event()
    current = [0]

    def compile_on():
        while not done.is_set():
            current[0] += 1
            check_signature(current[0])

    def run_on():
        while not done.is_set():
            check_large_calls()

    def child():
        check_signature(current[0])  # The very kernel that the parent was working on.
        check_signature(5000)
        check_large_calls()

    def fork_on():
        try:
            for _ in range(6):
                seen = current[0]
                while current[0] == seen:
                    time.sleep(0.002)
                assert in_fork(child) == 0
        finally:
            done.set()

    check_large_calls()
    together(compile_on, run_on, fork_on)


@isolated(INDEXJIT_NUM_THREADS=4, INDEXJIT_TIER="jit")
def test_sixteen_threads_compile_each_kernel_once():
    def work(first):
        for number in range(8):
            check_signature((first + number) % 8)
        check_large_calls()

    together(*(functools.partial(work, first) for first in range(16)))
    shared = ij.cache_info().compiles
    ij.cache_clear()
    work(0)
    assert shared == ij.cache_info().compiles >= 8


@isolated(INDEXJIT_NUM_THREADS=4)
def test_sixteen_threads_call_while_the_cache_evicts():
    """Small calls take up entries without compiling, which pushes out the kernels in use."""
    x, i = np.arange(50_000.0), np.arange(50_000)[::-1].copy()
    plan = ij.compile("x[i]")
    sizes = itertools.count(40_000)
    numbers = itertools.count()

    def work():
        while (number := next(numbers)) < 5 * CACHE_ENTRIES:
            check_signature(number)
            if number % 16 == 0:
                assert np.array_equal(plan(x, i), i)
            if number % (CACHE_ENTRIES + 200) == 0:
                size = next(sizes)
                assert np.array_equal(ij.at(x)[i[:size]].get(dtype="f4"), i[:size])

    together(*[work] * 16)
    counts = ij.cache_info()
    assert counts.kernels < counts.compiles, "nothing was evicted"


@pytest.mark.parametrize("disk", [False, True])
def test_sixteen_threads_call_while_the_cache_is_cleared(disk, tmp_path):
    folder = tmp_path if disk else ""
    run_function(call_while_clearing, disk, INDEXJIT_TIER="jit", INDEXJIT_CACHE_DIR=folder)


def call_while_clearing(disk):
    done = threading.Event()
    rounds = [0]

    def work(number):
        while not done.is_set():
            check_signature(number % 2)
            check_large_calls()
            rounds[0] += 1

    def clear():
        try:
            for turn in range(8):
                goal = rounds[0] + 8
                while rounds[0] < goal:
                    time.sleep(0.001)
                ij.cache_clear(disk=disk and turn % 2 == 1)
                ij.set_num_threads(turn % 4 + 1)
        finally:
            done.set()

    together(clear, *(functools.partial(work, number) for number in range(16)))


@pytest.mark.parametrize("work", ["calls", "compiles"])
@pytest.mark.parametrize("lingers", [False, True])
def test_the_interpreter_exits_cleanly_with_work_in_flight(work, lingers):
    ran = run_function(leave_running, work, lingers, INDEXJIT_NUM_THREADS=4, INDEXJIT_TIER="jit")
    assert ran.stderr == ""


def leave_running(work, lingers):
    started = threading.Semaphore(0)

    def forever(first):
        x = np.arange(2_000_000)
        for number in itertools.count(first):
            if work == "calls":
                ij.at(x)[x].get()
            else:
                check_signature(number)
            started.release()

    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    for first in (0, 100, 200):
        threading.Thread(target=forever, args=(first,), daemon=True).start()
    for _ in range(4):
        started.acquire()
    if lingers:  # Calls then end while the interpreter is being torn down, and want the GIL back.
        sys.lingering = Slow()


@isolated(INDEXJIT_NUM_THREADS=4)
def test_ctrl_c_during_a_write_waits_for_its_end():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    repeats = 50_000
    x = np.zeros(1000)
    index = np.broadcast_to(np.arange(1000), (repeats, 1000))

    def interrupt_midway():
        while x[0] % repeats == 0:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    def add_forever():
        threading.Thread(target=interrupt_midway).start()
        while True:
            ij.at(x)[index].add(1.0, ordered=True)

    with pytest.raises(KeyboardInterrupt):
        add_forever()
    assert x[0] > 0
    assert x[0] % repeats == 0
    assert (x == x[0]).all()
    check_large_calls()


@isolated(INDEXJIT_TIER="jit")
def test_ctrl_c_during_compiles_leaves_the_compiler_usable():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    reached = [0]

    def compile_forever():
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        for reached[0] in itertools.count():
            check_signature(reached[0])

    with pytest.raises(KeyboardInterrupt):
        compile_forever()
    check_signature(reached[0])
    check_signature(reached[0] + 1)


@isolated(INDEXJIT_NUM_THREADS=1)
def test_long_calls_release_the_gil_and_short_ones_keep_it():
    ticks = [0]

    def tick():
        while True:
            ticks[0] += 1
            time.sleep(0.0001)

    def lets_others_run(call):
        call()
        before = ticks[0]
        return any(call() is None or ticks[0] > before for _ in range(2000))

    x, out = np.zeros(1 << 20), np.zeros(1 << 20)
    i, mask, few = np.arange(1 << 20), np.ones(1 << 20, bool), np.arange(4)
    plan = ij.compile("x[i] += y[i]")
    calls = {
        "get": lambda: ij.at(x)[i].get(out=out),
        "mask": lambda: ij.at(x)[mask].get(out=out),
        "set": lambda: ij.at(x)[i].set(out),
        "grad": lambda: ij.at(x)[i].grad(x, out=out),
        "plan": lambda: plan(x, i, out),
    }
    short = ij.compile("x[i]")
    short.prepare(x, few)
    sys.setswitchinterval(1000)  # The other thread now runs only when this one lets it.
    threading.Thread(target=tick, daemon=True).start()
    for name, call in calls.items():
        assert lets_others_run(call), name
    assert not lets_others_run(lambda: short(x, few))


def read_a_truncated_file(path):
    x = np.memmap(path, np.int64, "w+", shape=1 << 21)
    index = np.arange(len(x))[::-1].copy()
    check_large_calls()
    ij.at(x)[index].get()
    # Workers start with the first indices. Only one task may fault, since a second fault would end
    # the process while the handler is still writing.
    os.truncate(path, x.nbytes - mmap.PAGESIZE)
    ij.at(x)[index].get()


def test_a_fault_on_a_worker_reaches_the_handler(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)Fatal Python error: Bus error.*truncated_file"):
        run_function(read_a_truncated_file, str(tmp_path / "x"), INDEXJIT_NUM_THREADS=2)


@isolated(INDEXJIT_NUM_THREADS=2, INDEXJIT_TIER="jit")
def test_workers_block_only_the_signals_that_they_cannot_cause():
    check_large_calls()
    while pool_threads() == 0:  # A worker names itself once it runs.
        check_large_calls()
    statuses = [task.read_text() for task in Path("/proc/self/task").glob("*/status")]
    (worker,) = (status for status in statuses if status.startswith("Name:\tindexjit\n"))
    mask = int(re.search(r"SigBlk:\t(\w+)", worker)[1], 16)
    blocked = {number for number in signal.Signals if mask >> number - 1 & 1}
    assert {signal.SIGINT, signal.SIGTERM, signal.SIGALRM} <= blocked
    assert not {signal.SIGBUS, signal.SIGSEGV, signal.SIGFPE, signal.SIGILL} & blocked
