"""Totals that the segmented loop divides, or rounds to halves, as it stores them."""

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij

HALVES = [np.float16, ml_dtypes.bfloat16]
ROUNDED = "at half that offset"


def noise(rng, shape, dtype):
    return fenced(rng.standard_normal(shape).astype(dtype))


def lengths_for(rng, width):
    """Empty and short segments, some of several blocks, and some of several chunks."""
    long = max(2 * 16_384 // width, 512) + 30
    return np.array([0, 3, long, long + 1, 0, 0, 1, 9, 17, 40, *rng.integers(4, size=30), long, 0])


@pytest.mark.parametrize(
    ("name", "width", "dtype"),
    [
        ("sum", 3, 0),
        ("sum", 64, 1),
        ("sum", 421, 0),
        ("mean", 16, 1),
        ("mean", 200, 0),
        ("max", 37, 1),
        ("min", 32, 0),
    ],
)
def test_halves_by_offsets_are_the_float32_totals_rounded_once(set_threads, name, width, dtype):
    rng, dtype = np.random.default_rng(width), HALVES[dtype]
    by = ij.segments(offsets := fenced(np.cumsum([2, *lengths_for(rng, width)])))
    x, i = noise(rng, (50, width), dtype), rng.integers(50, size=offsets[-1] + 3)
    x[7, 1], x[8, 2] = np.nan, np.inf
    for options in {}, {"empty": -3}:
        view = getattr(ij, name)(ij.at(x)[i], by=by, **options)
        assert ROUNDED in view.explain()
        wide = getattr(ij, name)(ij.at(x.astype(np.float32))[i], by=by, **options).get()
        assert_same(on_each_path(view.get, set_threads), wide.astype(dtype))


@pytest.mark.parametrize("shape", [(40, 4, 96), (3, 600, 80), (2, 9, 1100), (2, 1100, 520)])
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_float32_terms_along_an_axis_are_rounded_once(set_threads, name, shape):
    rng = np.random.default_rng(1)
    y, i = noise(rng, (30, shape[2]), np.float16), rng.integers(30, size=shape[:2])
    w = rng.integers(1, 4, (*shape[:2], 1)).astype(np.float32)
    wide = getattr(ij, name)(w * ij.at(y)[i], axis=1)
    view = wide.astype(np.float16)
    assert ROUNDED in view.explain()
    assert_same(on_each_path(view.get, set_threads), wide.get().astype(np.float16))
    exact = getattr(np, name)(w * y[i].astype(float), axis=1)
    np.testing.assert_allclose(view.get(), exact, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", [(50, 3, 12), (3, 5000, 12), (3, 20_000), (2, 700, 500)])
def test_a_mean_along_an_axis_divides_each_total_once(set_threads, shape):
    v = fenced(np.random.default_rng(2).integers(-9, 10, shape).astype(np.float32))
    view = ij.mean(v, axis=1)
    assert "over the segment's length" in view.explain()
    assert_same(on_each_path(view.get, set_threads), v.sum(1) / np.float32(shape[1]))


def test_heads_and_leading_axes(set_threads):
    rng = np.random.default_rng(3)
    offsets = np.cumsum([0, *lengths_for(rng, 32)])
    a, v = noise(rng, (offsets[-1], 4, 1), np.float32), noise(rng, (offsets[-1], 4, 8), np.float32)
    by = ij.segments(offsets)
    for wide in ij.sum(a * ij.at(v), by=by), ij.mean(v.transpose(1, 0, 2).copy(), 1, by=by):
        view = wide.astype(np.float16)
        assert ROUNDED in view.explain()
        assert_same(on_each_path(view.get, set_threads), wide.get().astype(np.float16))


@pytest.mark.parametrize("width", [64, 48, 1024])
def test_rounded_totals_may_be_streamed(compiled, retune, width):
    retune(shared_cache=1 << 16, core_cache=1 << 12)
    rng = np.random.default_rng(4)
    x, i = rng.integers(-9, 10, (99, width)).astype(np.float16), rng.integers(99, size=(3000, 2))
    assert_same(ij.sum(ij.at(x)[i], axis=1).get(), x[i].sum(1))
