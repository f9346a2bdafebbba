"""Scatters along a last axis, whose passes run side by side and still keep their order."""

import numpy as np
import pytest
from arrays import assert_same, fenced, numbered
from model import scatter

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

COUNT = 9001


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
@pytest.mark.parametrize("passes", [2, 3, 4, 7, 41])
def test_sums_keep_the_order_of_each_pass(set_threads, passes, dtype):
    rng = np.random.default_rng(0)
    x, v = (rng.standard_normal((passes, n)).astype(dtype) for n in (50, COUNT))
    plan = ij.compile("x[:, i] += v", ordered=True)
    for index in (rng.integers(-50, 50, COUNT), rng.integers(2, size=COUNT)):
        expected = x.copy()
        np.add.at(expected, (slice(None), index), v)
        for threads in (1, 2, 3, 40):
            set_threads(threads)
            arguments = fenced(x), fenced(index), fenced(v)
            assert f"{min(passes, 4)} passes abreast" in plan.explain(*arguments)
            assert_same(plan(*arguments), expected)


@pytest.mark.parametrize("verb", ["min", "max"])
@pytest.mark.parametrize("passes", [3, 9])
def test_extremes_heed_nans_and_the_signs_of_zeros(force, passes, verb):
    force("direct")
    rng = np.random.default_rng(0)
    side = 1 if verb == "min" else -1
    v = side * (1 + rng.random((passes, COUNT), "f4"))
    special = rng.random(v.shape) < 0.01
    v[special] = rng.choice([0.0, -0.0, 0.0, -0.0, np.nan], special.sum())
    x, index = np.full((passes, 60), side * 9, "f4"), rng.integers(60, size=COUNT)
    expected = scatter(verb, x, numbered(*x.shape)[:, index], v)
    view = ij.at(x)[:, index]
    assert "passes abreast" in view.explain(verb, v)
    assert_same(getattr(view, verb)(v), expected)


def test_values_may_be_looked_up_and_a_bad_index_writes_nothing():
    rng = np.random.default_rng(0)
    y, x = np.zeros((6, 30), "f4"), rng.integers(9, size=(6, 20)).astype("f4")
    d, s, w = rng.integers(30, size=COUNT), rng.integers(20, size=COUNT), np.ones(COUNT, "f4")
    plan, expected = ij.compile("y[:, d] += w * x[:, s]"), y.copy()
    np.add.at(expected, (slice(None), d), x[:, s])
    assert "passes abreast" in plan.explain(y, d, w, x, s)
    assert_same(plan(y, d, w, x, s), expected)
    s[-1] = 20
    with pytest.raises(IndexError, match=f"position {COUNT - 1}"):
        plan(y, d, w, x, s)
    assert_same(y, expected)
