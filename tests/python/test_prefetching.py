"""Kernels that look ahead for indices read none past an array's end, and follow no bad one."""

import numpy as np
import pytest
from arrays import assert_same, fenced

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

HEIGHT = 3000
ROWS = [(), (3,), (16,), (70,)]


@pytest.fixture
def far(retune):
    """Even small tables are prefetched from."""
    retune(core_cache=256)


def table(row):
    return fenced((np.arange(HEIGHT * np.prod(row, dtype=int)) % 97).astype("f4").reshape(-1, *row))


def run(text, names):
    plan = ij.compile(text)
    return plan(*(names[name] for name in plan.parameters))


@pytest.mark.parametrize("shape", [(2_000_000,), (300_000, 8), (20_000, 100)])
@pytest.mark.parametrize("count", [1, 7, 63, 65, 5000])
def test_prefetching_reads_no_index_past_the_end_and_follows_no_bad_one(shape, count):
    rng = np.random.default_rng(0)
    x = fenced(np.arange(np.prod(shape), dtype="f4").reshape(shape))
    table = fenced(rng.integers(len(x), size=count))
    index = fenced(rng.integers(count, size=count))
    view = ij.at(x)[ij.at(table)[index]]
    assert_same(view.get(), x[table[index]])
    assert_same(
        view.grad(1.0)[table[index[0]]].max()[...],
        np.float32((table[index] == table[index[0]]).sum()),
    )
    index[-1] = count
    with pytest.raises(IndexError, match=f"position {count - 1}"):
        view.get()


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("layout", ["C", "F", "sliced"])
@pytest.mark.parametrize(
    "text",
    [
        "x[k] - x[i][:, None]",
        "sum(x[k], axis=1)",
        "max(x[k] * x[i][:, None], axis=1)",
        "sum(x[k[n]], axis=1)",
        "y[n[:, None], k // 100]",
        "x[i[:, None] // 2 + arange(5)]",
        "sum(x[i])",
    ],
)
def test_reads_look_past_the_end_of_a_short_axis(text, layout, row):
    rng = np.random.default_rng(0)
    x = table(row)
    for count, length in [(1, 1), (2, 3), (40, 4), (100, 9), (7, 200)]:
        k = fenced(rng.integers(HEIGHT, size=(count, length)), at_end=count != 40)
        if layout != "C":
            k = fenced(k.T.copy()).T if layout == "F" else fenced(k.repeat(2, 1))[:, length:]
        names = {
            "x": x,
            "y": x.reshape(100, 30, *row),
            "k": k,
            "i": fenced(rng.integers(HEIGHT, size=count)),
            "n": fenced(rng.permutation(count)),
        }
        functions = {"sum": np.sum, "max": np.max, "arange": np.arange}
        expected = np.asarray(eval(text, functions, names))
        assert_same(np.asarray(run(text, names)), expected, (count, length))


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize(
    "strategy", ["direct", "owned", "partitioned", "ticketed", "private", "hot"]
)
@pytest.mark.parametrize("step", [1, 2])
def test_writes_look_past_the_end_of_a_short_axis(force, strategy, row, step):
    force(strategy)
    rng = np.random.default_rng(0)
    x = table(row)
    for count, length in [(2, 3), (300, 4), (100, 9)]:
        k, j = (fenced(rng.integers(HEIGHT, size=(count, length + 1))) for _ in "kj")
        k, j = (k, j) if step == 1 else (k[:, 1:], j[:, 1:])
        out, expected = fenced(np.zeros_like(x)), np.zeros_like(x)
        np.add.at(expected, k, x[j])
        assert_same(ij.at(out)[k].add(ij.at(x)[j]), expected, (count, length))
        j[-1, -1] = 1 << 50
        with pytest.raises(IndexError, match=str(1 << 50)):
            ij.at(out)[k].add(ij.at(x)[j])
        assert_same(out, expected)


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize("row", ROWS, ids=str)
@pytest.mark.parametrize("count", [1, 12, 13, 200])
def test_a_later_segment_may_be_empty_and_start_anywhere(row, count):
    rng = np.random.default_rng(0)
    x = table(row)
    lengths = rng.choice([0, 0, 1, 3, 40], count)
    lengths[0] = 2
    starts = np.where(lengths > 0, rng.integers(HEIGHT - 40, size=count), 1 << 50)
    names = {
        "x": x,
        "p": fenced(rng.permutation(HEIGHT)),
        "starts": fenced(starts),
        "ptr": fenced(np.r_[0, np.cumsum(lengths)]),
    }
    pieces = [x[names["p"][a : a + n]] for a, n in zip(starts, lengths, strict=True)]
    read = "x[p[starts[s] + s.positions]]"
    assert_same(run(f"s := segments(ptr); {read}", names), np.concatenate(pieces))
    sums = np.stack([piece.sum(0) for piece in pieces])
    assert_same(run(f"s := segments(ptr); sum({read}, by=s)", names), sums)


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize("row", [(3,), (20,), (70,)], ids=str)
@pytest.mark.parametrize("text", ["x[i]", "sum(x[i], by=segments(arange(301)))"])
def test_negative_rows_wrap_once_before_and_near_the_end(text, row):
    x, rng = table(row), np.random.default_rng(0)
    for position in 0, 150, 299:
        i = fenced(rng.integers(-HEIGHT, HEIGHT, 300, "i2"))
        i[position] = -HEIGHT
        assert_same(run(text, {"x": x, "i": i}), x[i])
        for bad in -HEIGHT - 1, HEIGHT, -2 * HEIGHT:
            i[position] = bad
            with pytest.raises(IndexError, match=f"index {bad} .*position {position}"):
                run(text, {"x": x, "i": i})


