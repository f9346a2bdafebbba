"""Reductions by labels give what one machine gives, however the operands are chunked."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from dask_cases import DTYPES, REDUCTIONS, assert_same, frozen, scatter

import indexjit as ij
import indexjit.dask as ijd
from indexjit.dask import _network, _reduce


@pytest.fixture(autouse=True)
def _several_chunks_of_groups(monkeypatch):
    monkeypatch.setattr(_reduce, "_SMALL_CHUNK_BYTES", 16)
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_close(block, expected):
    """Exact but for floats, which may differ by a few roundings."""
    if expected.dtype.kind in "biuMm":
        np.testing.assert_array_equal(block, expected)
        return
    tolerance = float(ml_dtypes.finfo(expected.dtype).eps) * (1 if expected.itemsize == 2 else 32)
    wide = complex if expected.dtype.kind == "c" else float
    np.testing.assert_allclose(block.astype(wide), expected.astype(wide), tolerance, tolerance)


def both(name, v, labels, size, chunks, **options):
    """The lazy result, with the first axis in `chunks`, and one machine's."""
    lazy = getattr(ijd, name)(da.from_array(v, {0: chunks}), by=ijd.groups(labels, size), **options)
    return lazy, getattr(ij, name)(v, by=ij.groups(labels, size), **options).get()


def random_call(rng, name):
    before, after = (rng.integers(1, 4, rng.integers(2)).tolist() for _ in range(2))
    own = rng.choice([0, 1, 3, 7, 30], rng.choice([0, 1, 1, 1, 2]), p=[0.04, 0.1, 0.2, 0.3, 0.36])
    shape = (*before, *own.tolist(), *after)
    size, mode = int(rng.choice([0, 1, 3, 8, 60])), str(rng.choice(["raise", "fill"]))
    dtype = np.dtype(rng.choice(["i8", "i1", ">i2"] + ["u1", "u8"] * (size > 0)))
    labels = rng.integers(-2 * (dtype.kind == "i"), size + 2 * (mode == "fill"), own).astype(dtype)
    kinds = DTYPES + ["c8"] * (name in ("sum", "mean", "var"))
    v = np.array(rng.integers(0, 9, shape)).astype(kinds[rng.integers(len(kinds))])
    if v.dtype.kind == "c":
        v += 1j * rng.integers(0, 9, shape)
    if v.dtype.kind == "f" and rng.random() < 0.4:
        v = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -np.inf], shape), v)
    options = {}
    if len(shape) > len(before):
        options["axis"] = len(before) - len(shape) * int(rng.random() < 0.3)
    elif before:
        v, shape = v[0], shape[1:]
    if rng.random() < 0.5:
        extents = [n if rng.random() < 0.7 else 1 for n in shape[int(rng.random() < 0.2) :]]
        options["where"] = frozen(rng.random(extents) < 0.7)
    if rng.random() < 0.4:
        options["empty"] = True if v.dtype == bool else 77
    if name == "var" and rng.random() < 0.5:
        options["correction"] = [1, 2.5][rng.integers(2)]
    if name in ("sum", "mean") and v.dtype.kind in "biu" and rng.random() < 0.5:
        options["dtype"] = np.dtype(rng.choice(["f2", "f4", "i1", "u8"]))
    return frozen(v), frozen(labels), size, mode, options


@pytest.mark.parametrize("fan", [2, 16])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_random_calls_match_one_machine(name, fan, monkeypatch):
    monkeypatch.setattr(_network, "FAN", fan)
    for seed in range(20):
        print("seed", seed)
        rng = np.random.default_rng([seed, fan, *name.encode()])
        v, labels, size, mode, options = random_call(rng, name)
        expected = getattr(ij, name)(v, by=ij.groups(labels, size, mode=mode), **options).get()
        by = ijd.groups(scatter(rng, labels), size, mode=mode)
        spread = {option: scatter(rng, value) for option, value in options.items()}
        assert_same(getattr(ijd, name)(scatter(rng, v), by=by, **spread), expected, assert_close)


