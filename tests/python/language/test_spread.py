"""Functions over short segments, whose vectors cross from one segment into the next."""

import numpy as np
import pytest
import torch
from arrays import assert_same, fenced
from paths import on_each_path
from ragged import TINY, Ragged, each_short, updated

import indexjit as ij

CROSSES = "vectors may cross segments"


def numbers(rng, shape, dtype="f4"):
    return fenced(rng.standard_normal(shape).astype(dtype))


def exp(x):
    """The same function, without any segments."""
    return ij.exp(np.ascontiguousarray(x)).get()


def checked(s, text, set_threads, **arguments):
    plan = ij.compile(f"s := segments(ptr, total={s.total}); {text}")
    assert s.count < 100 or CROSSES in plan.explain(ptr=s.offsets, **arguments)
    return on_each_path(lambda: plan(ptr=s.offsets, **arguments), set_threads)


SHAPES = [
    *(((), dtype) for dtype in ["f2", "f4", "f8", ">f4"]),
    *(((width,), "f4") for width in [2, 3, 8]),
    *(((width,), "f8") for width in [2, 4]),
]


@pytest.mark.parametrize(("row", "dtype"), SHAPES)
def test_each_element_meets_its_own_segments_values(set_threads, row, dtype):
    rng = np.random.default_rng(0)
    for s in each_short(rng):
        v, u, w = (numbers(rng, (n, *row), dtype) for n in (s.total, s.count, s.count))
        result = checked(s, "exp(v - u[s]) * w[s]", set_threads, v=v, u=u, w=w)
        assert_same(result, s.spread(exp(v[s.inside] - u[s.numbers]) * w[s.numbers]))


@pytest.mark.parametrize(("row", "dtype"), SHAPES)
@pytest.mark.parametrize("reduction", ["sum", "max", "mean"])
def test_reductions_give_the_bits_of_their_stored_terms(set_threads, reduction, row, dtype):
    rng = np.random.default_rng(1)
    for s in each_short(rng):
        v, u = (numbers(rng, (n, *row), dtype) for n in (s.total, s.count))
        result = checked(s, f"{reduction}(exp(v - u[s]), by=s)", set_threads, v=v, u=u)
        terms = s.spread(exp(v[s.inside] - u[s.numbers]))
        assert_same(result, s.plan(f"{reduction}(terms, by=s)")(terms=terms))


def test_scalars_truths_and_columns_are_spread_too(set_threads):
    rng = np.random.default_rng(2)
    for s in each_short(rng):
        v, scale, bias = numbers(rng, (s.total, 4)), numbers(rng, s.count), numbers(rng, 4)
        text = "where(scale[s, None] > 0, exp(v * scale[s, None] + bias), v)"
        result = checked(s, text, set_threads, v=v, scale=scale, bias=bias)
        own, inner = scale[s.numbers, None], v[s.inside]
        assert_same(result[s.inside], np.where(own > 0, exp(inner * own + bias), inner))


def test_positions_and_a_leading_axis(set_threads):
    rng = np.random.default_rng(3)
    for s in each_short(rng, size=40_000):  # A shorter axis would be a row.
        v, u = numbers(rng, (3, s.total), "f8"), numbers(rng, (3, s.count), "f8")
        result = checked(s, "exp(v - u[:, s] * s.positions)", set_threads, v=v, u=u)
        assert_same(result[:, s.inside], exp(v[:, s.inside] - u[:, s.numbers] * s.positions))


@pytest.mark.parametrize("row", [(), (4,)])
def test_terms_that_are_left_out(set_threads, row):
    rng = np.random.default_rng(4)
    for s in each_short(rng):
        v, u = numbers(rng, (s.total, *row)), numbers(rng, (s.count, *row))
        v[v > 1] = np.nan
        result = checked(s, "sum(exp(v - u[s]), by=s, where=v == v)", set_threads, v=v, u=u)
        terms = np.nan_to_num(s.spread(exp(v[s.inside] - u[s.numbers])))
        assert_same(result, s.plan("sum(terms, by=s)")(terms=terms))