@pytest.mark.usefixtures("far")
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("width", [8, 36, 64])
def test_rows_with_scalars_behind_them_or_elsewhere(width, packed):
    rng = np.random.default_rng(0)
    records = fenced(rng.integers(256, size=(HEIGHT, width + 8), dtype="u1"))
    records[:, width:].view("f4")[:] = rng.integers(1, 4, (HEIGHT, 2))
    codes = records[:, :width] if packed else fenced(records)[:, :width]
    scale, bias = records[:, width:].view("f4").T
    i = fenced(rng.integers(-HEIGHT, HEIGHT, (700, 9)))
    plan = ij.compile("sum(codes[i] * scale[i, None] + bias[i, None], axis=1)")
    assert_same(plan(codes, i, scale, bias), (codes[i] * scale[i, None] + bias[i, None]).sum(1))


@pytest.mark.parametrize("row", [(128,), (150,), (700,), (4, 64)])
@pytest.mark.parametrize("by", ["segments(ptr)", "groups(labels, 5)"])
def test_wide_rows_that_follow_each_other_are_prefetched_past_their_end(retune, by, row):
    retune(prefetch_style=3, shared_cache=4096)
    ptr, rng = np.array([0, 0, 1, 700, 719, 1100]), np.random.default_rng(0)
    labels, x = np.arange(5).repeat(np.diff(ptr)), fenced(rng.integers(9, size=(1100, *row)) * 1.0)
    expected = np.stack([x[labels == k].sum(0) for k in range(5)])
    given = {"ptr": ptr} if "ptr" in by else {"labels": labels}
    assert np.array_equal(ij.compile(f"sum(x, by={by})")(x=x, **given), expected)


def test_a_long_pass_behind_a_lookup():
    rng = np.random.default_rng(0)
    x, seen = fenced(rng.random((3, 40_000), "f4")), fenced(rng.integers(2, size=(4, 40_000)))
    r = np.array([0, -3, 3])
    result = ij.compile("where(seen[r] > 0, x, 0)")(seen, r, x)
    assert np.array_equal(result, np.where(seen[r] > 0, x, 0))
