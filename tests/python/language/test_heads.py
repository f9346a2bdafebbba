"""Rows that come in heads, each with a weight of its own, as in graph attention."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path
from reduction_model import labels_of

import indexjit as ij

SHAPES = [(2, 2), (3, 5), (4, 16), (7, 8), (19, 4), (3, 24), (2, 64)]
JOINED = "with all heads in one pass"


def edges(rng, nodes=40):
    """Segments that are empty, short, and long enough to be cut, with elements outside them."""
    offsets = fenced(2 + np.cumsum([0, 0, 3, 1, 700, 0, 17, 16, 33, 0]))
    return offsets, fenced(rng.integers(-nodes, nodes, offsets[-1] + 3))


def by_segments(ufunc, start, terms, offsets):
    totals = np.full((len(offsets) - 1, *terms.shape[1:]), start, terms.dtype)
    labels = labels_of(offsets, len(terms))
    ufunc.at(totals, labels[labels >= 0], terms[labels >= 0])
    return totals


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize(("heads", "width"), SHAPES)
def test_weighted_heads_are_summed_in_one_pass(compiled, heads, width, dtype):
    rng = np.random.default_rng(0)
    offsets, src = edges(rng)
    a = fenced(random_array(rng, (len(src), heads), dtype))
    v = fenced(random_array(rng, (40, heads, width), dtype))
    plan = ij.compile("sum(a[:, :, None] * v[src], by=segments(offsets))")
    assert JOINED in plan.explain(a, v, src, offsets)
    expected = by_segments(np.add, 0, a[:, :, None] * v[src], offsets)
    np.testing.assert_array_equal(plan(a, v, src, offsets), expected)


@pytest.mark.parametrize(("heads", "width"), [(3, 5), (5, 16)])
def test_heads_round_alike_on_every_path(set_threads, heads, width):
    rng = np.random.default_rng(1)
    offsets, src = edges(rng)
    a = rng.standard_normal((len(src), heads), np.float32)
    v = rng.standard_normal((40, heads, width), np.float32)
    view = ij.sum(ij.at(a)[:, :, None] * ij.at(v)[src], by=ij.segments(offsets))
    expected = by_segments(np.add, 0, a[:, :, None] * v[src].astype("f8"), offsets)
    np.testing.assert_allclose(on_each_path(view.get, set_threads), expected, atol=1e-3)


def test_a_head_may_depend_on_its_source_its_segment_and_a_condition(tier):
    rng = np.random.default_rng(2)
    offsets, src = edges(rng)
    v = fenced(rng.integers(9, size=(40, 3, 8)).astype("f4"))
    scale = fenced(rng.integers(9, size=(3, 40)).astype("f4")).T
    shift = fenced(rng.integers(9, size=(len(offsets) - 1, 3)).astype("f4"))
    offsets = fenced(offsets - 2)
    src = src[: offsets[-1]]
    keep = fenced(rng.random((len(src), 3)) < 0.5)
    plan = ij.compile(
        "g := segments(offsets);"
        "max(v[src] * scale[src][:, :, None] - shift[g][:, :, None], by=g, where=keep[:, :, None])"
    )
    arguments = offsets, v, src, scale, shift, keep
    assert JOINED in plan.explain(*arguments)
    terms = v[src] * scale[src][:, :, None] - shift[labels_of(offsets, len(src))][:, :, None]
    terms = np.where(keep[:, :, None], terms, np.float32(-np.inf))
    assert_same(plan(*arguments), by_segments(np.maximum, -np.inf, terms, offsets))


def test_heads_of_a_prepared_grouping_and_of_an_axis(tier):
    rng = np.random.default_rng(3)
    dst, src = rng.integers(30, size=(2, 600))
    a, v = (fenced(rng.integers(9, size=shape) * 1.0) for shape in [(600, 4), (30, 4, 6)])
    terms = a[:, :, None] * v[src]
    view = ij.sum(ij.at(a)[:, :, None] * ij.at(v)[src], by=ij.groups(dst, 30).prepare())
    expected = np.zeros_like(v)
    np.add.at(expected, dst, terms)
    assert_same(view.get(), expected)
    view = ij.sum(ij.at(a.reshape(200, 3, 4, 1)) * ij.at(v)[src.reshape(200, 3)], 1)
    assert JOINED in view.explain()
    assert_same(view.get(), terms.reshape(200, 3, 4, 6).sum(1))


def test_a_bad_source_of_heads_raises(tier):
    offsets, src = edges(np.random.default_rng(4))
    src[400] = 40
    terms = ij.at(np.ones((len(src), 2, 1))) * ij.at(np.ones((40, 2, 4)))[src]
    with pytest.raises(IndexError, match=r"index 40 \(at position 400\)"):
        ij.sum(terms, by=ij.segments(offsets)).get()


@pytest.mark.parametrize("count", [2, 9, 500])
def test_the_heads_of_a_large_table_are_prefetched(compiled, retune, count):
    retune(core_cache=4096)
    rng = np.random.default_rng(5)
    k = fenced(rng.integers(9, size=(300, 4, 6)) * 1.0)
    a, src = fenced(np.ones((count, 4, 1))), fenced(rng.integers(-300, 300, count))
    for view, expected in [
        (a * ij.at(k)[src], k[src]),
        (ij.sum(ij.at(k)[src], -1), k[src].sum(-1)),
    ]:
        assert "prefetching rows" in view.explain()
        assert_same(view.get(), expected)
    src[-1] = 2**40
    with pytest.raises(IndexError, match=f"index {2**40} "):
        view.get()
