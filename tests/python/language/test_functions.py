"""Comparisons, bits and elementwise functions, against NumPy and PyTorch."""

import operator

import ml_dtypes
import numpy as np
import pytest
import torch
from arrays import assert_same

import indexjit as ij

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f2", "f4", "f8"]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
BITS = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True] * 9)
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = np.array([0, 1, 2, 7, 8, 15, 16, 31, 32, 63, 64, 100, -1, -2, -9]).astype(dtype)
        return np.r_[small, np.array([low, high, high - 1], dtype)]
    info = np.finfo(dtype)
    sizes = [0, 0.3, 0.5, 1, 1.5, 2.5, 7, 1000.25, 2.0**info.nmant - 0.5, 2.0**info.nmant + 1]
    sizes += [info.smallest_subnormal * 3, info.smallest_normal, info.max, np.inf]
    return np.array([*sizes, *(-each for each in sizes), np.nan], dtype)


def together(views):
    """Evaluates (view, expected) pairs in one call."""
    for actual, (_, expected) in zip(ij.get(*(view for view, _ in views)), views, strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", ["?", *INTEGERS, *FLOATS])
def test_operations_of_two_arrays(tier, dtype):
    x, y = edges(dtype)[:, None], edges(dtype)
    operations = [*COMPARISONS, *([operator.floordiv, operator.mod] if dtype in FLOATS else BITS)]
    together([(each(ij.at(x), y), each(x, y)) for each in operations])
    for name in ("minimum", "maximum"):  # Which zero wins in NumPy depends on the dtype.
        np.testing.assert_array_equal(
            getattr(ij, name)(x, y).get(), getattr(np, name)(x, y), strict=True
        )


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", *FLOATS])
def test_functions_of_one_array(tier, dtype):
    x = edges(dtype)
    views = [(getattr(ij, name)(x), getattr(np, name)(x)) for name in ("abs", "isnan", "sqrt")]
    for name in ("floor", "ceil", "round"):
        views.append((getattr(ij, name)(x), getattr(np, name)(x) if dtype in FLOATS else x))
    views.append((abs(ij.at(x)), abs(x)))
    together(views if dtype in FLOATS else [*views, (~ij.at(x), ~x)])


@pytest.mark.parametrize("compare", COMPARISONS)
def test_integers_compare_by_value_where_no_type_holds_both(interpreted, compare):
    signed, unsigned = edges("i8")[:, None], edges("u8")
    assert_same(compare(ij.at(signed), unsigned).get(), compare(signed, unsigned))
    assert_same(compare(ij.at(unsigned), signed).get(), compare(unsigned, signed))
    for x, number in [(edges("u1"), -1), (edges("u1"), 256), (edges("i8"), 2**70), (unsigned, -5)]:
        assert_same(compare(ij.at(x), number).get(), compare(x, number))
        assert_same(compare(number, ij.at(x)).get(), compare(number, x))


def ulps(actual, exact):
    return np.abs(actual - exact) / np.spacing(np.abs(exact).astype(actual.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_are_within_2_ulp_with_the_same_bits_in_each_tier(name, dtype):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    anything = np.frombuffer(rng.bytes(4000 * size), dtype)
    near = np.r_[
        rng.uniform(-800, 800, 2000), rng.uniform(-110, 110, 2000), rng.normal(1, 0.2, 2000)
    ]
    x = np.r_[anything, near.astype(dtype), edges(dtype)]
    results = []
    try:
        for tier in (1, 2):
            ij._core.set_tier(tier)
            results.append(getattr(ij, name)(x).get())
    finally:
        ij._core.set_tier(0)
    assert_same(*results)
    exact = getattr(np, name)(x.astype(np.longdouble))
    finite = np.isfinite(exact.astype(dtype)) & (exact != 0)
    assert ulps(results[0][finite], exact[finite]).max() <= 2
    assert_same(results[0][~finite], exact.astype(dtype)[~finite])


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_casts_to_and_from_float8(tier, name):
    dtype = getattr(ml_dtypes, name)
    codes = np.arange(256, dtype="u1").view(dtype)
    assert_same(ij.at(codes).astype("f4").get(), codes.astype("f4"))
    wide = np.sort(codes.astype("f4"))
    ties = (wide[1:] + wide[:-1]) / 2
    x = np.r_[
        wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), 464, 465, 61440, edges("f4")
    ].astype("f4")
    assert_same(ij.at(x).astype(dtype).get().astype("f4"), x.astype(dtype).astype("f4"))
    assert_same(ij.compile(f"x.astype({name}).astype(float32)")(x), x.astype(dtype).astype("f4"))
    small = torch.linspace(-400, 400, 999, dtype=torch.float64)
    kind = getattr(torch, name)
    assert torch.equal(ij.at(small).astype(kind).get().float(), small.to(kind).float())


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_a_limit_of_clip_may_become_nan(tier, dtype):
    x, plan = np.linspace(-2, 2, 41).astype(dtype), ij.compile("clip(x, low, 1)")
    some = np.where(np.arange(41) % 3, -1, np.nan).astype(dtype)
    for low in -1.0, np.nan, some[0], some[1], some[:1], some[1:2], some:
        assert_same(plan(x, low), np.minimum(np.maximum(x, low), 1))


def test_where_clip_and_powers(tier):
    x, i = edges("f4"), edges("i2")
    together(
        [
            (ij.where(ij.at(x) > 0, x, 1), np.where(x > 0, x, 1)),
            (ij.where(i, 1, 2.5), np.where(i, 1, 2.5)),
            (ij.where(i[:, None] > 1, i[:, None], x), np.where(i[:, None] > 1, i[:, None], x)),
            (
                ij.where([True, False], np.array(["ab", "cd"]), np.array(["e", "fg"])),
                np.array(["ab", "fg"]),
            ),
            (ij.clip(x, -1, 2), np.clip(x, -1, 2)),
            (ij.clip(x, max=np.nan), np.clip(x, None, np.nan)),
            (ij.clip(i, -(2**40), 5), np.minimum(i, 5)),
            (ij.clip(i, 0.5), np.clip(i, 0.5, None)),
            *((ij.at(x) ** k, (x.astype("f8") ** k).astype("f4")) for k in (0, 1, 2, 3, -1, -2, 7)),
            *((ij.at(i) ** k, i**k) for k in (0, 2, 5)),
            (ij.arange(5) * 2, np.arange(5) * 2),
            (ij.arange(-1), np.arange(-1)),
        ]
    )


def test_complex_numbers(tier):
    z = np.array([3 + 4j, 0, 1e300j + 1e300, complex(np.nan, np.inf), complex(1, np.nan), -2j])
    np.testing.assert_allclose(ij.abs(z).get(), abs(z), 1e-15)
    together([(ij.isnan(z), np.isnan(z)), (ij.at(z) == z[:, None], z == z[:, None])])
    with pytest.raises(TypeError, match="< is not defined on complex128"):
        (ij.at(z) < 1).get()


def test_the_torch_dialect_has_its_types():
    i, half = torch.tensor([1, 4], dtype=torch.int16), torch.tensor([1.5, -2], dtype=torch.float16)
    for actual, expected in [
        (ij.sqrt(i), i.sqrt()),
        (ij.where(i > 1, 1.5, 0), torch.where(i > 1, 1.5, 0)),
        (ij.where([True, False], half, i), torch.where(torch.tensor([True, False]), half, i)),
        (ij.at(half) % 0.75, half % 0.75),
        (half > ij.at(i), half > i),
        (i == ij.at(i), i == i),
        (ij.sum(i.to(torch.uint8)), i.to(torch.uint8).sum()),
        (ij.at(half)[ij.arange(2)], half),
    ]:
        torch.testing.assert_close(actual.get(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30, -1e30, 2.0**63])
@pytest.mark.parametrize(
    "index",
    [
        "int(f)",
        "int(f) + 1",
        "int(f) * 4 + 1",
        "f.astype(uint8)",
        "f.astype(int32) % 4",
        "where(f != 9, int(f), 0) * 2",
    ],
)
def test_a_float_without_an_integer_value_is_out_of_bounds(interpreted, index, bad):
    x, f = np.arange(300) + 1, np.array([0, bad])
    with pytest.raises(IndexError, match="position 1"):
        ij.compile(f"x[{index}]")(x, f)
    assert ij.compile(f"x[{index}]", mode="fill")(x, f)[1] == 0
    assert ij.compile(f"x[{index}]", mode="clip")(x, f)[1] == (300 if bad > 0 else 1)


def test_a_computed_truth_is_a_mask(tier):
    x = np.arange(-20.0, 20)
    view = ij.at(x)
    assert_same(view[view > 0].get(), x[x > 0])
    assert "temporary" not in view[view > 0].explain()
    assert view[view > ij.mean(x)].shape == (20,)
    assert_same(
        view[(view < -3) | (view > 8)].set(0, copy=True), np.where((x < -3) | (x > 8), 0, x)
    )
    assert_same(view[view % 2 == 0].add(1), np.arange(-20.0, 20) + (np.arange(40) % 2 == 0))


def test_both_branches_of_where_are_checked():
    with pytest.raises(IndexError, match="index 7"):
        ij.where([True, True], 0, ij.at(np.arange(3))[[0, 7]]).get()


def test_a_view_hashes_by_identity_and_differs_from_none():
    view = ij.at(np.arange(3))
    assert {view: 1}[view] == 1
    assert (view == None) is False  # noqa: E711
    assert (view != None) is True  # noqa: E711
    with pytest.raises(TypeError, match="no truth value"):
        bool(view == view)


def test_dates_and_durations(tier):
    days = np.array(["2020-03-01", "NaT", "1900-03-01", "2020-02-29", "1969-12-31"], "M8[D]")
    for other in (
        days[:, None],
        np.datetime64("2020-03"),
        np.datetime64("1900"),
        np.datetime64("2020-02-29T12"),
    ):
        together([(compare(ij.at(days), other), compare(days, other)) for compare in COMPARISONS])
        together(
            [
                (getattr(ij, n)(days, other), getattr(np, n)(days, other))
                for n in ("minimum", "maximum")
            ]
        )
    spans, labels = days - days[0], np.array([0, 1, 0, 1, 0])
    for x in (days, spans):
        assert_same(ij.isnan(x).get(), np.isnat(x))
        for name in ("min", "max"):
            expected = np.array([getattr(x[labels == k], name)() for k in (0, 1)])
            assert_same(getattr(ij, name)(x, by=ij.groups(labels)).get(), expected)
            assert getattr(ij, "arg" + name)(x).get() == 1
            start = x[[4, 0, 1]]
            expected = start.copy()
            getattr(np, name + "imum").at(expected, [0, 1, 0, 2, 2], x)
            assert_same(getattr(ij.at(start)[[0, 1, 0, 2, 2]], name)(x), expected)
    with pytest.raises(TypeError, match=r"no common type for datetime64\[D\] and timedelta64\[D\]"):
        (ij.at(days) < spans).get()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda x: x**0.5, TypeError, "exponent of \\*\\* must be an integer"),
        (lambda x: x.astype(int) ** -1, ValueError, "negative power"),
        (lambda x: x & 1, TypeError, "& needs integers or bools, but got float64"),
        (lambda x: x.astype("U3"), TypeError, "cannot cast float64"),
        (lambda x: ij.sqrt(None), TypeError, "None for 'x'"),
        (lambda x: ij.arange(2.5), TypeError, "n must be an integer, but got float64"),
        (lambda x: x + ij.exp(ij.groups([0])), TypeError, "a grouping"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make(ij.at(np.ones(3))).get()


def test_names_that_shadow_builtins_are_not_exported():
    assert not {"abs", "min", "max", "round", "sum"} & set(ij.__all__)
    assert all(hasattr(ij, name) for name in ij.__all__)


@pytest.mark.parametrize("text", ["arange(n)[i]", "arange(5)[i]", "r := arange(n) * 1; r[i]"])
def test_a_range_follows_its_plans_options(text, tier):
    def read(index, **options):
        plan = ij.compile(text, **options)
        return plan(*(5,) * ("n" in plan.parameters), index).tolist()

    assert read([7], mode="wrap") == [2]
    assert read([7, 1], padding=7, fill_value=-1) == [-1, 1]
    with pytest.raises(IndexError, match="index -1"):
        read([-1], wrap_negative=False)
