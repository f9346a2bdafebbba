"""Reductions along axes and by groupings, against plain loops."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same
from paths import on_each_path
from reduction_model import REDUCTIONS, along, assert_close, by_labels, labels_of

import indexjit as ij

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "c8", "c16"]


def values(rng, shape, dtype="f4"):
    """Few distinct values, so that there are ties."""
    numbers = rng.integers(0 if np.dtype(dtype).kind in "bu" else -3, 4, shape)
    return (numbers + 1j * rng.integers(3, size=shape) if "c" in dtype else numbers).astype(dtype)


def groupings(rng, count, size):
    """Each kind of grouping with its labels. Some groups are empty, and some elements in none."""
    labels = rng.choice([-1, *range(0, size, 2)], count)
    offsets = np.sort(rng.integers(1, max(count - 1, 2), size + 1))
    yield ij.groups(labels, size), labels
    yield ij.groups(labels, size).prepare(), labels
    yield ij.segments(offsets), labels_of(offsets, count)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(interpreted, dtype):
    rng = np.random.default_rng(0)
    v = values(rng, (30, 9), dtype)
    for name in REDUCTIONS[: 3 if "c" in dtype else None]:
        assert_close(getattr(ij, name)(v, 1).get(), along(name, v, 1))
        for g, labels in groupings(rng, 30, 6):
            assert_close(getattr(ij, name)(v, by=g).get(), by_labels(name, v, labels, 6))


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f8", "c8"])
def test_compiled_kernels_of_each_width(compiled, dtype):
    rng = np.random.default_rng(0)
    offsets = np.array([1, 1, 4, 40, 58])
    for v in (values(rng, 60, dtype), values(rng, (60, 87), dtype)):
        for name in ("sum", "max")[: 1 if "c" in dtype else 2]:
            assert_close(
                getattr(ij, name)(v, by=ij.segments(offsets)).get(),
                by_labels(name, v, labels_of(offsets, 60), 4),
            )


@pytest.mark.parametrize("name", REDUCTIONS)
def test_nan_infinities_and_where(tier, name):
    rng = np.random.default_rng(1)
    v = values(rng, (80, 8))
    v[rng.random(v.shape) < 0.02], v[5, :3], v[9, 2:5] = np.nan, np.inf, -np.inf
    for g, labels in groupings(rng, 80, 7):
        for where in (True, ~np.isnan(v)):
            options = {} if where is True else {"where": ~ij.isnan(v)}
            assert_close(
                getattr(ij, name)(v, by=g, **options).get(),
                by_labels(name, v, labels, 7, where=where),
            )


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), (2, 1), (), (0, 1, 2)])
@pytest.mark.parametrize("shape", [(4, 5, 6), (1, 3, 1), (3, 0, 2)])
def test_axes(interpreted, axis, shape):
    rng = np.random.default_rng(2)
    where = rng.random(shape[1:]) < 0.7
    for v in (values(rng, shape), np.asfortranarray(values(rng, shape))):
        for name in REDUCTIONS:
            assert_close(getattr(ij, name)(v, axis).get(), along(name, v, axis))
            more = {} if name == "softmax" else {"keepdims": True, "empty": 9}
            assert_close(
                getattr(ij, name)(v, axis, where=where, **more).get(),
                along(name, v, axis, where, **more),
            )


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_grouping_of_several_axes_in_the_middle(tier, name):
    rng = np.random.default_rng(3)
    v, labels = values(rng, (2, 4, 5, 8), "f8"), rng.integers(-1, 4, (4, 5))
    for g in (ij.groups(labels, 5), ij.groups(labels, 5).prepare()):
        assert_close(getattr(ij, name)(v, -3, by=g).get(), by_labels(name, v, labels, 5, 1))


@pytest.mark.parametrize(("row", "chunk"), [((), 8192), ((3,), 5461), ((64,), 256), ((700,), 256)])
def test_segments_on_both_sides_of_a_chunk_have_the_same_bits_everywhere(set_threads, row, chunk):
    """One segment is cut into several chunks, and others just fit in one or just don't."""
    rng = np.random.default_rng(4)
    lengths = [0, 15, 16, 17, chunk - 1, chunk, 0, chunk + 1, 1, 3 * chunk + 5, 33, 0]
    offsets = np.r_[3, 3 + np.cumsum(lengths)]
    v = rng.standard_normal((offsets[-1] + 2, *row), np.float32)
    expected = np.stack([v[a:b].sum(0, "f8") for a, b in itertools.pairwise(offsets)])
    i = rng.permutation(len(v))
    for data in (v, ij.at(v[np.argsort(i)])[i]):
        view = ij.sum(data, by=ij.segments(offsets))
        assert "strategy: segmented" in view.explain()
        np.testing.assert_allclose(on_each_path(view.get, set_threads), expected, 1e-4, 2e-3)
    assert_same(on_each_path(ij.max(v, 0).get, set_threads), v.max(0))
    np.testing.assert_allclose(
        on_each_path(ij.sum(v, 0).get, set_threads), v.sum(0, "f8"), 1e-4, 5e-3
    )


