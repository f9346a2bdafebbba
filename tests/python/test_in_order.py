"""The strategies that keep the view's order all give the bits of a plain loop."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

# A strategy, a row that it takes, and a verb.
CASES = [
    ("columns", (200,), "add"),
    ("columns", (1031,), "set"),
    ("owned", (), "add"),
    ("owned", (40,), "set"),
    ("clustered", (), "add"),
    ("clustered", (3,), "add"),
    ("partitioned", (), "add"),
    ("partitioned", (), "set"),
    ("partitioned", (3,), "add"),
    ("partitioned", (8,), "set"),
    ("ticketed", (16,), "add"),
    ("ticketed", (300,), "set"),
    ("listed", (3,), "add"),
    ("listed", (64,), "add"),
    ("listed", (300,), "add"),
    ("last", (2,), "set"),
    ("last", (300,), "set"),
]


def patterns(rng, count, rows):
    yield rng.integers(-rows, rows, count)
    yield np.sort(rng.integers(rows, size=count))[::-1]
    yield rng.zipf(1.3, count) * 7 % rows
    yield np.full(count, rows - 1)


def looped(verb, x, index, values):
    """Halves are summed in float32, and rounded once."""
    result = x.astype("f4")
    if verb == "set":
        result[index] = values
    else:
        np.add.at(result, index, values.astype("f4"))
    return result.astype(x.dtype)


def write(name, verb, x, index, values, **options):
    symbol = "=" if verb == "set" else "+="
    plan = ij.compile(f"x[i] {symbol} v", ordered=verb == "add", **options)
    arguments = fenced(x), fenced(index), fenced(values)
    assert f"strategy: {name}, because it was forced" in plan.explain(*arguments)
    return plan(*arguments)


@pytest.mark.parametrize(("name", "row", "verb"), CASES, ids=str)
def test_any_pattern_size_and_number_of_threads(set_threads, force, name, row, verb):
    force(name)
    rng = np.random.default_rng(0)
    large = 150_000 // max(row, default=1)
    for threads, count, rows in [
        (1, large, 900),
        (2, 5, 3),
        (3, large + 1, large),
        (40, large, 77),
    ]:
        set_threads(threads)
        x = rng.standard_normal((rows, *row), "f4")
        values = rng.standard_normal((count, *row), "f4")
        for index in patterns(rng, count, rows):
            assert_same(write(name, verb, x, index, values), looped(verb, x, index, values))


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("partitioned", ()),
        ("partitioned", (3,)),
        ("grouped", ()),
        ("grouped", (200,)),
        ("widened", ()),
        ("widened", (40,)),
    ],
)
def test_halves_round_once(set_threads, force, name, row):
    force(name)
    rng = np.random.default_rng(0)
    for threads, elements, rows in [(1, 3000, 50), (2, 60_000, 20_000), (40, 200_000, 900)]:
        set_threads(threads)
        x = rng.standard_normal((rows, *row)).astype("f2")
        values = rng.standard_normal((elements // max(row, default=1), *row)).astype("f2")
        for index in patterns(rng, len(values), rows):
            assert_same(write(name, "add", x, index, values), looped("add", x, index, values))


@pytest.mark.parametrize("name", ["partitioned", "grouped", "widened"])
def test_a_signalling_half_is_quieted_only_by_an_update(force, name):
    force(name)
    x = np.full(100, 0x7C01, "u2").view("f2")
    index = np.arange(5000) % 50 * 2
    bits = write(name, "add", x, index, np.zeros(5000, "f2")).view("u2")
    assert bits.tolist() == [0x7E01, 0x7C01] * 50


@pytest.mark.parametrize("lone", [0x7C01, 0xFC01, 0xFDFF, 0x7C00, 0xFC00])
def test_widening_keeps_a_lone_nan_or_infinity_in_any_lane(force, lone):
    force("widened")
    bits = np.full(67 * 68, 0x3C00, "u2")
    bits[::67] = lone
    index = np.flatnonzero(bits != lone)
    result = write("widened", "add", bits.view("f2"), index, np.ones(len(index), "f2"))
    assert result.view("u2").tolist() == np.where(bits == lone, lone, 0x4000).tolist()


@pytest.mark.parametrize("threads", [2, 3, 9, 70])
@pytest.mark.parametrize(("rows", "width"), [(50, 5), (70_001, 3), (3_000_000, 2)])
def test_the_last_row_wins_across_the_stretches_of_several_threads(
    set_threads, force, threads, rows, width
):
    force("last")
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, values = np.zeros((rows, width), "f4"), rng.standard_normal((300_007, width), "f4")
    for index in patterns(rng, len(values), rows):
        kept = index != 7
        expected = looped("set", x, index[kept], values[kept])
        assert_same(write("last", "set", x, index, values, padding=7), expected)


@pytest.mark.parametrize("step", [1, 3])
def test_overwritten_rows_of_a_fortran_table_are_skipped(set_threads, force, step):
    set_threads(3)
    force("last")
    rng = np.random.default_rng(0)
    x, index = np.zeros((4096, 50 * step), "f4", "F"), rng.integers(9, size=3000) * 400
    values, expected = rng.standard_normal((3000, 50), "f4"), x.copy()
    view = ij.at(x)[index, ::step]
    assert "in tiles of" in view.explain("set", values)
    assert "forced" in view.explain("set", values)
    expected[index, ::step] = values
    assert (view.set(values) == expected).all()


@pytest.mark.parametrize("rows", [300, 40_000])
def test_a_few_columns_of_many_rows(rows):
    rng = np.random.default_rng(0)
    x, index = rng.standard_normal((rows, 8), "f4"), [7, 0, 7, 3]
    values, view = rng.standard_normal((rows, 4), "f4"), ij.at(x)[:, index]
    assert "rows of any width" in view.explain("add", values)
    assert_same(view.get(), x[:, index].copy())
    expected = looped("add", x.T, index, values.T).T
    assert (view.add(values, ordered=True) == expected).all()


@pytest.mark.parametrize(("name", "row", "verb"), CASES, ids=str)
def test_rounds_skip_padding_and_write_all_or_nothing(set_threads, force, retune, name, row, verb):
    set_threads(3)
    force(name)
    retune(round_bytes=10_000)
    rng = np.random.default_rng(0)
    x, index = np.ones((500, *row), "f4"), rng.integers(600, size=3001)
    values = rng.standard_normal((len(index), *row), "f4")
    kept = index < len(x)
    expected = looped(verb, x, index[kept], values[kept])
    assert_same(write(name, verb, x, index, values, mode="fill"), expected)

    index %= len(x)
    index[-1] = len(x)
    with pytest.raises(IndexError, match="position 3000"):
        getattr(ij.at(x)[index], verb)(values)
    assert (x == 1).all()


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize(("name", "row", "verb"), CASES, ids=str)
def test_a_bad_index_of_the_values_is_found(set_threads, force, name, row, verb, copy):
    """Its row would be overwritten, and it doesn't decide where anything is written."""
    set_threads(3)
    force(name)
    x, table = np.ones((50, *row), "f4"), np.zeros((9, *row), "f4")
    index, source = np.arange(2000) % 50, np.arange(2000) % 9
    source[1700] = 9
    view, values = ij.at(x)[index], ij.at(table)[source]
    assert "forced" in view.explain(verb, values)
    with pytest.raises(IndexError, match=r"index 9 .*position 1700"):
        getattr(view, verb)(values, copy=copy)
    assert (x == 1).all()


