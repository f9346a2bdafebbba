"""Writes and `out`: all or nothing, overlap, copies, read-only memory, and how values are cast."""

import itertools

import numpy as np
import pytest
from arrays import NUMBERS, REALS, assert_same, numbered, random_array
from model import Model, scatter
from numpy.lib.stride_tricks import sliding_window_view
from statements import SYMBOLS

import indexjit as ij


@pytest.mark.parametrize("verb", SYMBOLS)
@pytest.mark.parametrize(
    ("target", "value", "error"),
    [
        ("x[bad]", "v", IndexError),
        ("x[good]", "v[bad]", IndexError),
        ("x[good[bad]]", "1", IndexError),
        ("x[bad][mask]", "1", IndexError),
        ("x", "v[good[bad]]", IndexError),
        ("x[good // divisor]", "v", ZeroDivisionError),
        ("x[good]", "v % divisor", ZeroDivisionError),
        ("x[good]", "v[1:]", ValueError),
        ("x[good]", "3000000000", OverflowError),
    ],
)
def test_an_error_leaves_the_destination_unchanged(tier, verb, target, value, error):
    size = 300
    names = {"x": np.full(size, 5, "i4"), "v": np.arange(size, dtype="i4"), "good": numbered(size)}
    names["bad"] = np.append(numbered(size - 1), size)
    names["divisor"] = np.append(np.ones(size - 1, "i4"), np.int32(0))
    names["mask"] = numbered(size) < 9
    plan = ij.compile(f"{target} {SYMBOLS[verb]} {value}")
    with pytest.raises(error):
        plan(*(names[name] for name in plan.parameters))
    assert (names["x"] == 5).all()


@pytest.mark.parametrize("verb", ["set", "add"])
@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("x[1:]", "x[:-1]"),
        ("x[:-1]", "x[1:]"),
        ("x", "x[::-1]"),
        ("x", "x[0] + x[-1]"),
        ("x[x]", "x"),
        ("x[alias]", "alias[x]"),
        ("x[x[x]]", "7"),
        ("x[x // 2]", "-x"),
        ("x[first]", "first"),
        ("x[flags]", "0"),
        ("x[flags]", "alias[flags]"),
        ("square.T", "square"),
        ("square[x[:10] % 10]", "square[::-1]"),
    ],
)
def test_everything_is_read_before_anything_is_written(tier, verb, target, value):
    x = np.random.default_rng(0).integers(100, size=100)
    names = {"x": x, "alias": x[::-1], "first": x[:1].reshape(()), "square": x.reshape(10, 10)}
    names["flags"] = x.view(bool)[-8::-8]
    plan = ij.compile(f"{target} {SYMBOLS[verb]} {value}")
    written = plan.parameters[0]
    before = {name: array.copy() for name, array in names.items()}
    model = Model({**before, "destination": before[written]})
    positions = model.positions(target.replace(written, "destination", 1), "destination")
    expected = scatter(verb, before[written], positions, model.read(value))
    assert_same(plan(*(names[name] for name in plan.parameters)), expected)


@pytest.mark.parametrize(
    "text", ["x[::-1]", "y[x]", "x[x]", "x[0] + x", "x[everything]", "y[x][y]"]
)
def test_out_may_overlap_any_operand(tier, text):
    x, y = np.random.default_rng(0).integers(100, size=(2, 100))
    names = {"x": x, "y": y, "everything": y > -1}
    expected = eval(text, dict(names)).copy()
    plan = ij.compile(text)
    out = x[::-1] if "everything" in text else x
    assert plan(*(names[name] for name in plan.parameters), out=out) is out
    assert_same(out, expected)


def test_a_gradient_may_overwrite_its_upstream_and_its_index(tier):
    both = np.array([2, 2, 0])
    assert ij.at(np.zeros(3))[both].grad(both, out=both).tolist() == [0, 0, 4]


def test_a_mask_may_be_its_own_destination(tier):
    x = numbered(200) % 3 == 0
    expected = x & ~x[::-1]
    assert_same(ij.at(x)[x[::-1]].set(False), expected)


def test_overlapping_windows_accumulate_in_order(tier):
    x = np.zeros(300)
    windows = sliding_window_view(x, 40, writeable=True)
    positions = sliding_window_view(numbered(300), 40)
    values = np.random.default_rng(0).standard_normal(windows.shape)
    for verb in ("add", "set"):
        expected = scatter(verb, x, positions.T, values.T)
        getattr(ij.at(windows).T, verb)(values.T)
        assert_same(x, expected)