@pytest.mark.parametrize("size", [1, 5, 1000, 100_000])
@pytest.mark.parametrize("order", [np.array, np.sort])
def test_sums_by_labels_have_the_same_bits_everywhere(set_threads, size, order):
    rng = np.random.default_rng(5)
    v, labels = rng.standard_normal(60_000), order(rng.integers(-1, size, 60_000))
    expected = np.bincount(labels + 1, v, size + 1)[1:]
    for g in (ij.groups(labels, size), ij.groups(labels, size).prepare()):
        np.testing.assert_allclose(
            on_each_path(ij.sum(v, by=g).get, set_threads), expected, atol=1e-9
        )


def test_accuracy(compiled):
    ones = np.ones(20_000_000, np.float32)
    assert ij.sum(ones).get() == ones.size
    assert ij.mean(ones[:5000].astype(ml_dtypes.bfloat16)).get() == 1
    assert ij.sum(np.float32([2**24, 1, 1]), dtype="f8").get() == 2**24 + 2
    far = 1e9 + np.arange(4.0)
    assert (ij.var(far).get(), ij.var(far, correction=1).get()) == (1.25, 5 / 3)
    assert ij.logsumexp(np.float32([1e4, 1e4])).get() == np.float32(1e4 + np.log(2))
    assert ij.softmax(np.float32([-1e4, -1e4])).get().tolist() == [0.5, 0.5]


def test_a_reduction_is_a_view():
    x = np.arange(12.0).reshape(3, 4) % 5
    sums = ij.sum(x, 1)
    assert (sums.shape, sums.dtype, sums.ndim) == ((3,), x.dtype, 1)
    assert_same(sums[::-1][[0, 2]].get(), x.sum(1)[::-1][[0, 2]])
    assert_same(ij.at(x)[ij.arange(3), ij.argmax(x, 1)].get(), x.max(1))
    assert_same((x - ij.mean(x, 0, keepdims=True)).get(), x - x.mean(0))
    assert ij.max(sums).get() == x.sum(1).max()
    assert ij.sum(ij.at(x)[x > 2]).get() == x[x > 2].sum()
    assert_same(sums.get(out=x[:, 0]), np.float64([6, 7, 8]))
    assert_same(ij.at(x)[0].set(ij.sum(x, 0), copy=True)[0], x.sum(0))
    assert (ij.sum([1, 2]).get(), ij.mean(3).get()) == (3, 3)


