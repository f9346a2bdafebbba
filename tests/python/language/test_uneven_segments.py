"""Segments of scalars that go side by side have the bits of those that go one at a time."""

import numpy as np
import pytest
from arrays import assert_same, fenced
from paths import on_each_path
from reduction_model import labels_of

import indexjit as ij

BRANCHLESS = "short segments may go without branches"
LENGTHS = {
    "about a vector": [0, 1, 15, 16, 17, 31, 32, 33],
    "with long ones": [0, 7, 20, 40, 48, 70] * 20 + [255, 256, 257, 9000],
    "tiny": [0, 0, 1, 2, 3],
}


@pytest.fixture(autouse=True)
def wherever_it_spares_a_branch(retune):
    retune(learned_segments=1, mispredicted_cost=50_000)


def ragged(rng, kind, lead=0):
    return lead + np.cumsum([0, 0, *rng.choice(LENGTHS[kind], 2501), 17, 0, 0])


def looped(ufunc, start, v, offsets):
    totals = np.full(len(offsets) - 1, start, v.dtype)
    labels = labels_of(offsets, len(v))
    with np.errstate(invalid="ignore"):
        ufunc.at(totals, labels[labels >= 0], v[labels >= 0])
    return totals


def uneven(text, *arguments):
    plan = ij.compile(text)
    arguments = [fenced(argument) for argument in arguments]
    assert BRANCHLESS in plan.explain(*arguments)
    return plan(*arguments)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "i4", "u1"])
@pytest.mark.parametrize(("name", "ufunc"), [("sum", np.add), ("max", np.maximum)])
def test_any_lengths_up_to_the_end_of_the_array(compiled, set_threads, dtype, name, ufunc):
    rng = np.random.default_rng(0)
    for kind in LENGTHS:
        for threads, lead, tail in [(1, 0, 0), (3, 5, 300)]:
            set_threads(threads)
            offsets = ragged(rng, kind, lead)
            v = rng.integers(200, size=offsets[-1] + tail).astype(dtype)
            result = uneven(f"{name}(v, by=segments(p), empty=0)", v, offsets)
            assert_same(result, looped(ufunc, 0, v.astype(result.dtype), offsets), kind)


@pytest.mark.parametrize("kind", ["about a vector", "with long ones"])
@pytest.mark.parametrize(
    "text",
    [
        "sum(v[0], by=segments(p))",
        "mean(v, by=segments(p), axis=1, empty=3)",
        "var(v, by=segments(p), axis=1)",
        "sum(v[0], by=segments(p), where=v[1] > 0)",
        "sum(v[0] * v[1][i], by=segments(p))",
        "logsumexp(v[0], by=segments(p))",
    ],
)
def test_sums_round_as_the_interpreter_does(set_threads, text, kind):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, kind).astype("i4")
    arrays = {
        "p": fenced(offsets),
        "v": fenced(rng.standard_normal((2, offsets[-1]), "f4")),
        "i": fenced(rng.integers(-500, 500, offsets[-1])),
    }
    plan = ij.compile(text)
    arguments = [arrays[name] for name in plan.parameters]
    assert BRANCHLESS in plan.explain(*arguments)
    on_each_path(lambda: plan(*arguments), set_threads)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("name", "ufunc", "empty"), [("max", np.maximum, -np.inf), ("min", np.minimum, np.inf)]
)
def test_an_extreme_heeds_its_own_nans_and_zeros_alone(compiled, dtype, name, ufunc, empty):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "about a vector")
    v = rng.standard_normal(offsets[-1]).astype(dtype)
    for special in (np.nan, np.inf, -np.inf):
        v[rng.random(len(v)) < 0.003] = special
    text = f"{name}(v, by=segments(p))"
    assert_same(uneven(text, v, offsets), looped(ufunc, empty, v, offsets))
    signs = (np.sign(empty) * rng.choice([-1, 1], len(v), p=[0.03, 0.97])).astype(dtype)
    expected = np.copysign(0, looped(ufunc, empty, signs, offsets))
    filled = np.diff(offsets) > 0
    assert uneven(text, 0 * signs, offsets)[filled].tobytes() == expected[filled].tobytes()


@pytest.mark.parametrize("kind", LENGTHS)
@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize(("symbol", "ufunc"), [("+=", np.add), ("max=", np.maximum)])
def test_an_update_goes_on_from_each_total_and_leaves_empty_ones_alone(
    compiled, symbol, ufunc, step, kind
):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, kind, lead=3)
    v = rng.integers(-9, 9, offsets[-1]).astype("f4")
    y = rng.integers(-9, 9, (len(offsets) - 1) * step).astype("f4")
    y.view("u4")[::step][np.diff(offsets) == 0] = 0x7F800001  # Any arithmetic would quieten it.
    expected = y.copy()
    ufunc.at(expected[::step], labels_of(offsets, len(v))[3:], v[3:])
    ij.compile(f"y[segments(p)] {symbol} v")(y[::step], offsets, fenced(v))
    assert y.tobytes() == expected.tobytes()


