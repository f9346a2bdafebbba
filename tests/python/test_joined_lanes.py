"""Loops that look values up one position at a time, and compute on several in one vector."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

COUNT = 9003
WARP = """
    i := int(y); j := int(x); a := (y - floor(y))[:, None]; b := (x - floor(x))[:, None]
    top := m[i, j] + b * m[i, j + s]; low := m[i + 1, j + s] - b * m[i + 1, j]
    top + a * low
"""


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        "a * x[i] + b",
        "where(a > 0, x[i], b[::-1])",
        "sqrt(abs(x[i])) / (abs(x[j]) + 1)",
        "a * x[i] * x[i[3]] * (i < 20)",
        "(x[i // (j % 3 + 1)] * a).astype(float32)",
        "t[:, i] * a - b",
        "a * x[i] + b * x[j] + a * b - x[i] * x[j] * a + b * b * a",
        "(x[i] * a).astype(int32) * j + i * i * j + (j >> 2) * i - j * 3",
    ],
)
def test_arithmetic_on_gathered_scalars(retune, text, dtype):
    rng = np.random.default_rng(0)
    names = {name: fenced(rng.integers(-9, 10, COUNT).astype(dtype)) for name in "abx"}
    names |= {name: fenced(rng.integers(COUNT, size=COUNT)) for name in "ij"}
    names["t"] = np.stack([names["x"], -names["x"]]).astype(dtype)
    names["i"][[2, 700, 701, 5003]] = -1  # These leave the lean loop.
    expected = eval(text, vars(np) | {"abs": abs}, names)
    plan = ij.compile(text)
    for cache in 1 << 24, 1 << 10:
        retune(core_cache=cache)
        assert_same(plan(*(names[name] for name in plan.parameters)), expected)


@pytest.mark.parametrize("options", [{"mode": "fill"}, {"padding": 99}])
def test_a_void_scalar_leaves_its_neighbours_alone(options):
    a, x = np.arange(COUNT, dtype="f4"), np.arange(50, dtype="f4")
    i = np.where(np.arange(COUNT) % 301 == 6, 99, np.arange(COUNT) % 50)
    y = np.ones(COUNT, "f4")
    ij.compile("y[:] += a * x[i]", fill_value=0, **options)(y, a, x, i)
    assert_same(y, 1 + a * np.where(i == 99, 0, x[i % 50]))


@pytest.mark.parametrize("position", [0, 1, 6, 4099, COUNT - 1])
def test_a_bad_index_in_any_lane_raises(position):
    a, i = np.ones(COUNT), np.zeros(COUNT, int)
    i[position] = COUNT
    for view in a * ij.at(a)[i], ij.sum(a * ij.at(a)[i], by=ij.segments([0, 7, COUNT])):
        with pytest.raises(IndexError, match=rf"position {position}\)"):
            view.get()


@pytest.mark.parametrize(
    ("width", "dtype"),
    [
        (2, "f8"),
        (2, "u1"),
        (3, "u1"),
        (3, "f4"),
        (3, ">f4"),
        (4, "u1"),
        (4, "f4"),
        (5, "f2"),
        (8, "f4"),
    ],
)
def test_the_channels_of_neighbouring_pixels(width, dtype):
    rng = np.random.default_rng(1)
    plan = ij.compile(WARP)
    for shift, at_end in (1, True), (-1, False), (2, True), (0, False):
        m = fenced(rng.integers(200, size=(30, 41, width)).astype(dtype), at_end)
        low, high = max(-shift, 0), 41 - max(shift, 0)
        y, x = (
            np.float32(rng.integers(4 * a, 4 * b, COUNT) / 4) for a, b in [(0, 29), (low, high)]
        )
        y[:2], x[:2] = (0, 28), (low, high - 1)  # The array's first and last pixels.
        y[4000] = -3
        i, j, a, b = np.int64(y), np.int64(x), y[:, None] % 1, x[:, None] % 1
        expected = m[i, j] + b * m[i, j + shift] + a * (m[i + 1, j + shift] - b * m[i + 1, j])
        assert_same(plan(y=y, x=x, m=m, s=shift), expected, shift)
    y[77] = 29
    with pytest.raises(IndexError, match=r"index 30 .*position 77"):
        plan(y=y, x=x, m=m, s=0)


@pytest.mark.parametrize("width", [3, 4, 7])
def test_neighbouring_rows_beside_other_arrays(width):
    rng = np.random.default_rng(2)
    t, v, y = (fenced(random_array(rng, (n, width), "f4")) for n in (60, COUNT, COUNT))
    i, bias, w = rng.integers(59, size=COUNT), fenced(t[0]), fenced(v[:, 0])
    change = np.where(w[:, None] > 0, t[i + 1] - t[i], v) * bias + t[5]
    expected = y + change
    ij.compile("y[:] += where(w[:, None] > 0, t[i + 1] - t[i], v) * bias + t[5]")(
        y, w, t, i, v, bias
    )
    assert_same(y, expected)
    assert_same((ij.at(t)[i] < ij.at(t)[ij.at(i) + 1]).get(), t[i] < t[i + 1])
    assert_same(
        (ij.at(t)[i] * w[i, None] + ij.at(t)[ij.at(i) + 1]).get(), t[i] * w[i, None] + t[i + 1]
    )
