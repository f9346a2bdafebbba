"""Scatters and gathers that use a segment's number, which their kernels list for a block."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from paths import on_each_path
from ragged import TINY, Ragged, each_short, updated

import indexjit as ij

LISTS = "listing segments' numbers"


def transposed_product(rng, s, row, dtype, slots=300):
    """The arguments of `x[j] += v * u[s]`, and its result."""
    x, v, u = (random_array(rng, (n, *row), dtype) for n in (slots, s.total, s.count))
    j, expected = rng.integers(slots, size=s.total), x.copy()
    j[::500] -= slots
    np.add.at(expected, j[s.inside], v[s.inside] * u[s.numbers])
    return {"x": x, "j": fenced(j), "v": fenced(v), "u": fenced(u)}, expected


@pytest.mark.parametrize(
    ("row", "dtype"), [((), "f4"), ((), "i2"), ((), "c16"), ((3,), "f8"), ((16,), "f4")]
)
def test_each_update_takes_its_own_segments_value(set_threads, row, dtype):
    rng = np.random.default_rng(0)
    for s in each_short(rng, size=9000):
        given, expected = transposed_product(rng, s, row, dtype)
        plan = s.plan("x[j] += v * u[s]")
        result = on_each_path(lambda: updated(plan, **given), set_threads)  # noqa: B023
        assert_same(result, expected)


@pytest.mark.parametrize("row", [(), (8,)])
@pytest.mark.parametrize("strategy", ["direct", "owned", "partitioned", "private", "hot"])
def test_each_strategy_passes_any_run_of_empty_segments(set_threads, force, strategy, row):
    rng = np.random.default_rng(1)
    set_threads(3)
    force(strategy)
    for lengths in (TINY, [*[0] * 15, 1, 40], [*[0] * 400, 900]):
        s = Ragged(rng, lengths, 5, 1100, size=20_000)
        given, expected = transposed_product(rng, s, row, "f4")
        plan = ij.compile(f"s := segments(ptr, total={s.total}); x[j] += v * u[s]")
        explained = plan.explain(ptr=s.offsets, **given)
        plan(ptr=s.offsets, **given)
        assert LISTS in explained
        assert "forced" in explained
        assert_same(given["x"], expected)


@pytest.mark.parametrize("offsets", ["i4", "i8"])
def test_a_gather_beside_a_segments_value(set_threads, offsets):
    rng = np.random.default_rng(2)
    for s in each_short(rng):
        ptr, j = fenced(s.offsets.astype(offsets)), fenced(rng.integers(-99, 99, s.total))
        t, u = fenced(rng.random(99, "f4")), fenced(rng.random(s.count, "f4"))
        plan = ij.compile(f"s := segments(ptr, total={s.total}); exp(t[j] * u[s]) + s.positions")
        assert LISTS in plan.explain(ptr, t, j, u)
        result = on_each_path(lambda: plan(ptr, t, j, u), set_threads)  # noqa: B023
        assert_same(result, s.spread(ij.exp(t[j[s.inside]] * u[s.numbers]).get() + s.positions))


def test_a_leading_axis_starts_at_the_first_segment_again(set_threads):
    rng = np.random.default_rng(3)
    s = Ragged(rng, TINY, 2, 3, size=2500)
    x, u = np.zeros((5, 40), "f4"), fenced(random_array(rng, (5, s.count), "f4"))
    j, expected = rng.integers(40, size=s.total), x.copy()
    np.add.at(expected, (slice(None), j[s.inside]), u[:, s.numbers])
    plan = s.plan("x[:, j] += u[:, s]")
    assert_same(on_each_path(lambda: updated(plan, x, j=j, u=u), set_threads), expected)


def test_a_bad_index_leaves_everything_unwritten(tier):
    rng = np.random.default_rng(4)
    s = Ragged(rng, TINY)
    given, _ = transposed_product(rng, s, (), "f4")
    given["j"][5000], before = 300, given["x"].copy()
    with pytest.raises(IndexError, match="index 300 "):
        s.plan("x[j] += v * u[s]")(**given)
    assert_same(given["x"], before)


@pytest.mark.parametrize(("row", "dtype"), [((), "u1"), ((), "f4"), ((), "c16"), ((3,), "f8")])
@pytest.mark.parametrize("mask", ["m[s]", "s.positions < 2", "w > u[s]"])
def test_a_mask_that_uses_a_segments_number(set_threads, mask, row, dtype):
    rng = np.random.default_rng(5)
    for s in each_short(rng, size=9000):
        v, w = fenced(random_array(rng, (s.total, *row), dtype)), fenced(rng.random(s.total))
        u = fenced(rng.random(s.count))
        given, kept = {
            "m[s]": ({"m": fenced(u < 0.3)}, u[s.numbers] < 0.3),
            "s.positions < 2": ({}, s.positions < 2),
            "w > u[s]": ({"w": w, "u": u}, w[s.inside] > u[s.numbers]),
        }[mask]
        plan = s.plan(f"v[{mask}]")
        result = on_each_path(lambda: plan(v=v, **given), set_threads)  # noqa: B023
        assert_same(result, v[s.inside][kept])
