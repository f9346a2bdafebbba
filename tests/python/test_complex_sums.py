"""Complex numbers that are only loaded are summed as reals, and so take the reals' strategies."""

import numpy as np
import pytest
from arrays import assert_same, fenced, scrambled
from paths import on_each_path

import indexjit as ij

pytestmark = pytest.mark.parametrize("dtype", ["c8", "c16"])


def whole(rng, shape, dtype):
    return (rng.integers(-9, 10, shape) + 1j * rng.integers(-9, 10, shape)).astype(dtype)


def added(x, index, values):
    result = x.copy()
    np.add.at(result, index, values)
    return result


@pytest.mark.parametrize(("row", "name"), [((), "runs"), ((2,), "runs"), ((9,), "held")])
def test_sorted_indices_are_summed_by_runs(set_threads, dtype, row, name):
    rng = np.random.default_rng(0)
    index = np.sort(rng.integers(600, size=40_000))
    x, values = whole(rng, (600, *row), dtype), fenced(whole(rng, (len(index), *row), dtype))
    plan = ij.compile("x[i] += v")
    assert f"strategy: {name}" in plan.explain(x, index, values)
    result = on_each_path(lambda: plan(x.copy(), index, values), set_threads)
    assert_same(result, added(x, index, values))


def test_rows_by_offsets_take_the_segmented_loop(set_threads, dtype):
    rng = np.random.default_rng(0)
    labels = np.sort(rng.integers(900, size=5000))
    offsets, i = np.searchsorted(labels, np.arange(901)), rng.integers(-1, 70, 5000)
    table = fenced(whole(rng, (70, 5), dtype))
    plan = ij.compile("sum(x[i], by=segments(p))", padding=-1)
    assert "strategy: segmented" in plan.explain(table, i, offsets)
    expected = added(np.zeros((900, 5), dtype), labels[i >= 0], table[i[i >= 0]])
    assert_same(on_each_path(lambda: plan(table, i, offsets), set_threads), expected)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_any_layout(compiled, dtype, count):
    rng = np.random.default_rng(count)
    for _ in range(6):
        x, index = whole(rng, (40, 3, 2), dtype), rng.integers(40, size=count)
        values = scrambled(rng, whole(rng, (count, 3, 2), dtype), broadcast=True)
        assert_same(ij.at(scrambled(rng, x))[index].add(values), added(x, index, values))


def test_a_constant_keeps_both_of_its_parts(compiled, dtype):
    index = np.arange(9000) % 3
    assert ij.at(np.zeros(3, dtype))[index].add(1 + 2j).tolist() == [3000 + 6000j] * 3
    filled = ij.at(np.ones(2, dtype), mode="fill", fill_value=2 - 1j)[index]
    assert ij.at(np.zeros(3, dtype))[index].add(filled).tolist() == [3000, 3000, 6000 - 3000j]


def test_an_infinite_part_leaves_the_other_alone(compiled, dtype):
    values = np.array([complex(np.inf, 1), complex(2, np.nan), 3 + 4j, 1 + 1j], dtype).repeat(2000)
    result = ij.at(np.zeros(2, dtype))[np.array([0, 1, 0, 1]).repeat(2000)].add(values)
    assert_same(result.real, np.array([np.inf, 6000], result.real.dtype))
    assert_same(result.imag, np.array([10_000, np.nan], result.real.dtype))


def test_writes_that_are_merged_keep_their_own_values(compiled, dtype):
    rng = np.random.default_rng(0)
    x, i = whole(rng, 500, dtype), rng.integers(499, size=50_000)
    a, b = whole(rng, (2, len(i)), dtype)
    expected = added(added(x, i, a), i + 1, b)
    assert_same(ij.compile("x[i] += a; x[i + 1] += b")(x, i, a, b), expected)
