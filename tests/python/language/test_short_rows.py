"""Short segments of narrow rows that run past their ends have the bits of a plain loop."""

import numpy as np
import pytest
from arrays import BF16, assert_same, fenced
from paths import on_each_path
from reduction_model import labels_of

import indexjit as ij

BRANCHLESS = "short segments may go without branches"
LENGTHS = {
    "tiny": [0, 0, 1, 1, 2, 3],
    "short": [0, 3, 4, 5, 7, 8, 9, 12],
    "with long ones": [0, 1, 2, 3, 4] * 40 + [31, 32, 33, 300],
}


@pytest.fixture(autouse=True)
def however_few_segments(retune):
    retune(learned_segments=1, mispredicted_cost=20_000)


def ragged(rng, kind, lead=0, count=4000):
    return lead + np.cumsum([0, 0, *rng.choice(LENGTHS[kind], count), 2, 0, 0])


def looped(ufunc, start, v, offsets):
    totals = np.full((len(offsets) - 1, *v.shape[1:]), start, v.dtype)
    labels = labels_of(offsets, len(v))
    with np.errstate(invalid="ignore"):
        ufunc.at(totals, labels[labels >= 0], v[labels >= 0])
    return totals


def branchless(text, *arguments, **options):
    plan = ij.compile(text, **options)
    arguments = [fenced(argument) for argument in arguments]
    assert BRANCHLESS in plan.explain(*arguments)
    return plan(*arguments)


@pytest.mark.parametrize(
    ("dtype", "width"), [("f4", 2), ("f4", 3), ("f4", 7), ("f4", 16), ("f8", 3), ("i8", 4)]
)
def test_sums_of_any_lengths_up_to_the_end_of_the_array(compiled, set_threads, dtype, width):
    rng = np.random.default_rng(width)
    for kind in LENGTHS:
        for threads, lead, tail in [(1, 0, 0), (3, 5, 40)]:
            set_threads(threads)
            offsets = ragged(rng, kind, lead)
            v = (100 * rng.standard_normal((offsets[-1] + tail, width))).astype(dtype)
            result = branchless("sum(v, by=segments(p))", v, offsets)
            assert_same(result, looped(np.add, 0, v, offsets), kind)


@pytest.mark.parametrize("width", [2, 3, 8])
def test_gathered_rows_are_buffered_and_skip_padding(compiled, set_threads, width):
    rng = np.random.default_rng(width)
    table = rng.standard_normal((500, width), "f4")
    for kind in LENGTHS:
        for threads, lead, tail in [(1, 0, 0), (3, 5, 40)]:
            set_threads(threads)
            offsets = ragged(rng, kind, lead).astype("i4")
            i = rng.integers(-9, 500, offsets[-1] + tail)
            w = rng.standard_normal(len(i), "f4")
            terms = np.where((i != -1)[:, None], w[:, None] * table[i], np.float32(0))
            text = "sum(w[:, None] * x[i], by=segments(p))"
            result = branchless(text, w, table, i, offsets, padding=-1)
            assert_same(result, looped(np.add, 0, terms, offsets), kind)


@pytest.mark.parametrize(
    ("name", "ufunc", "empty"), [("max", np.maximum, -np.inf), ("min", np.minimum, np.inf)]
)
def test_an_extreme_heeds_its_own_nans_and_zeros_alone(compiled, name, ufunc, empty):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "short")
    v = rng.standard_normal((offsets[-1], 3), "f4")
    v[rng.random(v.shape) < 0.01] = np.nan
    text = f"{name}(v, by=segments(p))"
    assert_same(branchless(text, v, offsets), looped(ufunc, empty, v, offsets))
    signs = rng.choice(np.array([-1, 1], "f4"), v.shape)
    expected = np.copysign(0, looped(ufunc, empty, signs, offsets))
    filled = np.diff(offsets) > 0
    result = branchless(text, 0 * signs, offsets)
    assert result[filled].tobytes() == expected[filled].tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f2", BF16])
def test_a_mean_is_divided_rounded_and_replaced_where_empty(compiled, dtype):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "short")
    v = rng.standard_normal((offsets[-1], 3)).astype(dtype)
    v[rng.random(len(v)) < 0.01] = np.inf
    lengths = np.diff(offsets).astype("f4")[:, None]
    means = looped(np.add, 0, v.astype("f4"), offsets) / np.maximum(lengths, 1)
    expected = np.where(lengths > 0, means, 7).astype(dtype)
    assert_same(branchless("mean(v, by=segments(p), empty=7)", v, offsets), expected)


