"""Plans of several lines: names, writes, results and their options."""

import pickle

import numpy as np
import pytest
import torch
from arrays import assert_same

import indexjit as ij


@pytest.mark.parametrize("separator", [";", "\n", "\r\n", " ;\n\n", " # a comment; with :=\n"])
def test_lines_end_at_a_semicolon_or_a_break(separator):
    plan = ij.compile(separator.join(["a := x[i]", "b := a * a", "(a + b)[0], ~i"]))
    assert plan.parameters == ("x", "i")
    first, second = plan(np.array([2, 3]), np.array([1]))
    assert (first, second.tolist()) == (12, [-2])


def test_a_break_that_one_line_can_take_ends_none():
    x = np.array([5, 6])
    assert ij.compile("a := x\n - x\n[0]\na")(x).tolist() == [0, 1]
    assert ij.compile("x[0]\n max= 9")(x.copy()).tolist() == [9, 6]
    assert ij.compile("x[0],")(x) == 5
    assert ij.compile("a := \\\r\n x; a")(x).tolist() == [5, 6]


def test_names_of_functions_and_dtypes_are_still_parameters():
    plan = ij.compile("sum[where] + sum(float32.astype(float32), dtype=int) + int")
    assert plan.parameters == ("sum", "where", "float32", "int")
    assert plan(np.array([1, 2]), 1, np.array([1.5, 2.5]), 10) == 15


@pytest.mark.parametrize(
    "text",
    [
        "-x ** 2",
        "2 ** 3 * x",
        "x + 1 << 2 | x & 5 ^ 3",
        "(x > 1) == (x < 3)",
        "~x >> 1 >= -2",
        "x ** 2 ** 2",
        "x + (7.5 // 2 + 7.5 % -2 + (1 < 2) + (6 & 3 | 1 << 4))",
    ],
)
def test_operators_bind_as_pythons(text):
    x = np.arange(5)
    assert_same(ij.compile(text)(x), eval(text))


def test_all_lines_read_the_arrays_as_they_were(tier):
    x, y = np.arange(4), np.arange(4) * 10
    swap = ij.compile("t := x[::-1]; x[:] = y; y[:] = t")
    results = swap(x, y)
    assert results[0] is x
    assert results[1] is y
    assert (x.tolist(), y.tolist()) == ([0, 10, 20, 30], [3, 2, 1, 0])
    assert ij.compile("t := sum(x); u := x[0]; x[0] -= 1; x[i] += t; u, t")(x, [0, 0]) == (0, 60)
    assert x[0] == 119


def test_other_names_for_the_same_memory_are_read_first_too(tier):
    x = np.array([1, 2, 3, 0])
    ij.compile("a[:2] = 3; b[i] = v")(x, y := np.zeros(4, int), x[:2], x[1:3])
    assert (x.tolist(), y.tolist()) == ([3, 3, 3, 0], [0, 2, 3, 0])


def test_a_later_assignment_wins():
    assert ij.compile("x[:] = a; x[1] = b")(np.zeros(2, "U2"), "p", "q").tolist() == ["p", "q"]


@pytest.mark.parametrize(
    "last",
    ["y[j] = 1", "y[0] = x2[j]", "y[:] = x2[m]", "y[0] = 1 // (j - 9)", "x2[j]", "ro[0] = 1"],
)
def test_all_writes_happen_or_none(tier, last):
    plan = ij.compile(f"x[0] = 1; {last}")
    given = {
        "x": np.zeros(2),
        "y": np.zeros(2),
        "j": np.array(9),
        "x2": np.ones(3),
        "m": np.ones(3, bool),
    }
    given["ro"] = np.broadcast_to(0, 1)
    with pytest.raises((IndexError, ValueError, ZeroDivisionError)):
        plan(*(given[name] for name in plan.parameters))
    assert not given["x"].any()
    assert not given["y"].any()


def test_subtracting_wraps_in_unsigned_types():
    assert ij.compile("x[i] -= 1")(np.uint8([0, 5]), [0, 1, 1]).tolist() == [255, 3]