def test_a_destination_is_refused_just_if_its_elements_partly_overlap(interpreted):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        rank = rng.integers(1, 4)
        shape, strides = rng.integers(1, 5, rank), rng.integers(1, 30, rank)
        strides *= rng.choice([-1, 1], rank)
        memory = np.zeros(1000, "u1")
        x = np.ndarray(shape, "u4", memory, 500, strides)
        offsets, counts = np.unique(
            strides @ np.indices(shape).reshape(rank, -1), return_counts=True
        )
        if (np.diff(offsets) < 4).any():
            refused += 1
            with pytest.raises(ValueError, match="partly overlap: strides are in bytes"):
                ij.at(x).add(1)
            assert not memory.any()
        else:
            ij.at(x).add(1)
            assert memory[500 + offsets].tolist() == counts.tolist()
    assert 100 < refused < 400


def test_the_last_duplicate_in_the_views_order_wins(tier):
    index = np.asfortranarray([[0, 1], [1, 2], [0, 3]])
    values = np.asfortranarray(numbered(3, 2))
    assert ij.at(np.zeros(4))[index].set(values).tolist() == [4, 2, 3, 5]
    assert ij.at(np.zeros(4))[index].T.set(values.T).tolist() == [4, 1, 3, 5]
    assert ij.at(np.zeros(4))[index][::-1].set(values[::-1]).tolist() == [0, 1, 3, 5]


@pytest.mark.parametrize("verb", SYMBOLS)
def test_memory_that_cannot_be_written_needs_a_copy(verb):
    read_only = numbered(3)
    read_only.flags.writeable = False
    repeated = np.ndarray((3,), int, np.array([2]), strides=(0,))
    for x, message in ((read_only, "read-only.*copy=True"), (repeated, "zero stride on axis 0")):
        before = x.copy()
        write = getattr(ij.at(x)[[1]], verb)
        with pytest.raises(ValueError, match=message):
            write(5)
        with pytest.raises(ValueError, match=message):
            ij.at(before).get(out=x)
        assert_same(write(5, copy=True), scatter(verb, before, np.array([1]), 5))
        assert_same(x, before)


def test_a_zero_stride_is_harmless_on_a_unit_axis_or_an_empty_array():
    x = np.ndarray((1, 2), int, np.array([1, 2]), strides=(0, 8))
    assert ij.at(x)[0, [1]].set(7).tolist() == [[1, 7]]
    empty = np.ndarray((3, 0), int, np.array([1]), strides=(0, 0))
    assert ij.at(empty)[[1]].set(7) is empty


def test_out_must_have_the_results_shape_and_dtype():
    view = ij.at(numbered(3))
    with pytest.raises(ValueError, match=r"out has shape \(1, 3\), but the result has \(3,\)"):
        view.get(out=np.zeros((1, 3), int))
    with pytest.raises(ValueError, match="out has length 3, but the mask selects 1"):
        view[[True, False, False]].get(out=np.zeros(3, int))
    with pytest.raises(TypeError, match="out has dtype float64, but the result has int64"):
        view.get(out=np.zeros(3))
    with pytest.raises(TypeError, match="out must be an array"):
        view.get(out=[0, 0, 0])
    assert view.get(out=np.zeros(3, ">f4"), dtype="f4").tolist() == [0, 1, 2]


@pytest.mark.parametrize("shape", [(3,), (2, 2), (2, 1, 1), (0,)])
def test_values_must_broadcast_to_the_view(shape):
    for key in ([0, 2], [True, False, True]):
        with pytest.raises(ValueError, match=r"could not be broadcast to shape \(2,\)"):
            ij.at(np.zeros(3))[key].set(np.ones(shape))


def test_a_gradient_has_the_arrays_shape_and_the_upstreams_dtype():
    x = np.array(["a", "b", "c"])
    assert_same(ij.at(x)[[2, 2]].grad(np.float32([1, 2])), np.float32([0, 0, 3]))
    assert_same(ij.at(np.ones(2, "f2"))[[1, 1]].grad(0.5), np.float16([0, 1]))


