"""Groupings: their members, their errors, and what preparing and pickling keep."""

import copy
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from arrays import assert_same
from reduction_model import labels_of

import indexjit as ij


def check_members(g, labels, size):
    flat = np.where(labels < size, labels.astype(np.int64), -1).ravel().clip(-1)
    order = np.argsort(flat, kind="stable")[np.sum(flat < 0) :]
    counts = np.bincount(flat[flat >= 0], minlength=size)
    offsets = np.r_[0, np.cumsum(counts)].astype(np.int64)
    positions = np.zeros(flat.size, np.int64)
    positions[order] = np.arange(order.size) - offsets[flat[order]]
    assert g.size == size
    expected = (
        counts,
        offsets,
        order,
        positions.reshape(labels.shape),
        flat.reshape(labels.shape) + 1,
    )
    views = (g.counts, g.offsets, g.order, g.positions, (ij.arange(size) + 1)[g])
    for actual, wanted in zip(ij.get(*views), expected, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("shape", [(0,), (1,), (), (37,), (5, 1, 9), (3, 0)])
@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8"])
def test_members_of_labels(interpreted, shape, dtype):
    labels = np.random.default_rng(1).integers(0 if dtype == "u2" else -2, 7, shape).astype(dtype)
    largest = int(labels.max(initial=0)) + 1 if (labels >= 0).any() else 0
    for g, size in [
        (ij.groups(labels), largest),
        (ij.groups(labels, 9), 9),
        (ij.groups(labels, 4, mode="fill"), 4),
    ]:
        check_members(g, labels, size)
        check_members(g.prepare(), labels, size)


@pytest.mark.parametrize(("count", "size"), [(50_000, 3), (70_000, 5000), (40_000, 3_000_000)])
@pytest.mark.parametrize("order", [np.array, np.sort])
def test_many_labels_on_several_threads(compiled, set_threads, count, size, order):
    set_threads(3)
    labels = order(np.random.default_rng(2).integers(-1, size, count))
    check_members(ij.groups(labels, size), labels, size)
    check_members(ij.groups(labels, size).prepare(), labels, size)


@pytest.mark.parametrize("size", [2047, 2048, 2049, 1 << 22])
@pytest.mark.parametrize("threads", [1, 5])
def test_labels_that_crowd_some_buckets_of_the_sort(compiled, set_threads, size, threads):
    set_threads(threads)
    rng = np.random.default_rng(2)
    spread = rng.integers(size, size=150_000)
    one_out_of_order = np.sort(spread)
    one_out_of_order[-1] = 0
    for labels in np.where(spread % 10, size // 3, spread), spread % 70, one_out_of_order:
        g = ij.groups(labels, size).prepare()
        assert_same(g.order.get(), np.argsort(labels, kind="stable"))


@pytest.mark.parametrize(
    "offsets", [[0], [4], [0, 0, 0], [0, 1], [2, 2, 5, 5, 5, 40, 41, 41], [0, 100]]
)
def test_members_of_segments(tier, offsets):
    size, last = len(offsets) - 1, offsets[-1]
    for g, total in [
        (ij.segments(offsets), last),
        (ij.segments(np.uint8(offsets), total=last + 19), last + 19),
    ]:
        check_members(g, labels_of(offsets, total), size)
        check_members(g.prepare(), labels_of(offsets, total), size)
    lengths = np.diff(offsets)
    check_members(ij.segments(lengths=lengths), np.repeat(np.arange(size), lengths), size)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("shape", [(0,), (1,), (30, 10)])
def test_unique_has_a_group_for_each_distinct_label(tier, dtype, shape):
    rng = np.random.default_rng(3)
    labels = rng.choice(rng.integers(-(2**63), 2**63, 20) >> rng.integers(0, 64, 20), shape).astype(
        dtype
    )
    keys, inverse = np.unique(labels, return_inverse=True)
    g = ij.unique(labels)
    assert g.prepare() is g
    assert_same(g.keys.get(), keys)
    check_members(g, inverse.reshape(shape), keys.size)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i8", "u8"])
@pytest.mark.parametrize("distinct", [1, 300, 9000, 200_000])
@pytest.mark.parametrize("extra", [[], [0], [1], [0, 1, -1, 2**63 - 1, -(2**63)]])
def test_unique_of_labels_enough_for_a_hash_table(compiled, dtype, distinct, extra):
    """An empty slot holds a 0 or a 1, and the more labels differ, the more share a slot."""
    rng = np.random.default_rng(distinct)
    pool = rng.integers(-(2**63), 2**63, distinct) >> rng.integers(0, 50, distinct)
    labels = rng.choice(pool, (211, 190))
    labels[7, : len(extra)] = extra
    labels = labels.astype(dtype).T
    keys, inverse = np.unique(labels, return_inverse=True)
    g = ij.unique(labels)
    assert g.keys.get().tolist() == keys.tolist()
    assert_same(g.order.get(), np.argsort(labels, None, "stable"))
    assert_same(ij.arange(g.size)[g].get(), inverse.reshape(labels.shape))
    sums = ij.compile("sum(v, by=unique(labels))")(inverse.reshape(labels.shape), labels)
    assert_same(sums, np.bincount(inverse.ravel()) * np.arange(len(keys)))


def test_void_labels_are_in_no_group():
    labels = ij.at(np.array([7, 3, 7]), padding=-1)[[2, -1, 1, 0]]
    assert ij.unique(labels).keys.get().tolist() == [3, 7]
    assert ij.unique(labels).order.get().tolist() == [2, 0, 3]
    assert ij.groups(labels).counts.get().tolist() == [0, 0, 0, 1, 0, 0, 0, 2]
    failed = ij.at(np.array([1, 0]), mode="fill", fill_value=1)[[0, 5]]
    assert ij.groups(failed, 2).counts.get().tolist() == [0, 1]
    assert ij.groups(ij.at(np.array([1.0, np.nan])).astype(int)).counts.get().tolist() == [0, 1]


def test_a_ragged_read(tier):
    table, req, lengths = (
        np.arange(400).reshape(8, 50),
        np.array([7, 2, 2, 0]),
        np.array([3, 0, 50, 20]),
    )
    read = ij.compile("s := segments(lengths=lengths); table[req[s], s.positions]")
    assert_same(
        read(lengths, table, req),
        np.concatenate([table[r, :n] for r, n in zip(req, lengths, strict=True)]),
    )
    with pytest.raises(IndexError, match=r"index 50 .* axis 1 with size 50"):
        read(lengths + 1, table, req)


def test_a_grouping_as_an_index_of_a_write(tier):
    offsets, v = np.array([1, 3, 3, 40]), np.arange(45.0)
    for g in (ij.segments(offsets, total=45), ij.groups(labels_of(offsets, 45))):
        assert ij.at(np.ones(3))[g].add(v).tolist() == [4, 1, 778]
        assert ij.at(np.ones(4))[g].set(v).tolist() == [2, 1, 39, 1]
        assert ij.at(np.ones(3))[g][::-2].max(v[::-2]).tolist() == [2, 1, 38]
        with pytest.raises(IndexError, match=r"index 2 .* size 2"):
            ij.at(np.ones(2))[g].add(v)


def test_a_grouping_is_lazy_until_it_is_prepared():
    for make, array in [(ij.groups, np.array([0, 1, 1])), (ij.segments, np.array([0, 1, 3]))]:
        lazy = make(array)
        prepared = lazy.prepare()
        array[1] = 0
        assert prepared.counts.get().tolist() == [1, 2]
        assert lazy.counts.get().tolist() != [1, 2]
        prepared.offsets.get()[:] = 9
        assert prepared.offsets.get().tolist() == [0, 1, 3]
        with pytest.raises(TypeError, match="only subscripts of an array"):
            prepared.offsets.set(0)
        with pytest.raises(AttributeError, match="immutable"):
            prepared.size = 3


def test_a_prepared_grouping_is_not_sorted_again():
    g = ij.groups(np.arange(90)[::-1] % 7).prepare()
    plan = ij.sum(np.ones((90, 16)), by=g).explain()
    assert "strategy: segmented" in plan
    assert "sorted by" not in plan


@pytest.mark.parametrize("array", [np.array, torch.tensor, jnp.array])
def test_prepared_groupings_pickle(array):
    for g, v in [
        (ij.groups(array([[2, -1], [0, 2]]), 4), [[1, 2], [4, 8]]),
        (ij.unique(array([5, -9, 5])), [1, 2, 4]),
        (ij.segments(array([1, 2, 4])), [1, 2, 4, 8, 16]),
        (ij.segments(lengths=array([2, 1]), total=4), [1, 2, 4, 8]),
    ]:
        v = np.float32(v)
        for again in (pickle.loads(pickle.dumps(g.prepare())), copy.deepcopy(g)):
            assert_same(ij.sum(v, by=again).get(), ij.sum(v, by=g).get())
            assert np.asarray(again.keys).tolist() == np.asarray(g.keys).tolist()
    with pytest.raises(TypeError, match=r"call prepare\(\) first"):
        pickle.dumps(ij.groups(array([0])))


def test_format_1_opens_and_is_checked():
    from indexjit._pickle import load_grouping

    stored = {"labels": np.array([1, -1, 0]), "size": 2, "keys": np.int8([-4, 6])}
    assert load_grouping(1, stored).keys.get().tolist() == [-4, 6]
    assert load_grouping(1, {"offsets": np.array([0, 2]), "total": 3}).positions.shape == (3,)
    with pytest.raises(IndexError, match="label 1 "):
        load_grouping(1, stored | {"size": 1})
    with pytest.raises(ValueError, match="format 2, by a newer indexjit"):
        load_grouping(2, stored)


def test_a_plan_takes_groupings():
    plan = ij.compile("sum(v, by=a)[b] + b.positions + a.size")
    a, b = ij.groups([1, 1, 0]), ij.segments([0, 1, 3])
    for pair in [(a, b), (a.prepare(), b.prepare())]:
        assert plan(np.array([10, 20, 40]), *pair).tolist() == [42, 32, 33]
    with pytest.raises(TypeError, match="`x` is written to, so it can't be a grouping"):
        ij.compile("x[0] = 1")(a)


@pytest.mark.parametrize(
    ("text", "given", "error", "message"),
    [
        (
            "groups(a, 3)",
            [0, 1, 2, 3],
            IndexError,
            r"label 3 \(at position 3 of `a`\) is out of bounds for 3 groups",
        ),
        ("groups(a)", np.uint64([0, 1, 2, 2**63]), IndexError, "label 9223372036854775808"),
        ("groups(a)", [0, 1, 2, 2**63 - 1], ValueError, "too large to address"),
        ("groups(a, -1)", [0, 0, 0, 0], ValueError, "size can't be negative, but is -1"),
        ("groups(a, 2.0)", [0, 0, 0, 0], TypeError, "size must be an integer"),
        ("groups(a)", [0.0] * 4, TypeError, "labels must be integers, but got float64"),
        ("groups(a)", [0, 0, 0], ValueError, r"by= has shape \(3,\), but the data has \(4,\)"),
        ("groups(a)", [[0], [0]], ValueError, "by= has 2 axes, but the data has 1"),
        (
            "segments(a)",
            [0, 3, 2, 4],
            ValueError,
            r"can't decrease, but one \(at position 1 of `a`\)",
        ),
        ("segments(a)", [-1, 3], ValueError, "one is -1"),
        ("segments(a)", [0, 5], ValueError, "end at 5, but the data has 4"),
        ("segments(a)", [], ValueError, "at least one entry"),
        ("segments(a)", [[0, 1]], ValueError, "offsets must have one axis"),
        ("segments(a, total=3)", [0, 2], ValueError, r"shape \(3,\), but the data has \(4,\)"),
        (
            "segments(lengths=a)",
            [1, -1],
            ValueError,
            r"length -1 \(at position 1 of `a`\) is negative",
        ),
        ("segments(lengths=a)", [2**62] * 4, ValueError, "add up to 2\\*\\*63"),
        ("segments(a, lengths=a)", [0, 1], TypeError, "either offsets or lengths"),
        ("a", [0, 0, 0, 0], TypeError, "by= needs a grouping"),
    ],
)
def test_bad_groupings_are_named_and_nothing_is_written(tier, text, given, error, message):
    y = np.zeros(1)
    with pytest.raises(error, match=message):
        ij.compile(f"y[0] += sum(sum(v, by={text}))")(y, np.ones(4), given)
    assert y[0] == 0


def test_many_scalars_of_a_prepared_grouping_go_by_their_labels():
    labels = np.random.default_rng(0).integers(-1, 50_000, 1 << 22, dtype="i4")
    g, v = ij.groups(labels, 50_000).prepare(), np.ones(len(labels), "f4")
    plan = ij.compile("sum(v, by=g)")
    assert "segmented" not in plan.explain(v, g)
    assert "segmented" in plan.explain(np.broadcast_to(v[:, None], (len(v), 2)), g)
    assert np.array_equal(plan(v, g), np.bincount(labels + 1)[1:])