def test_each_reduction_gives_what_the_manual_says():
    v = da.from_array(np.array([4.0, 9, 2, 7, 4, 100]), 2)
    by = ijd.groups(da.from_array(np.array([0, 2, 2, 0, 0, -1]), 4), 3)
    results = {name: getattr(ijd, name)(v, by=by).compute().tolist() for name in REDUCTIONS}
    expected = {
        "sum": [15, 0, 11],
        "mean": [5, np.nan, 5.5],
        "var": [2, np.nan, 12.25],
        "min": [4, np.inf, 2],
        "max": [7, -np.inf, 9],
        "argmin": [0, -1, 2],
        "argmax": [3, -1, 1],
    }
    np.testing.assert_equal(results, expected)


@pytest.mark.parametrize("name", ["argmin", "argmax"])
@pytest.mark.parametrize("size", [3, 1000])
def test_the_first_best_wins_in_c_order_when_blocks_are_columns(name, size):
    labels = np.array([[-1, -1, 0, 2], [0, 1, 1, 2], [1, 0, 0, 2]])
    v = np.array([[0, 0, 0.0, 5], [-0.0, 3, np.nan, 5], [np.nan, 0, 0, 5]])
    lazy = getattr(ijd, name)(da.from_array(v, (3, 1)), by=ijd.groups(labels, size))
    assert lazy.compute()[:3].tolist() == [2, 6, 3]


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
@pytest.mark.parametrize("size", [3, 1000])
def test_an_element_that_equals_the_default_is_not_taken_for_none(name, size):
    v = np.tile(np.array([127, -128], np.int8), 20)
    assert_same(*both(name, v, np.arange(40) % 2, size, 15, empty=5))


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
@pytest.mark.parametrize("dtype", ["M8[s]", "m8[D]"])
@pytest.mark.parametrize("size", [5, 1000])
def test_times_are_ranked_with_nat_as_nan(name, dtype, size):
    v, labels = (np.arange(40) * 7 % 11).astype(dtype), np.arange(40) % 4
    v[[13, 33]] = "NaT"
    assert_same(*both(name, v, labels, size, 15))
    if not name.startswith("arg"):
        assert_same(*both(name, v, labels, size, 15, empty=v[13]))


@pytest.mark.parametrize("name", ["min", "max"])
def test_minus_zero_ranks_below_zero(name):
    assert_same(*both(name, np.array([0.0, -0.0, -0.0, 0.0]), [0, 1, 0, 1], 2, 2))


@pytest.mark.parametrize(("dtype", "mean"), [(np.float64, 1e12), (np.float32, 1e5)])
@pytest.mark.parametrize(("size", "chunks"), [(2, 500), (200, 100), (3000, 400)])
def test_a_large_mean_costs_var_no_accuracy(dtype, mean, size, chunks):
    rng = np.random.default_rng(0)
    v, labels = (mean + rng.standard_normal(6000)).astype(dtype), rng.integers(0, size, 6000)
    exact = ij.var(v.astype(float) - mean, by=ij.groups(labels, size)).get()
    lazy, _ = both("var", v, labels, size, chunks)
    np.testing.assert_allclose(lazy.compute(), exact, 32 * np.finfo(dtype).eps)


def test_a_variance_that_overflows_is_infinite():
    v = np.random.default_rng(0).standard_normal(300) * 1e200
    assert_same(*both("var", v, np.arange(300) % 20, 20, 70))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_rounded_once(dtype):
    lazy, _ = both("sum", np.ones(3072, dtype), np.zeros(3072, int), 1, 301)
    assert_same(lazy, np.array([3072], dtype))


def test_float32_can_be_summed_in_float64():
    v = np.array([2**24, 1, 1, 1], np.float32)
    lazy, _ = both("sum", v, [0, 0, 0, 0], 1, 2, dtype=np.float64)
    assert_same(lazy, np.array([2.0**24 + 3]))


