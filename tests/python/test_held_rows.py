"""Rows that stay in registers through a run of equal indices have the bits of a plain loop."""

import numpy as np
import pytest
from arrays import BF16, assert_same, fenced, random_array
from paths import on_each_path

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

ROWS = 3000
# Around a block of members, a word of bits, and the keys that are listed at once.
LENGTHS = [1, 1, 1, 2, 2, 7, 8, 9, 20, 63, 64, 65, 511, 513]
UFUNCS = {"+=": np.add, "*=": np.multiply, "max=": np.maximum, "min=": np.minimum}


def in_runs(rng, count, order):
    keys = rng.integers(ROWS, size=count)
    index = keys.repeat(rng.choice(LENGTHS, count, p=np.array([8] * 9 + [2] * 3 + [1] * 2) / 80))
    return {"sorted": np.sort(index[:count]), "any": index[:count]}[order]


def looped(symbol, x, index, values):
    result = x.copy()
    UFUNCS[symbol].at(result, index, values)
    return result


def held(text, *arguments, **options):
    plan = ij.compile(text, **options)
    arguments = [fenced(argument) for argument in arguments]
    assert "strategy: held" in plan.explain(*arguments)
    return plan(*arguments)


@pytest.mark.parametrize("width", [5, 16, 19, 64, 100, 129, 700])
@pytest.mark.parametrize("order", ["sorted", "any"])
def test_any_width_size_and_number_of_threads(set_threads, force, width, order):
    force("held")
    rng = np.random.default_rng(width)
    x, table = rng.standard_normal((2, ROWS, width), "f4")
    for threads, count in [(1, 2), (1, 64), (2, 512), (1, 513), (3, 400_000 // width), (40, 2049)]:
        set_threads(threads)
        index, source = in_runs(rng, count, order), rng.integers(-ROWS, ROWS, count)
        index[::7] -= ROWS  # The same row, so the same run.
        w = rng.standard_normal(count, "f4")
        expected = looped("+=", x, index, w[:, None] * table[source])
        result = held("x[i] += w[:, None] * h[s]", x, index, w, table, source, ordered=True)
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i8", "?"])
@pytest.mark.parametrize("symbol", UFUNCS)
def test_each_reduction_skips_padding(set_threads, force, symbol, dtype):
    force("held")
    set_threads(3)
    rng = np.random.default_rng(0)
    index = in_runs(rng, 3000, "any")
    index[(index % 5 == 0) | (rng.random(3000) < 0.05)] = -1
    x, values = random_array(rng, (ROWS, 37), dtype), random_array(rng, (3000, 37), dtype)
    if symbol == "*=":
        values = np.where(rng.random(values.shape) < 0.02, values, np.ones_like(values))
    expected = looped(symbol, x, index[index >= 0], values[index >= 0])
    assert_same(held(f"x[i] {symbol} v", x, index, values, padding=-1), expected)


@pytest.mark.parametrize(("symbol", "winner"), [("max=", 0.0), ("min=", -0.0)])
def test_an_extreme_heeds_nans_and_the_signs_of_zeros(force, symbol, winner):
    force("held")
    x, values = np.full((3, 40), -winner, "f4"), np.full((60, 40), -winner, "f4")
    values[5, 3], values[27, 39], x[2, 0], x[2, 1] = winner, np.nan, winner, np.nan
    expected = x.copy()
    expected[0, 3], expected[1, 39] = winner, np.nan
    assert_same(held(f"x[i] {symbol} v", x, np.arange(60) // 20, values), expected)


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_runs_end_with_each_slice(set_threads, force, threads):
    force("held")
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, values = rng.standard_normal((4, ROWS, 24)), rng.standard_normal((4, 900, 24))
    index = in_runs(rng, 900, "sorted")
    expected = looped("+=", x, (slice(None), index), values)
    assert_same(held("x[:, i] += v", x, index, values), expected)


def test_values_may_be_long_functions_of_their_key(force):
    rng = np.random.default_rng(0)
    index = in_runs(rng, 5000, "any")
    x, values, tops = np.zeros((ROWS, 8), "f4"), rng.random((5000, 8), "f4"), rng.random(ROWS, "f4")
    text = "x[i] += exp(v - tops[i][:, None])"
    expected = ij.compile(text, ordered=True)(x.copy(), index, values, tops)
    force("held")
    assert_same(held(text, x, index, values, tops), expected)


@pytest.mark.parametrize("bad", ["i", "s"])
@pytest.mark.parametrize("order", ["sorted", "any"])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_bad_index_leaves_the_destination_unchanged(set_threads, force, bad, order, threads):
    force("held")
    set_threads(threads)
    rng = np.random.default_rng(0)
    x, table = np.ones((2, ROWS, 32), "f4")
    indices = {"i": in_runs(rng, 20_000, order), "s": rng.integers(ROWS, size=20_000)}
    indices[bad][19_001] = ROWS
    with pytest.raises(IndexError, match=f"19001 of `{bad}`"):
        ij.compile("x[i] += h[s]")(x=x, h=table, **indices)
    assert (x == 1).all()
    with pytest.raises(IndexError, match=f"19001 of `{bad}`"):
        ij.compile(f"sum(h[s], by=groups(i, {ROWS}))")(h=table, **indices)


def test_long_runs_of_sorted_rows_are_held_unasked():
    x, values = np.zeros((2000, 64), "f4"), np.ones((60_000, 64), "f4")
    plan = ij.compile("x[i] += v")
    assert "strategy: held" in plan.explain(x, np.arange(60_000) // 30, values)
    assert "strategy: held" in plan.explain(x, np.arange(300) // 30, values[:300])
    assert "strategy: held" not in plan.explain(x, np.arange(60_000) % 2000, values)


@pytest.mark.parametrize("width", [5, 8, 13, 16, 50])
def test_sums_by_key_round_alike_whether_or_not_their_runs_are_held(set_threads, width):
    """The interpreter holds no rows."""
    rng = np.random.default_rng(0)
    labels = rng.integers(-300, 20_000, 500).repeat(40)
    v = rng.standard_normal((len(labels), width), "f4")
    plan = ij.compile("sum(v, by=groups(g, 20_000))")
    assert "strategy: hot" in plan.explain(v, labels)
    assert "The held kernel" in plan.explain(v, labels, stage="source")
    expected = looped("+=", np.zeros((20_000, width)), labels[labels >= 0], v[labels >= 0])
    np.testing.assert_allclose(
        on_each_path(lambda: plan(v, labels), set_threads), expected, 0, 1e-4
    )


@pytest.mark.parametrize("dtype", ["f2", BF16])
@pytest.mark.parametrize("width", [7, 16, 45, 130])
@pytest.mark.parametrize("order", ["sorted", "any"])
def test_runs_of_halves_are_held_in_float32_and_rounded_once(set_threads, order, width, dtype):
    """Float32 sums these exactly in any order, and a half doesn't."""
    rng = np.random.default_rng(width)
    keys = rng.integers(ROWS, size=6000 // width)
    index = (np.sort(keys) if order == "sorted" else keys).repeat(
        rng.choice([1, 2, 40, 63, 64, 65, 513], len(keys))
    )
    index[rng.random(len(index)) < 0.002] = -1
    x = rng.integers(-200, 200, (ROWS, width)).astype(dtype)
    values = (rng.integers(-120, 121, (len(index), width)) / 8).astype(dtype)
    plan = ij.compile("x[i] += v", padding=-1)
    assert "The held kernel" in plan.explain(x, index, values, stage="source")
    kept = index >= 0
    expected = looped("+=", x.astype("f4"), index[kept], values[kept].astype("f4")).astype(dtype)
    assert_same(on_each_path(lambda: plan(x.copy(), index, values), set_threads), expected)


@pytest.mark.parametrize("symbol", ["max=", "min="])
def test_runs_of_halves_keep_their_extremes(set_threads, symbol):
    rng = np.random.default_rng(0)
    index = np.sort(rng.integers(ROWS, size=300)).repeat(40)
    x, values = (rng.standard_normal((rows, 21)).astype("f2") for rows in (ROWS, len(index)))
    values[rng.random(values.shape) < 0.002] = np.nan
    plan = ij.compile(f"x[i] {symbol} v")
    assert "The held kernel" in plan.explain(x, index, values, stage="source")
    with np.errstate(invalid="ignore"):
        expected = looped(symbol, x, index, values)
    assert_same(on_each_path(lambda: plan(x.copy(), index, values), set_threads), expected)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(("name", "row"), [("runs", ()), ("runs", (3,)), ("hot", (9,))])
def test_sorted_logs_share_keys_at_their_ends(set_threads, force, name, row, dtype):
    """Some logs have one entry, some two and some many, and one key spans several of them."""
    force(name)
    rng = np.random.default_rng(0)
    lengths = rng.permutation([9000, 5000, 3000, 3000, 2500, *[30] * 1500])
    index = np.arange(len(lengths)).repeat(lengths)
    x = np.ones((ROWS, *row), dtype)
    values = (rng.integers(-100, 121, (len(index), *row)) / 8).astype(dtype)
    plan = ij.compile("x[i] += v")
    assert f"strategy: {name} in" in plan.explain(x, index, values)
    expected = looped("+=", x.astype("f4"), index, values.astype("f4")).astype(dtype)
    assert_same(on_each_path(lambda: plan(x.copy(), index, values), set_threads), expected)
