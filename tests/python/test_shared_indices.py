"""Indices that every row takes, which a stage in front works out once."""

import numpy as np
import pytest
from arrays import assert_same

import indexjit as ij

COUNT = 700
LAYOUTS = {
    "dense": np.s_[:, :30, :8],
    "reversed": np.s_[::-1, 29::-1, 7::-1],
    "stepped": np.s_[:, ::2, ::3],
    "mixed": np.s_[:, 59::-2, :8],
}


def arguments(layout="dense", dtype="i8"):
    rng = np.random.default_rng(0)
    x = rng.integers(-99, 99, (12, 60, 24)).astype(dtype)[LAYOUTS[layout]]
    i, j = rng.integers(-30, 30, COUNT), rng.integers(-8, 8, COUNT).astype("i2")
    return x, i, j, rng.integers(-9, 9, (12, COUNT)).astype(dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "text", ["x[:, i, j]", "x[:, 3, j[i]] * v", "x[:, i // 3, 0]", "x[:, i[None, :], j[None, :]]"]
)
def test_reads(tier, layout, text):
    names = dict(zip("xijv", arguments(layout), strict=True))
    plan = ij.compile(text)
    given = {name: names[name] for name in plan.parameters}
    assert "indices0" in plan.explain(**given)
    assert_same(plan(**given), eval(text, names))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
def test_writes(tier, layout, dtype):
    x, i, j, v = arguments(layout, dtype)
    expected = x.copy()
    np.add.at(expected, np.s_[:, i, j], v)
    assert "indices0" in ij.at(x)[:, i, j].explain("add", v)
    assert_same(ij.at(x)[:, i, j].add(v), expected)
    expected[:, i, j] = v
    assert_same(ij.at(x)[:, i, j].set(v), expected)


def test_an_index_into_an_axis_of_one_element_is_still_checked(tier):
    x, _, j, v = arguments()
    x, i = x[:, :1], -(np.arange(COUNT) % 2)
    view, before = ij.at(x)[:, i, j], x.copy()
    assert "indices0" in view.explain()
    assert_same(view.get(), x[:, i, j])
    i[-1] = 1
    for call in (view.get, lambda: view.add(v)):
        with pytest.raises(IndexError, match=r"index 1 \(at position 699\) .* axis 1 with size 1"):
            call()
    assert_same(x, before)


@pytest.mark.parametrize("mode", ["clip", "wrap"])
def test_modes(tier, mode):
    x, i, j, _ = arguments()
    i, j = 3 * abs(i), 3 * abs(j)
    joined = np.ravel_multi_index((i, j), x.shape[1:], mode)
    assert_same(ij.at(x, mode=mode)[:, i, j].get(), x.reshape(12, -1)[:, joined])


def test_a_sum_has_the_bits_of_one_by_the_joined_index(compiled):
    rng = np.random.default_rng(0)
    x, v = np.zeros((6, 5, 4), "f4"), rng.standard_normal((6, 50_000), "f4")
    i, j = rng.integers(0, 5, 50_000), rng.integers(0, 4, 50_000)
    sums = ij.at(x)[:, i, j].grad(v)
    assert_same(sums.reshape(6, 20), ij.at(x.reshape(6, 20))[:, 4 * i + j].grad(v))


def test_a_bad_index_is_named_and_nothing_is_written(tier):
    x, i, j, v = arguments()
    before = x.copy()
    j[-1] = 8
    with pytest.raises(
        IndexError, match=r"index 8 \(at position 699\) is out of bounds for axis 2"
    ):
        ij.at(x)[:, i, j].add(v)
    assert_same(x, before)


def test_indices_are_read_before_any_line_writes_over_them(tier):
    x, i, j, v = arguments()
    expected = x.copy()
    np.add.at(expected, np.s_[:, i, j], v)
    ij.compile("k[:] = 0; x[:, i, j] += v")(i[::-1], x, i, j, v)
    assert_same(x, expected)


def test_indices_and_values_may_lie_in_the_destination(tier):
    x = np.random.default_rng(0).integers(0, 30, (8, 30, 30))
    i, j, v = x[0].reshape(-1), x[1].reshape(-1), x.reshape(8, -1)
    expected = x.copy()
    np.add.at(expected, np.s_[:, i.copy(), j.copy()], v.copy())
    assert_same(ij.at(x)[:, i, j].add(v), expected)