@pytest.mark.parametrize("name", ["owned", "clustered", "partitioned", "listed", "last"])
def test_several_axes_of_positions_and_strided_rows(set_threads, force, name):
    set_threads(3)
    force(name)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 30, 20, 9), "f4")
    key = slice(None), rng.integers(30, size=(70, 1)), rng.integers(20, size=90), slice(0, 9, 3)
    values = rng.standard_normal((2, 70, 90, 3), "f4")
    view, expected = ij.at(x)[key], x.copy()
    assert "forced" in view.explain("set", values)
    expected[key] = values
    assert_same(view.set(values), expected)


@pytest.mark.parametrize("verb", ["set", "add"])
@pytest.mark.parametrize("repeats", [0, 3, 50, 4000])
@pytest.mark.parametrize(
    ("count", "rows", "width"), [(9001, 9001, 16), (700, 400_000, 3), (2100, 3000, 300)]
)
def test_keys_that_seldom_repeat(set_threads, force, count, rows, width, repeats, verb):
    """The tall table's keys are hashed. Too many repeats leave the job to another strategy."""
    force("distinct")
    rng = np.random.default_rng(0)
    x, values = rng.standard_normal((rows, width), "f4"), rng.standard_normal((count, width), "f4")
    index = rng.permutation(rows)[:count]
    # They come in runs, at both ends, and spelled from the other end of the table.
    index[rng.integers(count, size=repeats)] = rng.choice(index[:99], repeats) - rows
    index[count - min(repeats, 3) :] = index[0]
    for threads in (1, 2, 3, 40):
        set_threads(threads)
        assert_same(write("distinct", verb, x, index, values), looped(verb, x, index, values))


