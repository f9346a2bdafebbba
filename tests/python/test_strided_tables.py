"""Fortran-ordered and stepped tables that are copied to dense rows, and grouped columns."""

import re
import threading

import numpy as np
import pytest
from arrays import assert_same, fenced, gaps, random_array, scrambled

import indexjit as ij


def strided(rng, array):
    """A fenced copy whose last axis is not contiguous."""
    while abs((copy := scrambled(rng, array)).strides[-1]) == array.itemsize:
        pass
    return copy


def fortran(array):
    return fenced(array.T).T


def copies(report):
    return len(set(re.findall(r"temporary: rows\d+", report)))


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", ">f4", "c8", "M8[ns]", "S2"])
def test_reads_take_rows_from_a_copy(tier, dtype):
    rng = np.random.default_rng(0)
    i, j = rng.integers(-7, 7, 3000), rng.integers(3, size=3000)
    for shape, key in [
        ((7, 13), (i,)),
        ((8, 3, 12), (i, j)),
        ((2, 7, 20), (slice(None), i, slice(None, 2, -1))),
        ((9, 3, 5), (i.reshape(30, -1),)),
    ]:
        x = strided(rng, random_array(rng, shape, dtype))
        view = ij.at(x)[key]
        assert copies(view.explain()) == 1
        assert_same(view.get(), x[key], shape)


@pytest.mark.parametrize("options", [{"mode": "fill", "fill_value": 0}, {"padding": 9}])
def test_void_rows_are_not_read_from_the_copy(tier, options):
    rng = np.random.default_rng(0)
    x, i = fortran(random_array(rng, (9, 16), "f4")), rng.integers(10, size=(1000, 4))
    plan = ij.compile("sum(x[i], axis=1)", **options)
    assert copies(plan.explain(x, i)) == 1
    assert_same(plan(x, i), np.vstack([x, 0 * x[:1]])[i].sum(1))


@pytest.mark.parametrize("dtype", ["u1", "f2", ">i4", "f4", "f8"])
@pytest.mark.parametrize(("verb", "ufunc"), [("add", np.add), ("max", np.maximum)])
def test_updates_are_written_back_around_the_gaps(tier, dtype, verb, ufunc):
    rng = np.random.default_rng(0)
    i, j = rng.integers(1, 30, 3000), rng.integers(3, size=3000)
    for shape, key in [((31, 13), (i,)), ((31, 3, 12), (i, j)), ((2, 31, 9), (slice(None), i))]:
        x = strided(rng, random_array(rng, shape, dtype))
        v = np.ascontiguousarray(random_array(rng, x[key].shape, dtype))
        expected, between = x.copy(), gaps(x)
        ufunc.at(expected, key, v)
        assert copies(ij.at(x)[key].explain(verb, v)) == 2
        assert getattr(ij.at(x)[key], verb)(v) is x
        assert_same(x, expected, shape)
        assert gaps(x) == between


def test_an_ordered_sum_into_a_copy_keeps_its_order(tier):
    rng = np.random.default_rng(0)
    x, i = fortran(rng.random((9, 16), "f4")), rng.integers(9, size=4000)
    v, expected = rng.random((4000, 16), "f4"), x.copy()
    np.add.at(expected, i, v)
    assert_same(ij.at(x)[i].add(v, ordered=True), expected)


@pytest.mark.parametrize("text", ["x[i] += x[j]", "x[i] += y[j]", "x[i] += y[j]; z[j] += w[i]"])
def test_a_copied_table_is_read_before_it_is_written(tier, text):
    rng = np.random.default_rng(0)
    x = fortran(random_array(rng, (20, 16), "i4"))
    i, j = rng.integers(20, size=(2, 4000))
    before, expected = x.copy(), x.copy()
    for to, source in [(i, j), (j, i)][: 1 + text.count(";")]:
        np.add.at(expected, to, before[source])
    plan, given = ij.compile(text), dict.fromkeys("xyzw", x[:]) | {"i": i, "j": j}
    plan(*(given[name] for name in plan.parameters))
    assert_same(x, expected)


def test_a_bad_index_leaves_a_copied_destination_unchanged(tier):
    x, i = fortran(np.ones((9, 16), "f4")), np.r_[np.zeros(4000, int), 9]
    assert copies(ij.at(x)[i].explain("add", 1)) == 2
    with pytest.raises(IndexError, match=r"index 9 \(at position 4000\)"):
        ij.at(x)[i].add(1)
    assert (x == 1).all()