def test_work_is_shared_and_no_temporary_has_the_size_of_the_data():
    rows = ij.at(np.ones((9, 16)))[np.zeros(777, int)]
    g = ij.groups(np.zeros(777, int), 2)
    for name in REDUCTIONS:
        temporaries = [
            line
            for line in getattr(ij, name)(rows, by=g).explain().splitlines()
            if line.startswith("temporary")
        ]
        large = [line for line in temporaries if "777" in line]
        assert len(large) == (1 if name == "softmax" else 0), name  # Which has that shape itself.
    total = ij.sum(rows, by=g)
    assert (total * total).explain().count("] += ") == 1


def test_sizes_stay_out_of_signatures(compiled):
    plan = ij.compile("softmax(v, by=segments(p))[0] + var(v, by=groups(g))[0]")
    plan(np.ones(50), np.array([0, 20, 50]), np.arange(50) % 3)
    before = ij.cache_info().compiles
    plan(np.ones(71), np.array([0, 1, 2, 60]), np.arange(71) % 9)
    assert ij.cache_info().compiles == before


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda v: ij.sum(v, 2), ValueError, "axis 2 is out of bounds for rank 2"),
        (lambda v: ij.sum(v, (0, -2)), ValueError, "axis -2 is repeated"),
        (lambda v: ij.sum(v, 1.0), TypeError, "axis must be an integer, but got float"),
        (lambda v: ij.sum(v, by=[0, 1]), TypeError, "by= needs a grouping"),
        (lambda v: ij.sum(v, (0, 1), by=ij.groups([0, 0])), TypeError, "axis must be one integer"),
        (lambda v: ij.sum(v, by=ij.groups([0, 0]), keepdims=True), TypeError, "keepdims"),
        (lambda v: ij.sum(v, where=[1, 0, 1]), TypeError, "where= must be bools"),
        (lambda v: ij.sum(v, where=[True, False]), ValueError, r"where= of shape \(2,\)"),
        (lambda v: ij.max(v, empty=[1]), ValueError, "empty= must be a scalar"),
        (lambda v: ij.argmax(v, empty=np.nan), ValueError, "NaN to int64"),
        (lambda v: ij.max(v * 1j), TypeError, "max is not defined on complex128"),
        (lambda v: ij.sum(v.astype("U2")), TypeError, "sum is not defined on"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make(np.ones((2, 3))).get()


def limits_of(dtype):
    """The values at which an order of bits and an order of numbers part."""
    if dtype == "?":
        return np.array([False, True])
    if np.dtype(dtype).kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    info = ml_dtypes.finfo(np.dtype(dtype).type)
    sizes = np.array([0, info.smallest_subnormal, 1, info.max, np.inf, np.nan], "f8")
    return np.concatenate([sizes, -sizes]).astype(dtype)


@pytest.mark.parametrize("name", ["argmin", "argmax"])
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", "i4", ">u4", "u8", "f2", ml_dtypes.bfloat16, "f4", ">f4", "f8"]
)
def test_the_first_best_of_every_three_limits(tier, name, dtype):
    limits = limits_of(dtype)
    triples = limits[np.array(list(itertools.product(range(len(limits)), repeat=3)))]
    exact = triples if triples.dtype.kind in "biu" else triples.astype("f8")
    expected, function = getattr(exact, name)(1), getattr(ij, name)
    assert_same(function(triples, 1).get(), expected)
    assert_same(function(np.ascontiguousarray(triples.T), 0).get(), expected)
    starts = 3 * np.arange(len(triples) + 2)
    labelled = ij.groups(np.arange(triples.size) // 3, len(triples) + 1)
    for grouping in labelled, ij.segments(starts.clip(0, triples.size)):
        places = function(triples.ravel(), by=grouping).get()
        assert_same(places, np.append(starts[:-2] + expected, -1))


@pytest.mark.parametrize("length", [2**32 - 2, 2**32 + 5])
def test_a_place_that_needs_all_of_32_bits_or_more(compiled, length):
    flags = (ij.arange(length) == length - 1).astype("u1")
    assert ij.argmax(flags).get() == length - 1