@pytest.mark.parametrize(("order", "step"), [("C", 1), ("C", -2), ("F", 1)])
def test_distinct_keys_skip_padding_and_write_all_or_nothing(set_threads, force, order, step):
    set_threads(3)
    force("distinct")
    rng = np.random.default_rng(0)
    x = np.ones((10_000, 40), "f4", order)[::step, ::step]
    index = rng.permutation(len(x) + 500)[:3001]
    index[1::100] = index[:-1:100]
    values, kept = rng.standard_normal((len(index), x.shape[1]), "f4"), index < len(x)
    with pytest.raises(IndexError, match=f"position {kept.argmin()}"):
        ij.at(x)[index].add(values)
    assert (x == 1).all()

    expected, plan = (
        looped("add", x, index[kept], values[kept]),
        ij.compile("x[i] += v", mode="fill"),
    )
    assert "strategy: distinct" in plan.explain(x, index, values)
    assert (plan(x, index, values) == expected).all()


@pytest.mark.parametrize("length", [2, 3, 20])
@pytest.mark.parametrize("steps", [(1, 1), (-1, 1), (1, -2)], ids=str)
@pytest.mark.parametrize("columns", [10, 100_000])
def test_sorted_rows_with_a_few_columns_each(set_threads, force, length, steps, columns):
    """Threads share these by their rows alone, unless a row is much of the table."""
    force("clustered")
    set_threads(3)
    rng = np.random.default_rng(0)
    x = fenced(np.zeros((300_000 // columns, columns), "f4"))[:: steps[0], :: steps[1]]
    rows = np.sort(rng.integers(len(x), size=(20_001, 1)), axis=0)
    picks = rng.integers(-x.shape[1], x.shape[1], (len(rows), length))
    values, expected = rng.standard_normal(picks.shape, "f4"), x.copy()
    np.add.at(expected, (rows, picks), values)
    plan = ij.compile("x[rows, picks] += values", ordered=True)
    assert_same(plan(x, rows, picks, values), expected)

    picks[-1, -1] = x.shape[1]
    with pytest.raises(IndexError, match="axis 1"):
        plan(x, rows, picks, values)
    assert_same(x, expected)


@pytest.mark.parametrize(("count", "strategy"), [(9, "direct"), (16, "last")])
def test_a_small_set_leaves_out_rows_that_must_be_overwritten(count, strategy):
    rng = np.random.default_rng(count)
    x, index = fenced(np.zeros((8, 1024), "f4")), rng.integers(-7, 7, count)
    values = fenced(rng.standard_normal((count, 1024), "f4"))
    expected = x.copy()
    for row, value in zip(index, values, strict=True):
        expected[row] = value
    assert f"strategy: {strategy}" in ij.at(x)[index].explain("set", values)
    ij.at(x)[index].set(values)
    assert_same(x, expected)
