"""Runs test bodies in fresh processes, where a crash or a hang fails one test and no more."""

import contextlib
import ctypes
import functools
import mmap
import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np

import indexjit as ij

# Only a hang takes this long.
TIMEOUT = 300


def run_python(code, **variables):
    """Runs code with no disk cache and only the given settings, and requires a clean exit."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("INDEXJIT_")}
    environment |= {"INDEXJIT_CACHE_DIR": "", "OPENBLAS_NUM_THREADS": "1", **variables}
    with subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", code],
        env={name: str(value) for name, value in environment.items() if value is not None},
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)  # With any children that it forked.
            raise
    assert process.returncode == 0, f"exit status {process.returncode}\n{output}{errors}"
    return subprocess.CompletedProcess(code, 0, output, errors)


def run_function(function, *arguments, **variables):
    module = function.__module__
    return run_python(f"import {module}; {module}.{function.__name__}(*{arguments!r})", **variables)


def isolated(**variables):
    """Moves a test to its own process. Its parameters have to be literals."""

    def decorate(test):
        @functools.wraps(test)
        def spawn(**given):
            module = test.__module__
            call = f"import {module}; {module}.{test.__name__}.__wrapped__(**{given!r})"
            run_python(call, **variables)

        return spawn

    return decorate


def in_fork(function):
    """The exit status of a forked child: what the function returns, 1 if it raises, or -signal."""
    child = os.fork()
    if child == 0:
        try:
            os._exit(function() or 0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def check_signature(number):
    """Runs a small statement, whose kernel differs for every number, and checks its result."""
    text, operators = "x[i]", []
    while number:
        number, digit = divmod(number - 1, 3)
        operators.append("+-*"[digit])
        text = f"({text} {operators[-1]} y[i])"
    x, y, i = np.arange(9), np.arange(2, 11), np.array([8, 0, 3, -2])
    expected = x[i]
    for operator in operators:
        expected = {"+": np.add, "-": np.subtract, "*": np.multiply}[operator](expected, y[i])
    operands = (x, i, y) if operators else (x, i)
    assert np.array_equal(ij.compile(text)(*operands), expected), text


def check_large_calls():
    """Runs and checks a read and a sum that are large enough for threads."""
    x = np.arange(200_000)
    i = x * 7919 % 1000
    assert np.array_equal(ij.at(x)[i].get(), i)
    assert np.array_equal(ij.at(np.zeros(1000, int))[i].add(x), np.bincount(i, x))


def pool_threads():
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # The thread has just ended.
            names.append((task / "comm").read_text().strip())
    return names.count("indexjit")


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def fenced(shape, dtype):
    """Zeros that fill whole pages, between two pages that fault when touched."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    assert size % mmap.PAGESIZE == 0
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (memory, memory[-mmap.PAGESIZE :]):
        address, length = ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, length, 0) == 0
    return memory[mmap.PAGESIZE : -mmap.PAGESIZE].view(dtype).reshape(shape)
