"""Writes to chosen columns of chosen rows, in which threads share out whole rows."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

STRATEGIES = ["direct", "owned", "distinct", "listed"]


def block(width, count):
    """Rows and columns both repeat, and some count from the end."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, width), "f4")
    rows, columns = rng.integers(-3000, 3000, 4100), rng.integers(-width, width, count)
    columns[-1] = columns[0]
    return x, rows, columns, rng.standard_normal((len(rows), count), "f4")


@pytest.mark.parametrize(("symbol", "width", "count"), [("+=", 6, 3), ("+=", 40, 9), ("=", 40, 9)])
def test_each_element_gets_its_updates_in_order(set_threads, force, retune, symbol, width, count):
    set_threads(3)
    retune(core_cache=4096)
    x, rows, columns, values = block(width, count)
    plan = ij.compile(f"x[i[:, None], c] {symbol} v", ordered=symbol == "+=")
    expected = x.copy()
    if symbol == "+=":
        np.add.at(expected, (rows[:, None], columns), values)
    else:
        for (position, at), value in np.ndenumerate(values):
            expected[rows[position], columns[at]] = value
    for name in STRATEGIES:
        force(name)
        arguments = [fenced(array) for array in (x, rows, columns, values)]
        assert f"strategy: {name}, because it was forced" in plan.explain(*arguments)
        assert_same(plan(*arguments), expected)
        for bad in arguments[1:3]:
            last_index, bad[-1] = bad[-1], 3000
            with pytest.raises(IndexError, match="index 3000"):
                plan(*arguments)
            bad[-1] = last_index
        assert_same(arguments[0], expected)


def test_a_small_table_takes_private_copies():
    _, rows, columns, values = block(8, 8)
    x, rows = np.zeros((1100, 8), "f4"), np.tile(rows % 1100, 6)
    values = np.tile(values.round(), (6, 1))
    view, expected = ij.at(x)[rows[:, None], columns], x.copy()
    np.add.at(expected, (rows[:, None], columns), values)
    assert "strategy: private" in view.explain("add", values)
    assert_same(view.add(values), expected)


def test_windows_that_interleave_are_not_shared_out_by_rows(force):
    force("listed")
    _, rows, columns, values = block(4, 4)
    x, rows = np.zeros((9, 4), "f4", "F"), rows % 9
    assert "strategy: listed" not in ij.at(x)[rows[:, None], columns].explain("set", values)
    assert "strategy: listed" in ij.at(x.copy("C"))[rows[:, None], columns].explain("set", values)