def test_an_index_of_an_empty_segment_is_not_followed_outside_its_table(compiled):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, "about a vector")
    v, table = rng.integers(9, size=(2, offsets[-1])).astype("f4")
    rows = np.where(np.diff(offsets) > 0, rng.integers(len(table), size=len(offsets) - 1), 1 << 40)
    text = "s := segments(p); sum(v * x[r[s]], by=s)"
    terms = v * table[rows.repeat(np.diff(offsets))]
    assert_same(uneven(text, offsets, v, table, rows), looped(np.add, 0, terms, offsets))
    rows[np.flatnonzero(np.diff(offsets))[1000]] = len(table)
    with pytest.raises(IndexError, match=f"index {len(table)} "):
        uneven(text, offsets, v, table, rows)


def test_few_or_long_segments_keep_the_usual_loop():
    plan, v = ij.compile("sum(v, by=segments(p))"), np.ones(1_000_000, "f4")
    assert BRANCHLESS in plan.explain(v, np.arange(0, len(v), 20))
    assert BRANCHLESS not in plan.explain(v, np.arange(0, len(v), 200))
    assert BRANCHLESS not in plan.explain(v[:20_000], np.arange(0, 20_000, 20))


@pytest.mark.parametrize("kind", ["about a vector", "with long ones"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("y[s]", lambda y, v, r, s, place: y[s]),
        ("v - y[s]", lambda y, v, r, s, place: v - y[s]),
        ("v[r[s] + s.positions]", lambda y, v, r, s, place: v[r[s] + place]),
    ],
)
def test_reads_run_past_their_segments_but_not_their_arrays(
    compiled, set_threads, text, model, dtype, kind
):
    rng = np.random.default_rng(0)
    offsets = ragged(rng, kind)
    s = labels_of(offsets, offsets[-1])
    y, v = (fenced(rng.standard_normal(n).astype(dtype)) for n in (len(offsets) - 1, len(s)))
    # A third of the windows end where `v` does.
    r = len(v) - np.diff(offsets) - rng.choice([0, 9, 700], len(y))
    arrays = {"p": fenced(offsets), "y": y, "v": v, "r": fenced(r)}
    plan = ij.compile(f"s := segments(p); {text}")
    arguments = [arrays[name] for name in plan.parameters]
    assert BRANCHLESS in plan.explain(*arguments)
    for threads in (1, 3):
        set_threads(threads)
        result = plan(*arguments, out=fenced(np.zeros_like(v)))
        assert_same(result, model(y, v, r, s, np.arange(len(s)) - offsets[s]))


@pytest.mark.parametrize("kind", LENGTHS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_gathered_terms_meet_their_segments_values_in_vectors(set_threads, retune, dtype, kind):
    retune(core_cache=4096)
    rng = np.random.default_rng(0)
    offsets = ragged(rng, kind, lead=3)
    s, inside = labels_of(offsets, offsets[-1] + 5), slice(3, offsets[-1])
    x, y = (fenced(rng.integers(-5, 5, n).astype(dtype)) for n in (9000, len(offsets) - 1))
    i = fenced(rng.integers(-9000, 9000, len(s)))
    plan = ij.compile("s := segments(p, total=n); sum((x[i] - y[s]) ** 2, by=s)")
    arguments = (fenced(offsets), len(s), x, i, y)
    assert "vectors may cross segments" in plan.explain(*arguments)
    expected = np.bincount(s[inside], (x[i[inside]] - y[s[inside]]) ** 2, len(y)).astype(dtype)
    assert_same(on_each_path(lambda: plan(*arguments), set_threads), expected)
    i[2001] = 9000
    with pytest.raises(IndexError, match="position 2001 of `i`"):
        plan(*arguments)


@pytest.mark.parametrize("name", ["var", "logsumexp", "softmax"])
def test_a_prepared_grouping_gathers_ahead_of_its_vectors(set_threads, name):
    rng = np.random.default_rng(0)
    labels, v = rng.integers(-1, 50_000, 200_000), fenced(rng.standard_normal(200_000, "f4"))
    plan, prepared = ij.compile(f"{name}(v, by=g)"), ij.groups(labels, 50_000).prepare()
    assert "vectors may cross segments" in plan.explain(v, prepared)
    result = on_each_path(lambda: plan(v, prepared), set_threads)
    expected = plan(v.astype("f8"), ij.groups(labels, 50_000))
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


def test_elements_in_no_segment_change_no_bit_of_a_sum_that_divides_by_segment(compiled):
    rng = np.random.default_rng(0)
    p, k, v = np.arange(3001) * 8, rng.integers(1, 9, 3000), rng.standard_normal(96_000, "f4")
    plan = ij.compile("s := segments(p, total=n); sum(exp(v) * (7 % k[s]).astype(float32), by=s)")
    assert plan(p, 24_000, v[:24_000], k).tobytes() == plan(p, len(v), v, k).tobytes()