@pytest.mark.parametrize("verb", [*SYMBOLS, "grad"])
def test_arithmetic_cannot_be_written_to(verb):
    x = numbered(3)
    for view in (-ij.at(x), 1 + ij.at(x), (ij.at(x) * 2)[[0]], (x - ij.at(x)).T):
        with pytest.raises(TypeError, match="only subscripts of an array"):
            getattr(view, verb)(1)
    assert x.tolist() == [0, 1, 2]


def test_reductions_cast_values_under_same_kind(interpreted):
    rng = np.random.default_rng(0)
    dtypes = [dtype for dtype in NUMBERS if dtype.kind != "V"]
    for to, source, verb in itertools.product(dtypes, dtypes, ["add", "multiply", "min", "max"]):
        x, values = random_array(rng, (3,), to), random_array(rng, (4,), source)
        positions = np.array([2, 0, 2, 2])
        write = getattr(ij.at(x)[positions], verb)
        if np.can_cast(source, to, "same_kind") and (to.kind != "c" or verb in ("add", "multiply")):
            assert_same(write(values, copy=True), scatter(verb, x, positions, values))
        else:
            with pytest.raises(TypeError, match=r"same_kind|not defined on complex"):
                write(values)


def test_values_are_cast_before_they_are_summed(tier):
    assert ij.at(np.ones(1, "f4"))[[0, 0]].add([2.0**-24 + 2.0**-50] * 2, ordered=True).item() == 1
    assert ij.at(np.zeros(1, "i1"))[[0, 0]].max([127, 128]).item() == 127
    assert ij.at(np.zeros(1, "i1"))[[0, 0]].add(100).item() == -56


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_python_scalars_are_set_as_numpy_sets_them(interpreted):
    scalars = [True, 0, -1, 127, 128, 256, 2**31, 2**63 - 1, 2**63, 2**64, -(2**63) - 1, 2**100]
    scalars += [1.9, -0.0, -0.5, -1.5, 300.0, 1e30, 1e300, np.inf, np.nan, 1 + 2j]
    for dtype, scalar in itertools.product([d for d in NUMBERS if d.kind != "V"], scalars):
        expected = np.zeros(2, dtype)
        view = ij.at(expected.copy())[[1]]
        try:
            expected[1] = scalar
        except (OverflowError, TypeError, ValueError) as error:
            with pytest.raises(type(error)):
                view.set(scalar)
        else:
            assert_same(view.set(scalar), expected, (dtype, scalar))


@pytest.mark.parametrize(
    ("dtype", "scalar", "error"),
    [
        ("u1", -1, OverflowError),
        ("i1", 128, OverflowError),
        ("i4", 1.0, TypeError),
        ("f4", 1j, TypeError),
        ("?", 1, TypeError),
    ],
)
def test_reductions_refuse_python_scalars_that_do_not_fit(dtype, scalar, error):
    with pytest.raises(error):
        ij.at(np.zeros(1, dtype))[[0]].add(scalar)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_minus_zero_ranks_below_plus_zero(tier, dtype):
    for start, *values in itertools.product([0.0, -0.0], repeat=3):
        view = ij.at(np.array([start], dtype))[[0, 0]]
        signs = np.signbit([start, *values])
        assert np.signbit(view.min(np.array(values, dtype), copy=True)) == signs.any()
        assert np.signbit(view.max(np.array(values, dtype), copy=True)) == signs.all()


def test_bad_write_options_are_named():
    view = ij.at(np.zeros(3))
    with pytest.raises(ValueError, match="'auto', 'rare', 'frequent', 'sorted', but got 'unique'"):
        view.add(1, duplicates="unique")
    with pytest.raises(TypeError, match="unexpected keyword argument 'ordered'"):
        view.set(1, ordered=True)


@pytest.mark.parametrize(
    ("source", "to"),
    [
        ("i8", "i4"),
        ("i2", "i1"),
        ("u8", "i8"),
        ("u8", "i4"),
        ("u4", "u1"),
        ("u8", ">u4"),
        ("u4", "i8"),
    ],
)
def test_extremes_compare_before_they_narrow(tier, source, to):
    low, high = np.iinfo(to).min, np.iinfo(to).max
    numbers = [np.iinfo(source).max, 4, np.iinfo(source).min, 300]
    for verb, pick in [("min", min), ("max", max)]:
        got = getattr(ij.at(np.full(4, 9, to))[[0, 1, 2, 3]], verb)(np.array(numbers, source))
        assert got.tolist() == [min(max(pick(9, n), low), high) for n in numbers]