@pytest.mark.parametrize("row", [(), (3,)])
def test_an_update_in_place_happens_once(set_threads, row):
    rng = np.random.default_rng(5)
    for s in each_short(rng):
        x, u = numbers(rng, (s.total, *row)), numbers(rng, (s.count, *row))
        plan, expected = s.plan("x[:] += exp(x - u[s])"), x.copy()
        expected[s.inside] += exp(x[s.inside] - u[s.numbers])
        result = on_each_path(lambda: updated(plan, x, u=u), set_threads)  # noqa: B023
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "i4", "c8", "c16", ">f8"])
@pytest.mark.parametrize("row", [(), (3,)])
@pytest.mark.parametrize("statement", ["x[:] = u[s]", "x[:] += u[s]", "x[:] *= u[s] * x"])
def test_plain_updates_leave_what_is_in_no_segment(set_threads, statement, row, dtype):
    rng = np.random.default_rng(11)
    for s in each_short(rng):
        x, u = (fenced(rng.integers(5, size=(n, *row)).astype(dtype)) for n in (s.total, s.count))
        plan, expected, own = s.plan(statement), x.copy(), u[s.numbers]
        old = x[s.inside]
        expected[s.inside] = old * own * old if "*" in statement else own + ("+" in statement) * old
        result = on_each_path(lambda: updated(plan, x, u=u), set_threads)  # noqa: B023
        assert_same(result, expected)


@pytest.mark.parametrize("text", ["exp(v - u[r[s]])", "sum(exp(v - u[r[s]]), by=s)"])
def test_a_bad_index_counts_only_in_a_segment_with_elements(set_threads, text):
    rng = np.random.default_rng(6)
    s = Ragged(rng, TINY)
    v, u, r = numbers(rng, s.total), numbers(rng, 9), rng.integers(-9, 9, s.count)
    expected = s.plan(text.replace("u[r[s]]", "own"))(v=v, own=u[r[s.numbers]])
    r[np.diff(s.offsets) == 0] = 1 << 40
    assert_same(checked(s, text, set_threads, v=v, u=u, r=r), expected)
    r[s.numbers[4000]] = 9
    with pytest.raises(IndexError, match="index 9 "):
        s.plan(text)(v=v, u=u, r=r)


def test_a_segment_whose_value_is_missing_has_void_points(set_threads):
    rng = np.random.default_rng(7)
    s = Ragged(rng, TINY)
    v, u, r = numbers(rng, s.total), numbers(rng, 9), rng.integers(-1, 9, s.count)
    plan, own = s.plan("sum(exp(v - u[r[s]]), by=s)", padding=-1), r[s.numbers]
    result = on_each_path(lambda: plan(v=v, u=u, r=r), set_threads)
    terms = np.where(own >= 0, exp(v - u[own]), 0)
    assert_same(result, s.plan("sum(terms, by=s)")(terms=terms))


@pytest.mark.parametrize("offsets", ["i4", "i8"])
def test_the_place_of_an_extreme(set_threads, offsets):
    rng = np.random.default_rng(8)
    s = Ragged(rng, TINY, 2, 3)
    s.offsets, v = fenced(s.offsets.astype(offsets)), fenced(rng.integers(3, size=s.total) * 1.0)
    result = checked(s, "argmax(v, by=s)", set_threads, v=v.astype("f4"))
    ends = zip(s.offsets, s.offsets[1:], strict=False)
    assert result.tolist() == [a + v[a:b].argmax() if a < b else -1 for a, b in ends]


@pytest.mark.parametrize("row", [(), (8,)])
def test_softmax_and_its_gradient(tier, row):
    rng = np.random.default_rng(9)
    v, upstream = torch.tensor(rng.standard_normal((2, 6000, *row), "f4"))
    v.requires_grad_()
    result = ij.compile("softmax(v, by=segments(ptr))")(v, torch.arange(0, 6001, 3))
    expected = v.reshape(-1, 3, *row).softmax(1).reshape(v.shape)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, v, upstream) for y in (result, expected)))


def test_many_values_for_each_segment_would_take_too_much_stack():
    terms = " + ".join(f"v * u[s, {k}]" for k in range(6))
    plan = ij.compile(f"s := segments(ptr, total=3000); {terms}")
    for dtype, spreads in [("f4", True), ("f8", False)]:
        explained = plan.explain(np.r_[0:3001:2], np.ones(3000, dtype), np.ones((1500, 6), dtype))
        assert (CROSSES in explained) == spreads


def test_long_segments_of_scalars_keep_their_own_vectors():
    plan = ij.compile("softmax(v, by=segments(ptr))")
    assert CROSSES not in plan.explain(np.ones(9000, "f4"), np.r_[0:9001:300])


@pytest.mark.parametrize("length", [5, 12, 40, 3000])
def test_softmax_along_the_last_axis_is_that_of_each_row(set_threads, length):
    rng = np.random.default_rng(10)
    s = Ragged(rng, [0, 1, 2, 5], 1, 2, size=length)
    v = numbers(rng, (12_000 // length, s.total))
    plan, of_row = s.plan("softmax(v, by=s, axis=1)"), s.plan("softmax(v, by=s)")
    result = on_each_path(lambda: plan(v=v), set_threads)
    assert_same(result, np.stack([of_row(v=row) for row in v]))
