"""A write that reads its destination only where it writes takes no copy of it."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

LAYOUTS = {
    "flat": lambda x: x.ravel(),
    "C": lambda x: x[:, 1:],
    "F": lambda x: x.T,
    "stepped": lambda x: x[::-1, ::2],
    "narrow": lambda x: x[:, :5],
}


def table(dtype="f4"):
    return fenced(np.random.default_rng(0).integers(-9, 10, (301, 173)).astype(dtype))


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("dtype", ["f4", "i1", ">f8"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "text", ["x[x < 0] = 0", "x[:] = x * 2 + y", "x[:] += x * y", "x[x > y] *= 2", "x[:] = x"]
)
def test_each_element_is_worked_out_once(text, layout, dtype):
    whole, expected = table(dtype), table(dtype)
    x = LAYOUTS[layout](whole)
    names = {"x": x, "y": np.ascontiguousarray(x[::-1])}
    exec(text, names | {"x": LAYOUTS[layout](expected)})
    plan = ij.compile(text)
    plan(**{name: names[name] for name in plan.parameters})
    assert_same(whole, expected)


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize(
    "other",
    [lambda x: x, lambda x: x.T, lambda x: x[0], lambda x: x[:, :1], lambda x: x.view("i4")],
    ids=["same", "transposed", "row", "column", "bits"],
)
def test_another_array_at_the_same_address_is_read_as_it_was(other):
    x = table()[:173]
    expected = (x + other(x) * 2).astype("f4")
    assert_same(ij.at(x)[:].set(ij.at(x) + ij.at(other(x)) * 2), expected)


@pytest.mark.usefixtures("tier")
def test_a_later_write_sees_the_old_values():
    x, y = table(), table()
    ij.compile("x[:] = z * 2; y[:] = z + 1")(x, x, y)
    assert_same(x, table() * 2)
    assert_same(y, table() + 1)


@pytest.mark.usefixtures("tier")
def test_a_failed_division_leaves_the_array_as_it_was():
    x = table("i4")
    with pytest.raises(ZeroDivisionError):
        ij.compile("x[:] = 100 // x")(x)
    assert_same(x, table("i4"))