@pytest.mark.parametrize("name", ["sum", "mean", "var"])
@pytest.mark.parametrize("size", [30, 20_000])
def test_results_have_the_same_bits_under_any_schedule(name, size):
    rng = np.random.default_rng(0)
    v, labels = rng.standard_normal(30_000, np.float32), rng.integers(0, size, 30_000)
    lazy, expected = both(name, v, labels, size, 1500)
    result = lazy.compute()
    assert result.tobytes() == lazy.compute(scheduler="threads", num_workers=5).tobytes()
    np.testing.assert_allclose(result, expected, 1e-4, 1e-4)


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("size", [2, 1000])
@pytest.mark.parametrize("columns", [0, 1])
def test_a_bad_label_is_named_with_its_position_in_the_whole_array(name, size, columns):
    labels = np.zeros((12, 10), np.uint64)
    labels[7, 8] = 2**63
    by = ijd.groups(da.from_array(labels, (6, 5)), size)
    lazy = getattr(ijd, name)(np.ones((12, 10, columns)), by=by, where=False)
    message = rf"label {2**63} \(at position \(7, 8\)\) is out of bounds for {size} groups"
    with pytest.raises(IndexError, match=message):
        lazy.compute()


def test_labels_that_are_not_dask_arrays_need_no_size():
    assert ijd.groups([3, -1, 0]).size == 4
    assert ijd.sum([1, 2, 4], by=ijd.groups([True, False, True])).compute().tolist() == [2, 5]
    assert ijd.sum(np.zeros(0), by=ijd.groups([])).compute().shape == (0,)


def test_min_and_max_are_still_writes_without_by():
    x, by = np.array([5, 5]), ijd.groups([1, 1])
    for lazy in [ijd.min(x, [0], 3), ijd.min(x, [0], values=3), ijd.min(values=3, key=[0], x=x)]:
        assert lazy.compute().tolist() == [3, 5]
    assert ijd.max(x=x, key=[0], values=7).compute().tolist() == [7, 5]
    for lazy in [ijd.max([[1, 2]], 1, by=by, empty=0), ijd.max(v=[[1, 2]], axis=1, by=by, empty=0)]:
        assert lazy.compute().tolist() == [[0, 2]]


V = da.zeros((6, 4), chunks=3)
LABELS = da.zeros(6, dtype=int, chunks=2)
BY = ijd.groups(LABELS, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ijd.groups(LABELS), ValueError, "give size"),
        (lambda: ijd.groups(LABELS, LABELS.max()), TypeError, "compute it first"),
        (lambda: ijd.groups(LABELS, -1), ValueError, "negative"),
        (lambda: ijd.groups(LABELS / 2, 2), TypeError, "integers"),
        (lambda: ijd.groups(LABELS, 2, mode="wrap"), ValueError, "mode"),
        (lambda: ijd.groups(LABELS[LABELS > 0], 2), ValueError, "compute_chunk_sizes"),
        (lambda: ijd.sum(V), TypeError, "by"),
        (lambda: ijd.sum(V, by=LABELS), TypeError, "indexjit.dask.groups"),
        (lambda: ijd.sum(V, by=ij.groups([0] * 6)), TypeError, "indexjit.dask.groups"),
        (lambda: ijd.sum(V, 1, by=BY), ValueError, "shape"),
        (lambda: ijd.sum(V, 2, by=BY), ValueError, "axis 2"),
        (lambda: ijd.sum(V, (0,), by=BY), TypeError, "one integer"),
        (lambda: ijd.sum(V, by=BY, where=V), TypeError, "bools"),
        (lambda: ijd.sum(V, by=BY, where=LABELS > 0), ValueError, "where="),
        (lambda: ijd.sum(V, by=BY, empty=V[0, 0]), TypeError, "empty= must be known"),
        (lambda: ijd.sum(V, by=BY, empty=[1, 2]), ValueError, "scalar"),
        (lambda: ijd.sum(da.ma.masked_array(V), by=BY), TypeError, "MaskedArray"),
        (lambda: ijd.var(V, by=BY, correction=1j), TypeError, "real"),
        (lambda: ijd.argmin(V.astype(complex), by=BY), TypeError, "complex"),
        (lambda: ijd.min(V, axis=0), TypeError, r"min\(x, key, values\), or .* by="),
        (lambda: ijd.max(V, 0, 1, by=BY), TypeError, r"max\(x, key, values\), or .* by="),
    ],
)
def test_errors_of_form_come_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()
