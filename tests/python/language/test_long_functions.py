"""Long functions beside lookups or narrow rows, which kernels work out a block at a time."""

import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij

COUNT = 2 * 1024 + 37  # Two blocks of scalars, and a part of one.
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, 88.7, -104]


def inputs(row=(), dtype="f4"):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((COUNT, *row)).astype(dtype)
    return rng, fenced(x), fenced(rng.integers(-COUNT, COUNT, COUNT))


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8"])
@pytest.mark.parametrize("row", [(), (2,), (3,), (8,)])
def test_gathered_arguments(set_threads, dtype, row):
    _, x, i = inputs(row, dtype)
    with np.errstate(all="ignore"):
        x.flat[: len(SPECIAL)] = SPECIAL
        expected = np.exp(x[i])
    got = on_each_path(ij.exp(ij.at(x)[i]).get, set_threads)
    np.testing.assert_allclose(got, expected, 4 * np.finfo(dtype).eps, 1e-44)


def test_a_remainder_and_an_argument_that_is_used_again(compiled):
    _, x, i = inputs(dtype="f8")
    assert_same(ij.compile("x[i] % 0.3 + x[i]")(x, i), x[i] % 0.3 + x[i])
    assert_same(ij.compile("x[i] // 0.3")(x, i), x[i] // 0.3)


def test_a_void_argument_gives_a_void_value(set_threads):
    _, x, i = inputs()
    plan = ij.compile("exp(x[2 * i])", mode="fill", fill_value=5)
    inside = (2 * i >= -COUNT) & (2 * i < COUNT)
    expected = np.exp(np.where(inside, x[2 * i % COUNT], 5))
    np.testing.assert_allclose(on_each_path(lambda: plan(x, i), set_threads), expected, 1e-6)


def test_a_bad_index_in_a_later_block_raises(compiled):
    _, x, i = inputs()
    i[1500] = COUNT
    with pytest.raises(IndexError, match=r"position 1500\)"):
        ij.exp(ij.at(x)[i]).get()


@pytest.mark.parametrize("name", ["direct", "private", "partitioned", "owned"])
@pytest.mark.parametrize("row", [(), (2,)])
def test_scattered_values(compiled, force, name, row):
    rng, x, _ = inputs(row)
    labels, expected = rng.integers(50, size=COUNT), np.zeros((50, *row), "f4")
    np.maximum.at(expected, labels, ij.exp(x).get())
    force(name)
    assert_same(ij.at(np.zeros_like(expected))[labels].max(ij.exp(x)), expected)


@pytest.mark.parametrize("bins", [40, 3_000_000])  # The larger table is prefetched.
def test_a_function_within_an_index(compiled, bins):
    _, x, _ = inputs(dtype="f8")
    x = np.abs(x) + 1
    plan = ij.compile("h[int(log(x) * scale)] += 1")
    places = (ij.log(x).get() * (bins / 2)).astype(int)
    assert_same(plan(np.zeros(bins, int), x, bins / 2), np.bincount(places, minlength=bins))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("sum(exp(x[i]), by=s)", ()),
        ("sum(exp(x[i]), by=s)", (2,)),
        ("max(exp(x), by=s)", (3,)),
        ("sum(exp(x)[:, None] * v[i], by=s)", ()),
    ],
)
def test_segments_that_straddle_blocks(set_threads, text, row):
    rng, x, i = inputs(row)
    v = rng.standard_normal((COUNT, 70), np.float32)
    offsets = np.r_[3, 3, 700:730:3, 1900, 1901, COUNT - 2]
    named = {"x": x, "i": i, "v": v, "p": offsets}
    plan = ij.compile(f"s := segments(p); {text}")
    got = on_each_path(lambda: plan(**{k: named[k] for k in plan.parameters}), set_threads)
    terms = eval(text[4 : -len(", by=s)")], named | {"exp": lambda a: np.exp(a, dtype="f8")})
    ufunc = np.add if text.startswith("sum") else np.maximum
    expected = ufunc.reduceat(terms[: offsets[-1]], offsets[1:-1])
    np.testing.assert_allclose(got[1:], expected, 1e-4, 1e-3)


@pytest.mark.parametrize("row", [(), (2,), (4,)])
def test_a_softmax_by_labels_with_gaps(set_threads, row):
    rng, x, _ = inputs(row)
    labels = rng.integers(-1, 30, COUNT)
    shares = on_each_path(ij.softmax(x, by=ij.groups(labels, 30)).get, set_threads)
    powers, sums = np.exp(x), np.zeros((31, *row))
    np.add.at(sums, labels, powers)
    sums[-1] = np.inf
    np.testing.assert_allclose(shares, powers / sums[labels], 1e-5)


@pytest.mark.parametrize("name", ["direct", "private", "partitioned"])
@pytest.mark.parametrize("count", [1, 31, 64, 1024, COUNT])
def test_arguments_that_are_read_in_place(compiled, force, name, count):
    rng = np.random.default_rng(0)
    k, labels = fenced(rng.integers(-99, 99, (2, count), "i4")), rng.integers(50, size=count)
    polynomial = "((k * 3 + 1) * k - 5) * k ^ (k >> 2)"
    expected = np.zeros((2, 50), "i4")
    np.add.at(expected, (slice(None), labels), ((k * 3 + 1) * k - 5) * k ^ (k >> 2))
    force(name)
    plan = ij.compile(f"out[:, labels] += {polynomial}")
    assert_same(plan(np.zeros_like(expected), labels, k), expected)


def test_a_hash_as_an_index_is_still_checked(compiled):
    keys, table = fenced(np.arange(COUNT) * 7919), np.arange(1024.0)
    plan = ij.compile("table[(k * 40503 ^ k >> 7 ^ k << 3 ^ k >> 17) & 1023]")
    slots = (keys * 40503 ^ keys >> 7 ^ keys << 3 ^ keys >> 17) & 1023
    assert_same(plan(table, keys), table[slots])
    with pytest.raises(IndexError, match=rf"index {slots.max()} \(at position {slots.argmax()}\)"):
        plan(table[: slots.max()], keys)
