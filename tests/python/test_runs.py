"""Reductions by runs of equal indices, in each form that their kernel takes."""

import re

import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij

# Around a vector, a word of bits and a block.
LENGTHS = [1, 1, 2, 3, 15, 16, 17, 31, 63, 64, 65, 511, 512, 513, 1100]


def labels_in_runs(rng, count):
    lengths = rng.choice(LENGTHS, count, p=np.array([9] * 8 + [2] * 3 + [0.5] * 4) / 80)
    return np.arange(count).repeat(lengths)[:count]


def strategies(plan, *arguments):
    return re.findall(r"^strategy: (\w+)", plan.explain(*arguments), re.MULTILINE)


@pytest.mark.parametrize("row", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize(
    ("terms", "labels", "model"),
    [
        ("v", "g", lambda v, g, k: (v, g)),
        ("v[k]", "g", lambda v, g, k: (v[k], g)),
        ("v * v[g]", "g", lambda v, g, k: (v * v[g], g)),
        ("v[::-1]", "g[::-1]", lambda v, g, k: (v[::-1], g[::-1])),
        ("v", "g // 2", lambda v, g, k: (v, g // 2)),
        ("v", "k[g]", lambda v, g, k: (v, k[g])),
    ],
)
def test_each_way_to_the_keys_and_terms(set_threads, force, row, terms, labels, model):
    force("runs")
    rng = np.random.default_rng(0)
    count = 5000 + len(row)
    g, k = labels_in_runs(rng, count).astype("i4"), rng.permutation(count)
    g[g % 11 == 3] = -1 - k[g % 11 == 3] % 2
    v = rng.standard_normal((count, *row), "f4")
    plan = ij.compile(f"sum({terms}, by=groups({labels}, {count}))")
    arguments = [fenced({"v": v, "g": g, "k": k}[name]) for name in plan.parameters]
    assert strategies(plan, *arguments) == ["runs"]
    values, keys = model(v.astype("f8"), g, k)
    expected = np.zeros(v.shape)
    np.add.at(expected, keys[keys >= 0], values[keys >= 0])
    np.testing.assert_allclose(
        on_each_path(lambda: plan(*arguments), set_threads), expected, 0, 1e-3
    )


@pytest.mark.parametrize("row", [(), (3,)])
@pytest.mark.parametrize("stray", [1, 16, 17, 255, 510])
def test_a_block_that_only_begins_and_ends_alike_is_not_one_run(set_threads, force, row, stray):
    force("runs")
    rng = np.random.default_rng(stray)
    i, j = np.full(8192, 2), np.full(8192, 1, "i4")
    i[1024 + stray], j[4096 + stray] = 0, 3
    v = rng.standard_normal((len(i), *row), "f4")
    sums = ij.compile("sum(v, by=groups(i, 3))")
    assert strategies(sums, v, i) == ["runs"]
    assert_same(on_each_path(lambda: sums(v, i), set_threads)[:1], v[[1024 + stray]])

    plan, whole = ij.compile("out[i, j] += v"), np.round(8 * v)
    out, expected = np.zeros((2, 3, 4, *row), "f4")
    np.add.at(expected, (i, j), whole)
    assert strategies(plan, out, i, j, whole) == ["runs"]
    assert_same(on_each_path(lambda: plan(out.copy(), i, j, whole), set_threads), expected)


@pytest.mark.parametrize("count", [4096, 4097, 4111, 4159, 4160, 4161, 4608])
@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "i8"])
def test_indices_of_each_size_end_at_an_unmapped_page(compiled, force, count, dtype):
    force("runs")
    rng = np.random.default_rng(count)
    i = (labels_in_runs(rng, count) % 100).astype(dtype)
    j = (labels_in_runs(rng, count) % 7 - 3).astype("i8")
    x, v = np.zeros((100, 4), "f8"), rng.integers(-9, 9, count).astype("f8")
    expected = x.copy()
    np.add.at(expected, (i, j), v)
    plan = ij.compile("x[i, j] += v")
    arguments = x, fenced(i), fenced(j), fenced(v)
    assert strategies(plan, *arguments) == ["runs"]
    assert_same(plan(*arguments), expected)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
def test_pieces_with_short_runs_start_over_beside_one_huge_run(set_threads, reduction):
    rng = np.random.default_rng(0)
    g = np.r_[np.zeros(60_000, int), 1 + np.arange(3000)]
    v = rng.standard_normal(len(g), "f4")
    plan = ij.compile(f"{reduction}(v, by=groups(g, 3001))")
    assert strategies(plan, v, g)[0] == "runs"
    totals = on_each_path(lambda: plan(v, g), set_threads)
    assert_same(totals[1:], v[60_000:])
    assert totals[0] == pytest.approx(getattr(np, reduction)(v[:60_000].astype("f8")), 1e-4)
    if reduction == "sum":  # Another strategy would have added the huge run in another order.
        assert_same(totals[:1], plan(np.r_[v[:60_000], 0 * v[60_000:]], 0 * g)[:1])


def test_halves_round_once_with_second_logs(compiled):
    i = np.r_[np.zeros(60_000, int), np.arange(3000) % 2]
    x, v = np.full(3, 2048, "f2"), np.full(len(i), 2**-10, "f2")
    plan = ij.compile("x[i] += v", duplicates="sorted")
    assert strategies(plan, x, i, v) == ["runs"]
    assert_same(plan(x, i, v), np.float16([2048 + 61_500 / 1024, 2048 + 1500 / 1024, 2048]))


@pytest.mark.parametrize("position", [0, 700, 8191])
def test_a_bad_index_within_a_run_is_found(compiled, force, position):
    force("runs")
    x, i = np.zeros(9, "f4"), np.arange(8192) // 1000
    i[position] = 9
    with pytest.raises(IndexError, match=f"position {position}"):
        ij.at(x)[i].add(np.ones(8192, "f4"))
    assert not x.any()


@pytest.mark.parametrize("width", [2, 3, 4])
def test_narrow_rows_in_unsorted_runs_are_summed_by_runs(compiled, width):
    rng = np.random.default_rng(0)
    index = rng.integers(500_000, size=1000).repeat(40)
    values = rng.integers(-9, 9, (len(index), width)).astype("f4")
    x, expected = np.zeros((2, 500_000, width), "f4")
    np.add.at(expected, index, values)
    assert "strategy: runs" in ij.at(x)[index].explain("add", values)
    assert_same(ij.at(x)[index].add(values), expected)
