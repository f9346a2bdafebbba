"""Reads and writes of a few elements of each row, as `take_along_axis` and its kin make them."""

import numpy as np
import pytest
from arrays import assert_same, fenced, scrambled
from paths import on_each_path

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

ROWS, WIDTH = 9001, 24


def job(rng, count):
    x = fenced(rng.standard_normal((ROWS, WIDTH), "f4"))
    columns = fenced(rng.integers(WIDTH, size=(ROWS, count)))
    return x, columns, fenced(rng.standard_normal((ROWS, count), "f4"))


def added(x, rows, columns, values):
    result = x.copy()
    np.add.at(result, (rows, columns), values)
    return result


@pytest.mark.parametrize("count", [2, 3, 4, 7, 15, 16])
@pytest.mark.parametrize("core_cache", [4096, 1 << 30])
def test_a_negative_index_anywhere_hands_over_without_a_second_update(
    set_threads, retune, core_cache, count
):
    retune(core_cache=core_cache)
    rng = np.random.default_rng(count)
    for threads, place in [(1, None), (3, None), (1, (0, 0)), (1, (70, 1)), (3, (-1, -1))]:
        set_threads(threads)
        x, columns, values = job(rng, count)
        rows = fenced(np.arange(ROWS)[:, None])
        if place is not None:
            columns[place] -= WIDTH
            rows[5000] -= ROWS
        assert_same(ij.at(x)[rows, columns].get(), x[rows, columns])
        expected = added(x, rows, columns, values)
        assert_same(ij.compile("x[r, k] += v", ordered=True)(x, rows, columns, values), expected)
        total = values.copy()
        ij.compile("y[:] += x[r, k]")(total, x, rows, columns)
        assert_same(total, values + x[rows, columns])


@pytest.mark.parametrize("order", ["rising", "falling", "repeated", "any"])
@pytest.mark.parametrize("threads", [2, 5, 40])
def test_threads_share_the_rows_in_any_order(set_threads, force, order, threads):
    force("clustered")
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, columns, values = job(rng, 5)
    rows = {
        "rising": np.arange(ROWS),
        "falling": np.arange(ROWS)[::-1],
        "repeated": np.sort(rng.integers(ROWS // 50, size=ROWS)),
        "any": rng.integers(-ROWS, ROWS, ROWS),
    }[order][:, None]
    expected = added(x, rows, columns, values)
    assert_same(ij.at(x)[fenced(rows), columns].add(values), expected)


@pytest.mark.parametrize("rows", ["arange(n)", "arange(n)[::-1]"])
def test_a_range_of_rows_makes_them_independent(set_threads, rows):
    x, columns, values = job(np.random.default_rng(0), 6)
    plan = ij.compile(f"x[{rows}[:, None], k] += v")
    assert "the leading axes are independent" in plan.explain(x, ROWS, columns, values)
    numbers = np.arange(ROWS)[:: -1 if "-1" in rows else 1, None]
    result = on_each_path(lambda: plan(x.copy(), ROWS, columns, values), set_threads)
    assert_same(result, added(x, numbers, columns, values))


@pytest.mark.parametrize("rows", ["(arange(n) // 2)", "(arange(n) * 0)", "arange(n)[j]"])
def test_rows_that_only_come_from_a_range_may_still_meet(rows):
    x, columns, values = job(np.random.default_rng(0), 6)
    plan = ij.compile(f"x[{rows}[:, None], k] += v")
    arrays = {"x": x, "n": ROWS, "j": np.zeros(ROWS, int), "k": columns, "v": values}
    assert "independent" not in plan.explain(*map(arrays.get, plan.parameters))


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "c8"])
def test_any_layout_with_one_index_for_each_row_or_column(set_threads, dtype):
    set_threads(3)
    rng = np.random.default_rng(0)
    for _ in range(4):
        x = scrambled(rng, rng.integers(9, size=(ROWS, WIDTH)).astype(dtype))
        labels, rows = rng.integers(WIDTH, size=ROWS), rng.integers(ROWS, size=(900, WIDTH))
        expected = added(x, np.arange(ROWS), labels, 1)
        assert_same(ij.at(x)[ij.arange(ROWS), labels].add(1), expected)
        expected = added(x, rows, np.arange(WIDTH), 1)
        assert_same(ij.at(x)[rows, ij.arange(WIDTH)].add(1), expected)


@pytest.mark.parametrize("bad", ["r", "k"])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_bad_index_leaves_the_destination_unchanged(set_threads, bad, threads):
    set_threads(threads)
    x, columns, values = job(np.random.default_rng(0), 5)
    indices, before = {"r": np.arange(ROWS)[:, None], "k": columns}, x.copy()
    indices[bad][8000, -1] = ROWS
    with pytest.raises(IndexError, match=f"8000.* of `{bad}`"):
        ij.compile("x[r, k] = v")(x=x, v=values, **indices)
    assert_same(x, before)
    with pytest.raises(IndexError, match=f"8000.* of `{bad}`"):
        ij.compile("x[r, k]")(x=x, **indices)


def test_all_passes_may_share_one_row(set_threads, force):
    force("clustered")
    set_threads(3)
    x, columns, _ = job(np.random.default_rng(0), 20)
    row, values = np.array(3), np.arange(20, dtype="f4")
    expected = added(x, row, columns, values)
    assert_same(ij.at(x)[row, columns].add(values), expected)
