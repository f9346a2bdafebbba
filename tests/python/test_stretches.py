"""Scatters to stretches of a table, `x[starts[:, None] + arange(n)]`, which go in vectors."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

SIZE, LENGTH = 5000, 131


def stretches():
    """They overlap, reach both ends, count from the end, and wrap around from -1 to 0."""
    rng = np.random.default_rng(0)
    starts = np.r_[rng.integers(-SIZE, SIZE - LENGTH, 300), -SIZE, -LENGTH, -7, 0, SIZE - LENGTH]
    return rng.standard_normal(SIZE, "f4"), starts, rng.standard_normal((len(starts), LENGTH), "f4")


@pytest.mark.parametrize(("symbol", "ufunc"), [("+=", np.add), ("max=", np.maximum), ("=", None)])
def test_each_element_gets_its_updates_in_order(force, symbol, ufunc):
    force("direct")
    x, starts, values = stretches()
    plan = ij.compile(f"x[starts[:, None] + arange({LENGTH})] {symbol} v", ordered=symbol == "+=")
    expected = x.copy()
    for index, row in zip(starts[:, None] + np.arange(LENGTH), values, strict=True):
        expected[index] = ufunc(expected[index], row) if ufunc else row
    x, starts, values = map(fenced, (x, starts, values))
    assert_same(plan(x, starts, values), expected)
    for starts[-1], bad in [(SIZE - LENGTH + 1, SIZE), (-SIZE - 1, -SIZE - 1)]:
        with pytest.raises(IndexError, match=f"index {bad} "):
            plan(x, starts, values)
    assert_same(x, expected)


def test_one_thread_takes_long_stretches_of_a_large_table_unless_there_are_many(set_threads):
    x, starts = np.empty(1 << 23, "f4"), np.random.default_rng(0).integers(0, 1 << 22, 1 << 16)
    plan = ij.compile("x[starts[:, None] + arange(64)] += 1.5")
    for threads, is_direct in [(2, True), (64, False)]:
        set_threads(threads)
        assert ("strategy: direct" in plan.explain(x, starts)) == is_direct
