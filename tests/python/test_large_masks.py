"""Large masks do without a list of their positions where they can, and gather only once."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

COUNT = 20_011
FUNCTIONS = {"sum": np.sum, "max": np.max, "argmax": np.argmax, "where": np.where, "sqrt": np.sqrt}


def masks(shape=(COUNT,)):
    """The last goes from sparse to dense and back."""
    draws = np.random.default_rng(1).random(shape)
    waves = np.sin(np.arange(draws.size).reshape(shape) / 3000) ** 16
    return [fenced(draws < share) for share in (0, 0.002, 0.02, 0.5, 1, waves)]


def operands(dtype, shape=(COUNT,)):
    rng = np.random.default_rng(0)
    names = {name: fenced(rng.integers(1, 9, shape).astype(dtype)) for name in "xy"}
    return names | {"i": fenced(rng.integers(-99, 99, shape)), "t": fenced(np.arange(99.0))}


def check(text, names, present=(), absent=()):
    plan = ij.compile(text)
    own = {name: names[name] for name in plan.parameters}
    explained = plan.explain(**own)
    assert all(word in explained for word in present), explained
    assert not any(word in explained for word in absent), explained
    expected = {name: np.copy(array) for name, array in own.items()}
    exec(text if "= " in text else f"result = {text}", FUNCTIONS, expected)
    result = plan(**own)
    assert_same(np.asarray(result), np.asarray(expected.get("result", expected.get("x"))), text)


@pytest.mark.parametrize("dtype", ["f4", ">f8", "i1", "f2"])
@pytest.mark.parametrize("shape", [(COUNT,), (67, 301)], ids=str)
@pytest.mark.parametrize(
    "text",
    [
        "x[m] + y[m]",
        "where(x[m] > 4, y[m], 2)",
        "x[m] = y[m]",
        "x[m] += y[m] * 2",
        "x[m] = x[m] - y[m]",
        "x[x > 4] = y[x > 4]",
        "x[m] = 3",
    ],
)
def test_elements_beside_a_mask_take_no_temporary(text, shape, dtype):
    for m in masks(shape):
        check(text, operands(dtype, shape) | {"m": m}, absent=["temporary"])


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize(
    "text",
    [
        "sum(x[m] * y[m])",
        "argmax(x[m])",
        "x[m] - max(x[m])",
        "sqrt(x[m] * 1.0)",
        "t[i[m]]",
        "x[m][[0, -1, 5]]",
        "x[m][::-3]",
        "x[m][:9, None] * x[m][:7]",
    ],
)
def test_a_list_holds_values_if_those_are_all_that_it_leads_to(text, dtype):
    for m in masks()[1:]:
        check(text, operands(dtype) | {"m": m}, ["chosen0"], ["positions"])


@pytest.mark.parametrize(
    "text", ["x[m] // y[m]", "t[i[m]] * x[m]", "x[m] + y[m][::-1]", "x[m] = y[m][::-1]"]
)
def test_one_list_of_positions_serves_each_mention_of_a_mask(text):
    for m in masks():
        names = operands("i4") | {"m": m}
        names["y"][~m], names["i"][~m] = 0, 1 << 40
        check(text, names, ["positions0"], ["positions1"])


def test_masks_that_differ_in_a_number_keep_their_own_lists():
    names = operands("f4")
    check("x[y > 4] + y[y > 4.5]", names, ["chosen1"])
    with pytest.raises(ValueError, match="broadcast"):
        ij.compile("x[y > a] + y[y > b]")(names["x"], names["y"], 4, 5)


def test_only_chosen_indices_are_checked():
    names = operands("f4") | {"m": masks()[3]}
    names["i"][~names["m"]] = 1 << 40
    check("t[i[m]]", names)
    names["m"][np.flatnonzero(~names["m"])[0]] = True
    with pytest.raises(IndexError, match=str(1 << 40)):
        ij.compile("t[i[m]]")(names["t"], names["i"], names["m"])


def test_values_that_are_made_after_the_list_are_not_taken_into_it():
    names = operands("f4") | {"m": masks()[3], "z": np.ones((COUNT, 3), "f4")}
    check("sum(x[m][:, None] * z[m]) + sum(z, axis=1)[m]", names)
    check("sum(x[m][:0]) + sum(z, axis=1)[m]", names)


def test_an_array_whose_length_is_not_known_yet_is_not_read_before_that_is_checked():
    plan = ij.compile("s := sum(z[k], axis=1); m := x > max(s); x[m] * s[m]")
    with pytest.raises(IndexError, match="does not match axis 0 with size 1"):
        plan(z=np.ones((4, 2)), k=np.arange(4) == 0, x=np.full(1 << 22, 9.0))


@pytest.mark.parametrize("row", [(), (3,), (70,)], ids=str)
@pytest.mark.parametrize("text", ["x[j][m]", "x[j][alive[j]]", "x[p[j]][alive[p[j]] & m]"])
def test_masks_over_rows_that_are_looked_up(retune, text, row):
    retune(core_cache=256)
    rng = np.random.default_rng(2)
    names = {
        "x": fenced(rng.random((3000, *row))),
        "p": fenced(rng.permutation(3000)),
        "j": fenced(rng.integers(-3000, 3000, COUNT)),
        "alive": fenced(rng.random(3000) < 0.4),
    }
    for m in masks():
        check(text, names | {"m": m}, ["prefetching", *(["truths0"] if "alive" in text else [])])
    names["j"][-2] = 3000
    plan = ij.compile(text)
    with pytest.raises(IndexError, match=f"index 3000 .*position {COUNT - 2}"):
        plan(**{name: (names | {"m": masks()[0]})[name] for name in plan.parameters})


def test_a_void_truth_chooses_nothing():
    names = operands("f4")
    alive, i = np.arange(99) % 3 > 0, np.maximum(names["i"], -1)
    result = ij.compile("x[alive[i]]", padding=-1)(names["x"], alive, i)
    assert_same(result, names["x"][alive[i] & (i >= 0)])


@pytest.mark.parametrize("strategy", ["direct", "private"])
@pytest.mark.parametrize("width", [2, 16, 100])
def test_a_mask_chooses_among_scattered_rows(force, retune, strategy, width):
    force(strategy)
    retune(core_cache=256)
    v, labels = operands("f4", (COUNT, width))["x"], np.maximum(operands("f4")["i"], -1)
    plan = ij.compile("sum(v, by=groups(labels, 99), where=m[:, None])")
    for m in masks():
        expected = np.zeros((99, width), "f4")
        np.add.at(expected, labels[m & (labels >= 0)], v[m & (labels >= 0)])
        assert_same(plan(v, labels, m), expected)
    labels[5000] = 99
    for m in masks():
        with pytest.raises(IndexError, match="99"):
            plan(v, labels, m)


@pytest.mark.parametrize("strategy", ["direct", "private"])
@pytest.mark.parametrize("width", [2, 3, 16, 100])
def test_padding_leaves_out_scattered_rows(force, retune, strategy, width):
    force(strategy)
    retune(core_cache=256)
    rng = np.random.default_rng(0)
    table = fenced(rng.integers(-9, 10, (500, width)).astype("f4"))
    plan = ij.compile("x[d] += table[s]", padding=-1)
    for m in masks():
        x, expected = fenced(np.ones((99, width), "f4")), np.ones((99, width), "f4")
        d, s = fenced(np.where(m, rng.integers(-99, 99, COUNT), -1)), rng.integers(-1, 500, COUNT)
        kept = (d != -1) & (s != -1)
        np.add.at(expected, d[kept], table[s[kept]])
        assert_same(plan(x, d, table, s), expected)
        d[5000], s[5000] = -1, 500
        with pytest.raises(IndexError, match="index 500 "):
            plan(x, d, table, s)
        d[5000], s[5000] = 99, -1
        with pytest.raises(IndexError, match="index 99 "):
            plan(x, d, table, s)
        assert_same(x, expected)