@pytest.mark.parametrize(
    "text",
    [
        "var(v, by=segments(p), axis=1)",
        "argmax(v, by=segments(p), axis=1)",
        "sum(v, by=segments(p), axis=1, where=v > 0)",
        "s := segments(p); sum(v[0] * v[1][s], by=s)",
    ],
)
def test_other_reductions_agree_with_the_interpreter(set_threads, text):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "with long ones", count=1500)
    v = fenced(rng.standard_normal((2, offsets[-1], 3), "f4"))
    plan = ij.compile(text)
    assert BRANCHLESS in plan.explain(v=v, p=offsets)
    on_each_path(lambda: plan(v=v, p=offsets), set_threads)


def test_an_index_of_an_empty_segment_is_not_followed_outside_its_table(compiled):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "tiny")
    v, table = rng.standard_normal((2, offsets[-1], 4), "f4")
    rows = np.where(np.diff(offsets) > 0, rng.integers(len(table), size=len(offsets) - 1), 1 << 40)
    result = branchless("s := segments(p); sum(v * x[r[s]], by=s)", offsets, v, table, rows)
    terms = v * table[rows.repeat(np.diff(offsets))]
    assert_same(result, looped(np.add, 0, terms, offsets))


def test_a_bad_index_is_named(compiled):
    offsets = ragged(np.random.default_rng(0), "short")
    i = np.zeros(offsets[-1], int)
    i[9001] = 5
    with pytest.raises(IndexError, match="position 9001 of `i`"):
        branchless("sum(x[i], by=segments(p))", np.ones((5, 3), "f4"), i, offsets)


def test_few_or_long_segments_keep_the_usual_loop(retune):
    retune(learned_segments=24_000, mispredicted_cost=5500)
    plan, v = ij.compile("sum(v, by=segments(p))"), np.ones((2_000_000, 3), "f4")
    assert BRANCHLESS in plan.explain(v, np.arange(0, len(v), 8))
    assert BRANCHLESS not in plan.explain(v, np.arange(0, len(v), 50))
    assert BRANCHLESS not in plan.explain(v[:80_000], np.arange(0, 80_000, 8))


@pytest.mark.parametrize(("symbol", "ufunc"), [("+=", np.add), ("max=", np.maximum)])
@pytest.mark.parametrize("width", [3, 8])
def test_an_update_goes_on_from_each_row_and_leaves_empty_ones_alone(
    compiled, symbol, ufunc, width
):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "with long ones", lead=3)
    v = rng.standard_normal((offsets[-1], width), "f4")
    y = rng.standard_normal((len(offsets) - 1, width), "f4")
    y.view("u4")[np.diff(offsets) == 0] = 0x7F800001  # Any arithmetic would quieten this NaN.
    expected, labels = y.copy(), labels_of(offsets, len(v))
    ufunc.at(expected, labels[3:], v[3:])
    result = branchless(f"y[segments(p)] {symbol} v", y, offsets, v)
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["softmax", "logsumexp"])
@pytest.mark.parametrize("width", [2, 3, 8])
def test_long_functions_come_from_their_table(set_threads, name, width):
    rng = np.random.default_rng(width)
    offsets = ragged(rng, "with long ones", lead=2, count=1500)
    v = fenced(rng.standard_normal((offsets[-1], width), "f4"))
    plan = ij.compile(f"{name}(v, by=segments(p))")
    assert plan.explain(v, offsets).count(BRANCHLESS) == 2
    on_each_path(lambda: plan(v, offsets), set_threads)


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("y[s]", lambda y, x, i, s, place: y[s]),
        ("y[s] - x[i]", lambda y, x, i, s, place: y[s] - x[i]),
        ("sum(y[s] * x[i], axis=-1)", lambda y, x, i, s, place: (y[s] * x[i]).sum(-1)),
        ("x[i[s] + s.positions]", lambda y, x, i, s, place: x[i[s] + place]),
    ],
)
def test_reads_list_their_segments_and_prefetch_by_that_list(compiled, retune, text, model, width):
    retune(core_cache=4096)
    rng = np.random.default_rng(width)
    offsets = fenced(ragged(rng, "with long ones", count=6000))
    s = labels_of(offsets, offsets[-1])
    y, x = (fenced(rng.integers(9, size=(rows, width)).astype("f4")) for rows in (6005, 9000))
    arrays = {"p": offsets, "y": y, "x": x, "i": fenced(rng.integers(8000, size=len(s)))}
    plan = ij.compile(f"s := segments(p); {text}")
    arguments = [arrays[name] for name in plan.parameters]
    assert "listing segments' numbers" in plan.explain(*arguments)
    expected = model(y, x, arrays["i"], s, np.arange(len(s)) - offsets[s])
    assert_same(plan(*arguments), expected)
