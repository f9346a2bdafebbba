"""A few columns of a tall table, which are read or written in one pass over it."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")


def table_and_columns(shape, dtype, count):
    rng = np.random.default_rng(count)
    columns = np.r_[rng.integers(-shape[-1], shape[-1], count - 1), shape[-1] - 1]
    return fenced(random_array(rng, shape, dtype)), fenced(columns)


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize(("dtype", "width"), [("u1", 24), ("f4", 5), ("c8", 9), ("i8", 1500)])
@pytest.mark.parametrize("count", [2, 5, 12])
def test_the_columns_are_baked_in(retune, cached, dtype, width, count):
    retune(core_cache=1 << 30 if cached else 256)
    x, columns = table_and_columns((701, width), dtype, count)
    rows = np.random.default_rng(0).integers(-701, 701, 600)
    assert f"rows of {count} baked in" in ij.at(x)[:, columns].explain()
    assert_same(ij.at(x)[:, columns].get(), x[:, columns])
    assert_same(ij.at(x)[rows][:, columns].get(), x[rows][:, columns])


def test_each_column_has_its_own_factor_and_second_index():
    x, c = table_and_columns((30, 41, 16), "f4", 7)
    d, w = c[::-1].copy(), np.arange(7, dtype="f4")
    found = ij.compile("w * x[:, ::2, c] - x[:, ::2, d]")(w, x, c, d)
    assert_same(found, w * x[:, ::2, c] - x[:, ::2, d])


def test_a_column_out_of_bounds_raises_or_is_filled():
    x, columns = table_and_columns((600, 8), "f4", 6)
    columns[4] = 8
    with pytest.raises(IndexError, match=r"index 8 .*position 4"):
        ij.at(x)[:, columns].get()
    expected = np.c_[x, np.full(600, 9, "f4")][:, np.where(columns < 0, columns + 8, columns)]
    assert_same(ij.at(x, mode="fill", fill_value=9)[:, columns].get(), expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_long_strided_rows_run_in_tiles(set_threads, threads):
    set_threads(threads)
    x, columns = table_and_columns((40_001, 12), "f4", 7)
    view = ij.at(x.T)[columns]
    assert "in tiles of" in view.explain()
    assert_same(view.get(), x.T[columns])


@pytest.mark.parametrize(("verb", "dtype"), [("set", "u1"), ("set", "f8"), ("add", "f4")])
def test_writes_to_the_columns_of_a_narrow_table_run_in_tiles(verb, dtype):
    x, _ = table_and_columns((50_001, 3), dtype, 1)
    columns, expected = np.array([2, 0, -1]), x.copy()
    values = fenced(random_array(np.random.default_rng(0), x.shape, dtype))
    for column, own in zip(columns, values.T, strict=True):
        expected[:, column] = own + expected[:, column] if verb == "add" else own
    assert "in tiles of" in ij.at(x)[:, columns].explain(verb, values)
    getattr(ij.at(x)[:, columns], verb)(values)
    assert_same(x, expected)
