"""What indexjit.dask asks of Dask's blocks and settings, and the keys that it gives tasks."""

import os
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest

import indexjit.dask as ijd

GOOD = np.array([1, 2, 3])
MASK = np.array([True, False, True])


def declared(block, like):
    """A Dask array whose second block is `block`, and that claims two blocks like `like`."""
    array = da.from_delayed(dask.delayed(block), like.shape, like.dtype)
    return da.concatenate([da.from_array(like), array])


def index(chunks=3):
    return da.arange(6, chunks=chunks)


# Each role that an operand can have. Chunks of 2 make Dask cut the operand before we see it.
USES = {
    "read table": ("x", lambda bad: ijd.get(bad, index())),
    "read one chunk": ("x", lambda bad: ijd.get(bad, [4])),
    "read slice": ("x", lambda bad: ijd.get(bad, slice(1, None))),
    "written table": ("x", lambda bad: ijd.add(bad, index(), 1)),
    "unwritten chunk": ("x", lambda bad: ijd.set(bad, [0], 1)),
    "read index": ("an index", lambda bad: ijd.get(index(), bad)),
    "cut index": ("an index", lambda bad: ijd.add(index(), bad, index(2))),
    "values": ("the values", lambda bad: ijd.add(index(), index(), bad)),
    "cut values": ("the values", lambda bad: ijd.max(index(), index(2), bad)),
    "broadcast values": ("the values", lambda bad: ijd.add(np.zeros((2, 6), int), [0], bad)),
    "data": ("the data", lambda bad: ijd.sum(bad, by=ijd.groups(index(), 6))),
    "cut data": ("the data", lambda bad: ijd.var(bad, by=ijd.groups(index(2), 6))),
    "labels": ("the labels", lambda bad: ijd.mean(index(), by=ijd.groups(bad, 6))),
    "where": ("where=", lambda bad: ijd.min(index(), by=ijd.groups(index(), 6), where=bad)),
}
FAULTS = {
    "masked": (lambda a: np.ma.array(a, mask=[0, 1, 0]), TypeError, "plain .* MaskedArray"),
    "not an array": (lambda a: None, TypeError, "plain .* NoneType"),
    "dtype": (lambda a: a + 0.5, TypeError, "has dtype float64, but .* declares (int64|bool)"),
    "short": (lambda a: a[:1], ValueError, r"has shape \(1,\), but .* declares \(3,\)"),
    "long": (lambda a: np.tile(a, 2), ValueError, r"has shape \(6,\)"),
    "rank": (lambda a: a[None], ValueError, r"has shape \(1, 3\)"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_block_that_differs_from_its_meta_is_named(use, fault):
    (role, call), (spoil, error, message) = USES[use], FAULTS[fault]
    like = MASK if use == "where" else GOOD
    lazy = call(declared(spoil(like), like))
    with pytest.raises(error, match=rf"block \(1,\) of {role} .*{message}"):
        lazy.compute(scheduler="synchronous")


def test_blocks_may_be_scalars_or_mapped_or_in_another_byte_order(tmp_path):
    mapped = np.memmap(tmp_path / "block", GOOD.dtype, "w+", shape=3)
    mapped[:] = GOOD
    for block in (mapped, GOOD.astype(GOOD.dtype.newbyteorder())):
        assert ijd.get(declared(block, GOOD), index()).compute().tolist() == [1, 2, 3] * 2
    number = da.from_delayed(dask.delayed(2), (), int)
    assert ijd.add(GOOD, number, number).compute().tolist() == [1, 2, 5]
    words = da.from_array(np.array(["a", "bcd"]))
    assert ijd.set(words, 1, words[0]).compute().tolist() == ["a", "a"]


CALLS = """
import dask.array as da, numpy as np, indexjit.dask as ijd
x, i = np.arange(12.0).reshape(4, 3), np.array([3, 0, 0, 1])
calls = [
    ijd.get(da.ones((4, 3), chunks=2), i),
    ijd.get(x, (i, slice(2)), mode="fill", fill_value=2),
    ijd.get(x, x > 3),
    ijd.set(x, [1], [1, 2, 3]),
    ijd.add(x, da.from_array(i, 2), x),
    ijd.min(x, i[:0], 1.5),
    ijd.var(da.from_array(x, 2), by=ijd.groups(i), where=x[0] > 0, empty=0),
]
keys = [sorted(map(str, call.dask)) for call in calls]
"""


def run_python(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)


def test_equal_calls_have_equal_keys_in_any_process():
    first, second = {}, {}
    exec(CALLS, first)
    exec(CALLS, second)
    assert first["keys"] == second["keys"]
    assert run_python(CALLS + "print(keys)", PYTHONHASHSEED="1").stdout == f"{first['keys']}\n"


def test_keys_follow_the_elements_and_not_their_order_in_memory():
    x = np.arange(9).reshape(3, 3)
    names = [ijd.get(each, [0]).name for each in (x, np.asfortranarray(x), x.T, x.view(np.uint64))]
    assert names[0] == names[1]
    assert len({names[0], names[2], names[3]}) == 3


def test_a_numpy_operand_is_read_at_the_call():
    i = np.array([0, 1])
    before = ijd.get(GOOD, i)
    i[0] = 2
    results = dask.compute(before, ijd.get(GOOD, i))
    assert [result.tolist() for result in results] == [[1, 2], [3, 2]]


def test_calls_that_differ_in_an_option_have_different_keys():
    x, i = da.arange(6.0, chunks=3), da.from_array([0, 1, -1, 7, 1, 2], 3)
    by = ijd.groups(i, 8)
    options = [{"mode": mode} for mode in ("raise", "wrap", "clip", "fill")]
    options += [{"padding": 1}, {"padding": 2}, {"wrap_negative": False}]
    calls = [ijd.get(x, i, **each) for each in options]
    calls += [ijd.add(x, i, 1, **each) for each in options]
    calls += [ijd.get(x, i, mode="fill", fill_value=fill) for fill in (1, -0.0)]
    calls += [ijd.sum(x, by=by, **each) for each in ({}, {"empty": 1}, {"dtype": np.float32})]
    calls += [ijd.var(x, by=by, **each) for each in ({}, {"correction": 1}, {"where": x > 1})]
    calls += [ijd.sum(x, by=each) for each in (ijd.groups(i, 9), ijd.groups(i, 8, mode="fill"))]
    assert len({call.name for call in calls}) == len(calls)


def test_query_planning_is_refused_with_the_reason():
    code = """
import dask.array as da, indexjit.dask as ijd
x = da.arange(3)
for call in (lambda: ijd.get(x, x), lambda: ijd.add([1], 0, 1), lambda: ijd.groups(x, 3)):
    try:
        call()
    except NotImplementedError as error:
        print(error)
"""
    lines = run_python(code, DASK_ARRAY__QUERY_PLANNING="True").stdout.splitlines()
    assert len(lines) == 3
    assert all("array.query-planning=True" in line and "Set it to False" in line for line in lines)