def test_copy_leaves_the_arguments_alone():
    x, y = np.zeros(2), torch.zeros(2)
    plan = pickle.loads(
        pickle.dumps(ij.compile("x[0] += 1; y[1] = 2; x[1] -= 3", copy=True, padding=-1))
    )
    new_x, new_y = plan(x, y)
    assert (new_x.tolist(), new_y.tolist(), type(new_y)) == ([1, -3], [0, 2], torch.Tensor)
    assert ij.compile("x[0] = 1", copy=True)(x).tolist() == [1, 0]
    assert ij.compile("x[0] = 1; y + 1", copy=True)(x, y).tolist() == [1, 1]
    assert not x.any()
    assert not y.any()


def test_get_gives_a_tuple():
    x = np.arange(4)
    total = ij.sum(x)
    first, again, copy, tensor = ij.get(total, total, x, ij.at(torch.ones(2)) + 1)
    assert (first, again, tensor.tolist()) == (6, 6, [2, 2])
    assert not np.shares_memory(first, again)
    assert not np.shares_memory(copy, x)
    assert (ij.get(), len(ij.get(total))) == ((), 1)


def test_out_takes_the_one_result():
    out = np.zeros(2)
    assert ij.compile("a := x + 1; sum(a, axis=0)")(np.ones((3, 2)), out=out) is out
    assert out.tolist() == [6, 6]
    with pytest.raises(TypeError, match="no parameter 'out'"):
        ij.compile("x, x")(out, out=out)


@pytest.mark.parametrize("array", [np.asarray, torch.from_numpy])
def test_order_k_follows_the_table(tier, array):
    x, i = np.asfortranarray(np.arange(600.0).reshape(20, 30)), np.array([4, 1, 4])
    for result in (
        ij.at(array(x))[:, i].get(order="K"),
        ij.compile("x[:, i]", order="K")(array(x), i),
    ):
        assert np.asarray(result).flags.f_contiguous
        np.testing.assert_array_equal(result, x[:, i])
    assert ij.at(x)[:, i].get().flags.c_contiguous
    assert ij.at(np.ascontiguousarray(x))[i].get(order="K").flags.c_contiguous


def test_names_are_worked_out_once():
    lines = ["a0 := x + 1", *(f"a{k + 1} := a{k} + a{k}" for k in range(254)), "a254"]
    assert ij.compile("\n".join(lines))(np.zeros(1)) == 2.0**254


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x[0] = 1; y[0] = x[1]", "'x' can't be read after a line that writes it.* :="),
        ("x[0] = 1; x", "'x' can't be read after"),
        ("x[0] += 1; x[1] max= 1", "all writes to 'x' must use one operator"),
        ("x[0]; x[1]", "only the last line can be an expression"),
        ("a := x", "expected a write or an expression"),
        ("a := x; a := x; a", "'a' is already defined"),
        ("x := x + 1; x", "'x' is already a parameter"),
        ("a := x; a[0] = 1", "none that := has defined"),
        ("x[0] := 1", "only a name can be defined"),
        ("0 < x < 1", "can't be chained"),
        ("tanh(x)", "there is no function 'tanh'; a plan can call .*softmax"),
        ("x.sum(1)", r"write sum\(x, ...\)"),
        ("ij.sum(x)", "no prefix"),
        ("sum(x, dim=0)", r"sum\(\) has no argument 'dim'; it has v, axis"),
        ("sum(x, 0, g)", "at most 2 arguments by position"),
        ("sum(x, 0, axis=0)", "two values for 'axis'"),
        ("sum(axis=0, x)", "can't follow"),
        ("where(x, y)", "needs the argument 'y'"),
        ("x.astype(np.float32)", "expected a dtype, without a prefix"),
        ("groups(x, mode=fill).counts", "in quotes"),
        ("x[0] += 1;" * 257, "limited to 256 lines"),
    ],
)
def test_mistakes_are_pointed_at(text, message):
    with pytest.raises(ValueError, match=message + r"[\s\S]*\^"):
        ij.compile(text)