def test_threads_may_update_different_rows_of_one_table(compiled):
    x = fortran(np.zeros((64, 32), "i4"))

    def update(first):
        view = ij.at(x)[first + 2 * (np.arange(32 * 1000) % 32)]
        for _ in range(100):
            view.add(1)

    threads = [threading.Thread(target=update, args=(first,)) for first in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x == 100 * 1000).all()


def test_a_table_that_is_mostly_unread_is_not_copied():
    x, i = np.zeros((100_000, 16), "f4", order="F"), np.arange(4000)
    assert copies(ij.at(x)[i].explain()) == copies(ij.at(x)[i].explain("add", 1)) == 0


@pytest.mark.parametrize("text", ["sum(x[i], by=segments(ptr))", "var(x[i] * x[i], axis=1)"])
def test_a_reduction_copies_no_table_as_large_as_its_values(text):
    plan, x = ij.compile(text), np.zeros((4000, 16), "f4", order="F")
    for uses in (1, 2):
        given = {"x": x, "i": np.arange(4000 * uses) % 4000, "ptr": np.array([0, 4000 * uses])}
        assert copies(plan.explain(*map(given.get, plan.parameters))) == uses - 1


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", ">f8"])
@pytest.mark.parametrize(("width", "size"), [(3, 5), (21, 400), (70, 60)])
def test_groups_of_a_fortran_ordered_array(tier, dtype, width, size):
    rng = np.random.default_rng(0)
    v = fortran(random_array(rng, (1003, width), dtype))
    kept = fortran(rng.random(v.shape) < 0.7)
    ptr = np.sort(rng.integers(5, 1000, size + 1))
    by_ptr = np.r_[[-1] * ptr[0], np.arange(size).repeat(np.diff(ptr)), [-1] * (1003 - ptr[-1])]
    shuffled = rng.permutation(by_ptr)
    for labels, by in [(by_ptr, ij.segments(ptr)), (shuffled, ij.groups(shuffled, size))]:
        members = [labels == group for group in range(size)]
        sums = [np.where(kept, v, 0)[rows].sum(0, "f8") for rows in members]
        assert np.array_equal(ij.sum(v, by=by, where=kept).get(), sums)
        assert np.array_equal(ij.sum(v, by=by).get(), [v[rows].sum(0, "f8") for rows in members])
        maxima = [v[rows].max(0, initial=-9) for rows in members]
        assert np.array_equal(ij.max(v, by=by, empty=-9).get(), maxima)


@pytest.mark.parametrize("name", ["direct", "private", "hot", "partitioned"])
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_transposed_values_skip_the_rows_that_are_dropped(compiled, force, name, dtype):
    rng = np.random.default_rng(0)
    v, i = fortran(random_array(rng, (3001, 16), dtype)), rng.integers(12, size=3001)
    x, expected = fenced(np.zeros((9, 16), dtype)), np.zeros((12, 16), dtype)
    np.add.at(expected, i, v)
    view = ij.at(x, mode="fill")[i]
    force(name)
    assert "transposing blocks" in view.explain("add", v)
    assert_same(view.add(v), expected[:9])


@pytest.mark.parametrize("name", ["direct", "owned", "clustered", "partitioned", "listed"])
@pytest.mark.parametrize(("dtype", "width"), [("f8", 2), ("f8", 7), ("f4", 12)])
def test_narrow_fortran_rows_are_unrolled_for_any_strategy(compiled, force, name, dtype, width):
    rng = np.random.default_rng(0)
    v, i = fortran(rng.standard_normal((5003, width), dtype)), rng.integers(900, size=5003)
    x, expected = fenced(np.zeros((900, width), dtype)), np.zeros((900, width), dtype)
    np.add.at(expected, i, v)
    plan = ij.compile("x[i] += v", ordered=True)
    force(name)
    assert f"rows of {width} baked in" in plan.explain(x, i, v)
    assert f"strategy: {name}" in plan.explain(x, i, v)
    assert_same(plan(x, i, v), expected)
    assert_same(ij.at(x)[i].get(out=v), expected[i])
