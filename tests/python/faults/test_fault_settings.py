"""The thread setting, the environment variables, logging, and how much gets compiled."""

import os
import platform
import re
import time

import numpy as np
import pytest
from fault_support import check_large_calls, isolated, pool_threads, run_python

import indexjit as ij

START = "import indexjit as ij, numpy as np; from fault_support import *\n"


def printed(code, **variables):
    return run_python(START + code, **variables).stdout.strip()


@pytest.mark.parametrize("verb", ["get", "add"])
@isolated(INDEXJIT_TIER="jit")
def test_a_thousand_sizes_compile_at_most_a_dozen_kernels(verb):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 99, (3000, 16)).astype(np.float32)
    for batch in rng.permutation(1000) + 1:
        height, start = rng.integers(1001, 3000), rng.integers(1000)
        x = table[:height].copy()
        index = rng.integers(0, height - start, batch)
        if verb == "get":
            assert np.array_equal(ij.at(x)[start:][index].get(), x[start:][index])
        else:
            added = ij.at(x)[start:][index].add(table[:batch]) - table[:height]
            assert np.array_equal(added[:, 3], np.bincount(index + start, table[:batch, 3], height))
    assert 0 < ij.cache_info().compiles <= 12


@isolated(INDEXJIT_NUM_THREADS=" 1 ")
def test_the_thread_setting_bounds_the_threads():
    assert ij.get_num_threads() == 1
    check_large_calls()
    assert pool_threads() == 0
    ij.set_num_threads(np.int8(3))
    assert ij.get_num_threads() == 3
    check_large_calls()
    while pool_threads() < 2:  # They name themselves once they run.
        time.sleep(0.001)
    assert len(os.listdir("/proc/self/task")) == 3


@isolated(INDEXJIT_NUM_THREADS="")
def test_the_default_thread_count_follows_affinity():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    assert ij.get_num_threads() == 1


@pytest.mark.parametrize(
    ("openmp", "own", "expected"),
    [("1", "", 1), (" 1,4", "", 1), ("1", "3", 3), ("999", "", None), ("many", "", None)],
)
def test_the_default_thread_count_follows_openmps(openmp, own, expected):
    code = "print(ij.get_num_threads())"
    unlimited = printed(code, OMP_NUM_THREADS="", INDEXJIT_NUM_THREADS="")
    found = printed(code, OMP_NUM_THREADS=openmp, INDEXJIT_NUM_THREADS=own)
    assert found == str(expected or unlimited)


def test_workers_leave_the_core_that_openmp_has_bound_the_caller_to():
    code = """
import os, time
everywhere = os.sched_getaffinity(0)
import torch
torch.ones(1 << 20).sum()
assert len(os.sched_getaffinity(0)) == 1
print(ij.get_num_threads())
ij.set_num_threads(2)
check_large_calls()
while pool_threads() < 1:
    time.sleep(0.001)
for task in os.listdir("/proc/self/task"):
    if open(f"/proc/self/task/{task}/comm").read() == "indexjit\\n":
        assert os.sched_getaffinity(int(task)) == everywhere
"""
    unset = {"OMP_NUM_THREADS": "", "INDEXJIT_NUM_THREADS": ""}
    unbound = printed("print(ij.get_num_threads())", **unset)
    assert printed(code, OMP_PROC_BIND="true", OMP_PLACES="threads", **unset) == unbound


@pytest.mark.parametrize("count", [0, -1, 10**6, 10**30, 1.5, "2", None])
def test_a_bad_thread_count_is_refused(count):
    before = ij.get_num_threads()
    with pytest.raises(ValueError if isinstance(count, int) else TypeError):
        ij.set_num_threads(count)
    assert ij.get_num_threads() == before


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("INDEXJIT_NUM_THREADS", value) for value in ["0", "-2", "2.5", "many", "9" * 30]),
        ("INDEXJIT_TIER", "fast"),
        ("INDEXJIT_TIER", "schn\udcffell"),
        ("INDEXJIT_CPU", "z80"),
        ("INDEXJIT_LOG", "loud"),
    ],
)
def test_a_bad_variable_is_named_each_time_and_nothing_is_written(variable, value):
    code = """
x = np.zeros(200_000)
for _ in range(2):
    try:
        ij.at(x)[np.arange(x.size)].add(1)
    except ValueError as error:
        print(ascii(error))
assert not x.any()
"""
    first, second = printed(code, **{variable: value}).splitlines()
    assert first == second
    assert first.startswith("ValueError")
    assert variable in first
    assert value[:4] in first


@pytest.mark.parametrize(
    ("tier", "compiles"),
    [
        ("", "False True"),
        ("auto", "False True"),
        ("JIT", "True True"),
        ("interpreter", "False False"),
    ],
)
def test_the_tier_decides_what_is_compiled(tier, compiles):
    code = """
check_signature(1)
small = ij.cache_info().compiles > 0
check_large_calls()
print(small, ij.cache_info().compiles > 0)
"""
    assert printed(code, INDEXJIT_TIER=tier) == compiles


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86-64")
def test_the_cpu_level_limits_the_instructions():
    code = """
check_large_calls()
print(ij.at(np.zeros((9, 64), "f4"))[np.arange(9)].explain("add", stage="asm"))
"""
    assembly = printed(code, INDEXJIT_CPU="x86-64-v2")
    assert "addps" in assembly
    assert not re.search("[yz]mm", assembly)


def test_the_cache_folder_is_chosen_or_turned_off(tmp_path):
    code = "check_signature(1); print(ij.cache_info().compiles > 0)"
    common = {"INDEXJIT_TIER": "jit", "XDG_CACHE_HOME": tmp_path / "xdg", "HOME": tmp_path / "home"}

    def compiles(folder):
        return printed(code, INDEXJIT_CACHE_DIR=folder, **common) == "True"

    assert compiles("")
    assert list(tmp_path.iterdir()) == []
    assert compiles(tmp_path / "new" / "földer one")
    assert not compiles(tmp_path / "new" / "földer one")
    assert compiles(None)
    assert any((tmp_path / "xdg" / "indexjit").iterdir())
    (tmp_path / "file").write_text("mine")
    assert compiles(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize("level", [None, "off", "error", "info", "DEBUG"])
def test_logging_is_silent_unless_asked_and_then_reports_each_compile(level):
    ran = run_python(
        START + "check_large_calls(); print(ij.cache_info().compiles)", INDEXJIT_LOG=level
    )
    if level in ("info", "DEBUG"):
        reports = re.findall(r"compiled in \d+ .*kernel.*because", ran.stderr)
        assert len(reports) == int(ran.stdout) > 0
    else:
        assert ran.stderr == ""


def test_logging_survives_a_closed_stderr():
    assert printed("os.close(2); check_large_calls(); print('ok')", INDEXJIT_LOG="info") == "ok"
