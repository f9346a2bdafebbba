"""Functions of a table that are worked out once for each entry, and not for each lookup."""

import numpy as np
import pytest
import torch
from arrays import assert_same, fenced
from ragged import Ragged

import indexjit as ij

ROWS, READS = 50, 40_000


def arguments(plan, dtype="f4", **given):
    rng = np.random.default_rng(0)
    made = {
        "x": (1 + rng.random((ROWS, 6))).astype(dtype),
        "d": (1 + rng.random(ROWS)).astype(dtype),
        "w": rng.random(6).astype(dtype),
        "i": rng.integers(-ROWS, ROWS, READS),
        "j": rng.integers(ROWS, size=READS),
        "p": rng.permutation(ROWS),
        "c": np.array([4, -1, 0, 2]),
    } | given
    return {name: fenced(made[name]) for name in plan.parameters}


def in_short_calls(plan, given, axis=0):
    """The result from calls that are too small for a table."""
    parts = []
    for start in range(0, READS, 2000):
        own = {name: given[name][start : start + 2000] for name in "ij" if name in given}
        assert "table0" not in plan.explain(**given | own)
        parts.append(plan(**given | own))
    return np.concatenate(parts, axis, dtype=parts[0].dtype)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize(
    "text",
    [
        "exp(x)[i]",
        "log(x[i, 1::2] * w[:3]) + d[j, None]",
        "x[i] / sqrt(d[i, None])",
        "exp(d[i]) * log(d[j])",
        "where(d[i] > 1.5, exp(d[i]), 2)",
        "softmax(x, axis=1)[i]",
        "x[i][:, c]",
        "d[p][i]",
    ],
)
def test_a_table_gives_the_same_bits(tier, text, dtype):
    plan = ij.compile(text)
    given = arguments(plan, dtype)
    assert "temporary: table0" in plan.explain(**given)
    assert_same(plan(**given), in_short_calls(plan, given))


def test_a_table_keeps_the_axes_around_its_index(tier):
    plan = ij.compile("exp(x.T[:, i])")
    given = arguments(plan)
    expected = in_short_calls(plan, given, axis=1)
    given["i"] = given["i"].reshape(200, -1)
    assert "temporary: table0" in plan.explain(**given)
    assert_same(plan(**given), expected.reshape(6, 200, -1))


@pytest.mark.parametrize("options", [{"mode": "fill"}, {"mode": "wrap"}, {"mode": "clip"}])
@pytest.mark.parametrize("text", ["exp(x)[i]", "exp(x[i])", "x[i][:, c]", "d[p][i]"])
def test_indices_outside_a_table_follow_their_mode(tier, text, options):
    plan, rng = ij.compile(text, **options), np.random.default_rng(1)
    wild = {"i": rng.integers(-70, 70, READS), "p": rng.integers(-70, 70, ROWS)}
    given = arguments(plan, c=np.array([7, -9, 1]), **wild)
    assert_same(plan(**given), in_short_calls(plan, given))


def test_padding_adds_nothing_to_a_sum_over_a_table(tier):
    rng = np.random.default_rng(0)
    x, i = rng.integers(1, 9, (ROWS, 8)).astype("f4") ** 2, rng.integers(-1, ROWS, (5000, 4))
    plan = ij.compile("sum(sqrt(x[i]), axis=1)", padding=-1)
    assert "temporary: table0" in plan.explain(x, i)
    assert_same(plan(x, i), np.where(i[..., None] >= 0, np.sqrt(x[i]), 0).sum(1))


@pytest.mark.parametrize("text", ["x[i][:, c]", "sum(x[i][:, c], by=segments(ptr))"])
def test_a_bad_column_is_reported_after_a_bad_row(tier, text):
    plan = ij.compile(text)
    given = arguments(plan, c=np.array([0, 1, 6]), ptr=np.array([0, 9, READS]))
    assert "temporary: table0" in plan.explain(**given)
    with pytest.raises(IndexError, match=r"index 6 \(at position 2 of `c`\)"):
        plan(**given)
    given["i"][-1] = 77
    with pytest.raises(IndexError, match="index 77"):
        plan(**given)


def test_entries_that_nothing_reads_raise_no_error(tier):
    d, i = np.arange(ROWS), np.random.default_rng(0).integers(1, ROWS, READS)
    p = np.r_[99, d[1:]]
    assert_same(ij.compile("(1000 // d[i]) % 7")(d, i), 1000 // d[i] % 7)
    assert_same(ij.compile("d[p[i]]")(d, p, i), i)
    with pytest.raises(IndexError, match="index 99"):
        ij.compile("d[p][i]")(d, p, i)
    i[-1] = 0
    with pytest.raises(IndexError, match="index 99"):
        ij.compile("d[p[i]]")(d, p, i)
    with pytest.raises(ZeroDivisionError):
        ij.compile("1000 // d[i]")(d, i)


def test_a_slice_that_turns_out_too_short_is_not_read(tier):
    plan = ij.compile("w * exp(x[i, groups(l).size:])")
    given = arguments(plan, l=np.array([3]))
    with pytest.raises(ValueError, match="could not be broadcast"):
        plan(**given)


def test_a_table_is_made_before_its_array_is_written(tier):
    plan = ij.compile("x[j] max= sqrt(x[i]) + 1")
    given = arguments(plan)
    expected = given["x"].copy()
    np.maximum.at(expected, given["j"], np.sqrt(expected[given["i"]]) + 1)
    assert "temporary: table0" in plan.explain(**given)
    assert_same(plan(**given), expected)


def test_a_gradient_may_read_a_table():
    plan = ij.compile("exp(x[i]) / d[i, None]")
    x, i, d = map(torch.tensor, arguments(plan, "f8").values())
    inputs = x.requires_grad_(), d.requires_grad_()
    assert "temporary: table0" in plan.explain(x, i, d, backward=True)
    torch.testing.assert_close(
        torch.autograd.grad(plan(x, i, d).sum(), inputs),
        torch.autograd.grad((x[i].exp() / d[i, None]).sum(), inputs),
    )


@pytest.mark.parametrize("row", [(3,), (20,)])
def test_a_function_of_each_segments_row_is_worked_out_once(tier, row):
    rng = np.random.default_rng(1)
    s = Ragged(rng, [0, 1, 9, 40], 3, 21)
    v = fenced(rng.random((s.total, *row), "f4"))
    text = "(v - mean(v, by=s)[s]) / sqrt(var(v, by=s)[s] + 1)"
    plan = ij.compile(f"s := segments(p, total={s.total}); {text}")
    assert "temporary: table0" in plan.explain(s.offsets, v)
    mean, var = (s.plan(f"{name}(v, by=s)")(v=v) for name in ("mean", "var"))
    expected = s.spread((v[s.inside] - mean[s.numbers]) / np.sqrt(var[s.numbers] + 1))
    assert_same(plan(s.offsets, v), expected)


def test_a_function_of_each_segments_scalar_needs_no_table():
    plan = ij.compile("v * exp(u[segments(p, total=40_000)])")
    assert "table0" not in plan.explain(np.ones(40_000), np.ones(400), np.r_[0:40_001:100])
