"""One key with much of the updates, among many others, has totals of its own in each piece."""

import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij


def dominated(rng, count, rows, key, share=0.6):
    return fenced(np.where(rng.random(count) < share, key, rng.integers(rows, size=count)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
@pytest.mark.parametrize("row", [(), (3,), (4,)])
@pytest.mark.parametrize("key", [0, 2999])
def test_sums_have_the_same_bits_on_each_path(set_threads, dtype, row, key):
    rng = np.random.default_rng(0)
    labels = dominated(rng, 70_001, 3000, key)
    labels[::9] = -1
    v = fenced(rng.standard_normal((len(labels), *row)).astype(dtype))
    plan = ij.compile("sum(v, by=groups(labels, 3000), where=v > -1)")
    assert "strategy: dominant" in plan.explain(v, labels)
    expected = np.zeros((3000, *row))
    np.add.at(expected, labels[labels >= 0], np.where(v > -1, v, 0)[labels >= 0])
    result = on_each_path(lambda: plan(v, labels), set_threads)
    np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-4)


def test_a_single_copy_serves_a_table_larger_than_the_update(compiled):
    rng = np.random.default_rng(0)
    x, index = fenced(np.full(30_000, -0.0, "f4")), dominated(rng, 20_000, 30_000, -1)
    view, expected = ij.at(x)[index], x.copy()
    assert "strategy: dominant," in view.explain("add", 2)
    np.add.at(expected, index, 2)
    assert view.add(2).tobytes() == expected.tobytes()


def test_many_threads_keep_the_bits_of_one(compiled, set_threads):
    rng = np.random.default_rng(0)
    index, v = dominated(rng, 900_000, 100_000, 7), rng.standard_normal(900_000, "f4")
    results = []
    for threads in (1, 32):
        set_threads(threads)
        view = ij.at(np.ones(100_000, "f4"))[index]
        assert "strategy: dominant in" in view.explain("add", v)
        results.append(view.add(v).tobytes())
    assert results[0] == results[1]


def test_a_bad_index_changes_nothing(compiled):
    x, index = np.ones(3000, "f4"), dominated(np.random.default_rng(0), 70_000, 3000, 7)
    view = ij.at(x)[index]
    assert "strategy: dominant" in view.explain("add", 1)
    index[-1] = 3000
    with pytest.raises(IndexError, match="index 3000"):
        view.add(1)
    assert_same(x, np.ones(3000, "f4"))


@pytest.mark.parametrize(("rows", "share"), [(3000, 0.1), (2_000_000, 0.6)])
def test_a_small_share_or_a_large_table_goes_another_way(rows, share):
    index = dominated(np.random.default_rng(0), 70_000, rows, 7, share)
    assert "strategy: dominant" not in ij.at(np.zeros(rows, "f4"))[index].explain("add", 1)


def test_many_threads_share_an_exact_job_that_has_few_copies(set_threads):
    index = dominated(np.random.default_rng(0), 4_000_000, 1_000_000, 7, 0.5)
    view = ij.at(np.zeros(1_000_000, "i4"))[index]
    for threads in (2, 32):
        set_threads(threads)
        assert ("strategy: dominant" in view.explain("add", 1)) == (threads == 2)
