"""How a floating sum is cut, for each pattern of keys. That follows from the job alone."""

import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij

IN_ORDER = "in order"
REORDERING = ("private", "dominant", "hot", "runs")


def zipf(exponent):
    return lambda rng, rows, count: rng.zipf(exponent, count) % rows * 7919 % rows


def hot(slots, strays=0.0):
    def draw(rng, rows, count):
        keys = rng.choice(rng.integers(rows, size=slots), count)
        return np.where(rng.random(count) < strays, rng.integers(rows, size=count), keys)

    return draw


def runs(length):
    def draw(rng, rows, count):
        return rng.integers(rows, size=count // length + 1).repeat(length)[:count]

    return draw


def ascending(rng, rows, count):
    return np.sort(rng.integers(rows, size=count))


# The keys, how many, the destination's shape and dtype, and the strategy.
JOBS = {
    "a heavy key with a long tail": (zipf(1.6), 60_000, (5000,), "f4", "dominant"),
    "the same in rows": (zipf(1.5), 30_000, (3000, 3), "f8", "dominant"),
    "the same in halves": (zipf(1.6), 30_000, (20_000,), "f2", "dominant"),
    "a steep tail in a large table": (zipf(2.5), 40_000, (3_000_000,), "f4", "hot"),
    "a long tail of wide rows": (zipf(1.35), 4000, (9000, 128), "f4", IN_ORDER),
    "two keys and a few strays": (hot(2, 0.02), 40_000, (3_000_000, 2), "f4", "hot"),
    "a dozen keys": (hot(12), 60_000, (1000, 2), "f8", "private"),
    "a dozen keys in a large table": (hot(12), 60_000, (2_000_000,), "f4", "hot"),
    "a dozen keys and many strays": (hot(12, 0.1), 60_000, (2_000_000,), "f4", IN_ORDER),
    "three keys": (hot(3), 60_000, (1000,), "f4", "hot"),
    "a hundred keys of a few halves": (hot(100), 2400, (640, 4), "f2", "private"),
    "two hundred keys of many halves": (hot(200), 15_000, (500_000, 3), "f2", "hot"),
    "four wide rows of halves": (hot(4), 600, (300, 1024), "f2", "hot"),
    "short runs": (runs(4), 60_000, (500_000,), "f4", IN_ORDER),
    "runs of a dozen": (runs(12), 60_000, (500_000,), "f4", "runs"),
    "runs of rows of three": (runs(18), 30_000, (500_000, 3), "f4", "runs"),
    "runs of rows of six": (runs(100), 30_000, (700, 6), "f4", "hot"),
    "sorted rows of eight": (ascending, 40_000, (150, 8), "f4", IN_ORDER),
    "sorted halves in rows of eight": (ascending, 40_000, (150, 8), "f2", "hot"),
}


@pytest.mark.parametrize("name", JOBS)
def test_each_pattern_gets_its_strategy(compiled, name):
    draw, count, shape, dtype, strategy = JOBS[name]
    rng = np.random.default_rng(0)
    x, index = np.ones(shape, dtype), fenced(draw(rng, shape[0], count))
    plan = ij.compile("x[i] += v", copy=True)
    # Float32 sums these exactly in any order.
    exact = fenced((rng.integers(-100, 101, (count, *shape[1:])) / 8).astype(dtype))
    chosen = plan.explain(x, index, exact).split("strategy: ")[-1].split()[0].rstrip(",")
    assert (chosen if chosen in REORDERING else IN_ORDER) == strategy
    expected = np.ones(shape)
    np.add.at(expected, index, exact)
    assert_same(plan(x, index, exact), expected.astype(dtype))


@pytest.mark.parametrize("name", JOBS)
def test_each_pattern_has_the_same_bits_on_each_path(set_threads, name):
    draw, count, shape, dtype, _ = JOBS[name]
    rng = np.random.default_rng(0)
    index, v = draw(rng, shape[0], count), rng.standard_normal((count, *shape[1:])).astype(dtype)
    on_each_path(ij.sum(v, by=ij.groups(index, shape[0])).get, set_threads)


def test_one_long_run_in_a_small_sample_makes_no_dominant_key():
    rng = np.random.default_rng(0)
    view = ij.at(np.zeros(1500, "f4"))
    for _ in range(40):
        index = rng.integers(1500, size=9000).repeat(rng.choice([1, 1, 1, 16], 9000))[:9000]
        assert "strategy: dominant" not in view[index].explain("add", 1)
