"""Sums of halves by sorted indices, whose float32 totals go from each position to the next."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")


def rounded_once(x, index, values, combine=np.add):
    totals = x.astype("f4")
    combine.at(totals, index, values.astype("f4"))
    return totals.astype(x.dtype)


def halves(rng, *shape):
    return rng.standard_normal(shape).astype("f2")


@pytest.mark.parametrize("row", [(), (3,), (21,)], ids=str)
def test_pieces_never_cut_a_run(set_threads, force, row):
    force("carried")
    rng = np.random.default_rng(0)
    add = ij.compile("x[i] += v", ordered=True, padding=-1)
    x, values = halves(rng, 5000, *row), halves(rng, 9001, *row)
    for threads in 1, 2, 70:
        set_threads(threads)
        for index in rng.integers(5000, size=9001), rng.zipf(1.5, 9001) % 5000, np.full(9001, 7):
            index.sort()
            index[rng.random(9001) < 0.2] = index[:700] = index[4000:5000] = -1
            kept = index >= 0
            arguments = fenced(x), fenced(index), fenced(values)
            assert "strategy: carried" in add.explain(*arguments)
            assert_same(add(*arguments), rounded_once(x, index[kept], values[kept]))


@pytest.mark.parametrize("at", [1, 512, 4096, 6000, 8191])
def test_one_index_out_of_order_leaves_the_job_to_another_strategy(set_threads, force, at):
    force("carried")
    set_threads(2)
    rng = np.random.default_rng(0)
    x, values, index = halves(rng, 8192), halves(rng, 8192), np.arange(8192) // 3 + 1
    index[at] = index[at - 1] - 1
    x[index[at]], values[index == index[at]] = 2048, 1  # Each rounding would lose a one.
    expected = rounded_once(x, index, values)
    assert_same(ij.at(x)[index].add(values, ordered=True), expected)


def test_it_is_chosen_for_a_sparse_sum_and_writes_all_or_nothing():
    rng = np.random.default_rng(0)
    x, table = halves(rng, 1 << 20), halves(rng, 9)
    index, source = np.sort(rng.integers(len(x), size=50_000)), rng.integers(9, size=50_000)
    add, expected = ij.compile("x[i] += table[j]"), rounded_once(x, index, table[source])
    assert "strategy: carried, because the indices are sorted" in add.explain(
        x, index, table, source
    )
    assert_same(add(x, index, table, source), expected)
    for bad in index, source:
        last, bad[-1] = bad[-1], len(x)
        with pytest.raises(IndexError, match="position 49999"):
            add(x, index, table, source)
        bad[-1] = last
    assert_same(x, expected)


@pytest.mark.parametrize("options", [{"ordered": True}, {"duplicates": "rare"}], ids=str)
@pytest.mark.parametrize(("count", "carried"), [(200_000, True), (100, False)])
def test_an_option_that_spares_the_sample_does_so_only_for_small_sums(options, count, carried):
    rng = np.random.default_rng(0)
    x, values = halves(rng, 1 << 20), halves(rng, count)
    index = np.sort(rng.integers(len(x), size=count))
    add, expected = ij.compile("x[i] += v", **options), rounded_once(x, index, values)
    assert ("strategy: carried" in add.explain(x, index, values)) == carried
    assert_same(add(x, index, values), expected)


def test_a_product_keeps_minus_zero_and_starts_anew_after_a_nan(force):
    force("carried")
    x, index = np.float16([2, -0.0, 3, 300] * 25), np.arange(200) // 2
    values = np.float16([np.nan, 1, 1, 1, np.inf, 1, 512, 1 / 512] * 25)
    expected = rounded_once(x, index, values, np.multiply)
    assert "strategy: carried" in ij.at(x)[index].explain("multiply", values)
    assert_same(ij.at(x)[index].multiply(values), expected)
