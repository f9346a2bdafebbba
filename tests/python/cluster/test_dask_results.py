"""indexjit.dask gives what one machine gives, however the operands are chunked."""

import subprocess
import sys

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from dask_cases import DTYPES, WRITES, assert_same, frozen, on_one_machine, random_key, scatter

import indexjit.dask as ijd
from indexjit.dask import _network


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("fan", [2, 16])
@pytest.mark.parametrize("verb", ["get", *WRITES])
def test_random_calls_match_one_machine(verb, fan, monkeypatch):
    monkeypatch.setattr(_network, "FAN", fan)
    for seed in range(30):
        rng = np.random.default_rng([seed, fan, *verb.encode()])
        dtype = DTYPES[rng.integers(len(DTYPES))]
        x = frozen(rng.integers(0, 9, rng.integers(1, 9, rng.integers(1, 4))).astype(dtype))
        key = random_key(rng, x.shape)
        shape = [n if rng.random() < 0.8 else 1 for n in x[key].shape[int(rng.random() < 0.2) :]]
        values = () if verb == "get" else (frozen(rng.integers(0, 9, shape).astype(dtype)),)
        spread = tuple(scatter(rng, item) for item in key)
        lazy = getattr(ijd, verb)(scatter(rng, x), spread, *(scatter(rng, v) for v in values))
        print("seed", seed)
        assert_same(lazy, on_one_machine(verb, x, key, *values))


@pytest.mark.parametrize("verb", ["get", *WRITES])
@pytest.mark.parametrize("rows", [20, 3000, 100_000])
def test_many_chunks_and_every_density_match_one_machine(verb, rows):
    rng = np.random.default_rng(rows)
    x = rng.integers(-99, 99, rows)
    index = rng.integers(-rows, rows, 2000)
    values = () if verb == "get" else (rng.integers(-99, 99, 2000),)
    # The last block is too short to be worth sending every row, even of the smallest table.
    blocks = ((111,) * 18 + (2,),)
    lazy = getattr(ijd, verb)(
        da.from_array(x, rows // 20),
        da.from_array(index, blocks),
        *(da.from_array(v, blocks) for v in values),
    )
    assert_same(lazy, on_one_machine(verb, x, index, *values))


def test_last_duplicate_wins_in_c_order_when_blocks_are_columns():
    index = np.array([[0, 1, 2], [2, 0, 1], [1, 3, 3], [0, 3, 3]])
    values = np.arange(12).reshape(4, 3)
    lazy = ijd.set(da.zeros(4, dtype=int, chunks=2), da.from_array(index, (4, 1)), values)
    assert lazy.compute().tolist() == [9, 6, 3, 11]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rows", [2, 5000])
def test_halves_are_rounded_once(dtype, rows):
    x = np.zeros(rows, dtype)
    x[1] = 2048
    lazy = ijd.add(da.from_array(x, rows // 2), da.ones(1024, dtype=int, chunks=51), 1)
    assert lazy.compute()[:2].tolist() == [0, 3072]
    # 2049 isn't a half: rounding the sum before it meets the table would give 0.
    x[1] = -2048
    assert ijd.add(x, da.ones(2049, dtype=int, chunks=700), 1).compute()[1] == 1


@pytest.mark.parametrize("verb", ["add", "min", "max"])
@pytest.mark.parametrize("repeats", [1, 20])
def test_signed_zeros_infinities_and_nan_survive(verb, repeats):
    x = np.array([-0.0, 0.0, -0.0, np.inf, -np.inf, 3, 3, -0.0])
    index = np.tile([0, 1, 2, 5, 5], repeats)
    values = np.tile([-0.0, -0.0, 0.0, np.nan, 1], repeats)
    lazy = getattr(ijd, verb)(da.from_array(x, 3), da.from_array(index, 50), values)
    result, expected = lazy.compute(), on_one_machine(verb, x, index, values)
    np.testing.assert_array_equal(result, expected)
    assert np.array_equal(np.signbit(result[:3]), np.signbit(expected[:3]))
    assert np.signbit(result[7])


def test_complex_sums_keep_negative_zeros():
    x = np.array([complex(-0.0, -0.0), 1j])
    assert_same(ijd.add(x, da.ones(9, dtype=int), 1 + 2j), np.array([x[0], 9 + 19j]))


def test_float_sums_have_the_same_bits_under_any_schedule():
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 900, 30_000), rng.standard_normal(30_000, np.float32)
    x = np.zeros(900, np.float32)

    def total(**schedule):
        lazy = ijd.add(da.from_array(x, 300), da.from_array(index, 1500), values)
        return lazy.compute(**schedule)

    assert total().tobytes() == total(scheduler="threads", num_workers=5).tobytes()
    np.testing.assert_allclose(total(), np.bincount(index, values), atol=1e-4)


@pytest.mark.parametrize("dtype", ["S3", "M8[s]", "i2,f8", "c16"])
def test_get_and_set_move_any_dtype(dtype):
    x = np.arange(10).astype(dtype)
    index = da.from_array(np.array([9, 0, 4, 4]), 3)
    assert_same(ijd.get(da.from_array(x, 4), index), x[[9, 0, 4, 4]])
    assert_same(ijd.set(da.from_array(x, 4), index, x[:4]), x[[1, 1, 2, 3, 3, 5, 6, 7, 8, 0]])


@pytest.mark.parametrize("verb", ["get", *WRITES])
@pytest.mark.parametrize("bad", [6, -7, 2**63])
@pytest.mark.parametrize("columns", [slice(None), slice(0)])
def test_a_bad_index_is_named_with_its_position_in_the_whole_array(verb, bad, columns):
    index = np.zeros(60, np.uint64 if bad > 6 else np.int64)
    index[47] = bad
    values = () if verb == "get" else (1,)
    key = columns, da.from_array(index, 30)
    lazy = getattr(ijd, verb)(da.zeros((2, 6), chunks=2), key, *values)
    message = rf"index {bad} \(at position 47\) is out of bounds for axis 1 with size 6"
    with pytest.raises(IndexError, match=message):
        lazy.compute()


X = da.zeros((6, 4), dtype=np.int8, chunks=3)
INDEX = da.arange(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ijd.get(X, (INDEX, 4)), IndexError, "out of bounds for axis 1"),
        (lambda: ijd.get(X, [0, 6]), IndexError, "out of bounds for axis 0"),
        (lambda: ijd.get(X, (0, 0, INDEX)), IndexError, "too many"),
        (lambda: ijd.get(X, (INDEX, [0, 1])), IndexError, "broadcast"),
        (lambda: ijd.get(X, INDEX / 2), IndexError, "integer"),
        (lambda: ijd.get(X, 1.5), IndexError, "integer"),
        (lambda: ijd.get(X, X > 0), TypeError, "nonzero"),
        (lambda: ijd.get(X, INDEX[INDEX > 0]), ValueError, "compute_chunk_sizes"),
        (lambda: ijd.get(X, dask.delayed(1)), TypeError, "Dask or NumPy array"),
        (lambda: ijd.get(da.ma.masked_array(X), INDEX), TypeError, "MaskedArray"),
        (lambda: ijd.get(np.ma.zeros(3), INDEX), TypeError, "(?i)mask"),
        (lambda: ijd.get(np.zeros(3, object), INDEX), TypeError, "(?i)object"),
        (lambda: ijd.set(X, INDEX, da.zeros((2, 4))), ValueError, r"\(2, 4\).*\(3, 4\)"),
        (lambda: ijd.set(X, INDEX, 300), OverflowError, "300"),
        (lambda: ijd.add(X, INDEX, 0.5), TypeError, "float"),
        (lambda: ijd.add(X, INDEX, da.zeros(4)), TypeError, "float64"),
        (lambda: ijd.min(X.astype(complex), INDEX, 0), TypeError, "complex"),
    ],
)
def test_errors_of_form_come_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_values_may_be_lists_or_have_extra_leading_axes():
    assert ijd.set(np.zeros(3), [2, 0], da.from_array([[[8, 9]]])).compute().tolist() == [9, 0, 8]
    assert ijd.add(np.zeros(3), [2, 2], [8, 9]).compute().tolist() == [0, 0, 17]


def test_calls_are_lazy_and_few_numpy_indices_compute_only_their_chunks():
    computed = []

    def load(block_id):
        computed.append(block_id[0])
        return np.full(10, block_id[0])

    x = da.map_blocks(load, chunks=((10,) * 100,), meta=np.empty(0, int))
    ijd.add(x, da.arange(5), 1)
    lazy = ijd.get(x, [995, 31, 38])
    assert computed == []
    assert lazy.compute().tolist() == [99, 3, 3]
    assert sorted(computed) == [3, 99]


def test_different_calls_on_the_same_arrays_can_share_a_graph():
    whole = np.arange(16).reshape(4, 4)
    x, i = da.from_array(whole, 2), da.arange(4, chunks=2)[::-1]
    keys = [i, (slice(None), i), (i, i), (i, 0), (i, 1), (i, slice(2)), (i, slice(2, 4))]
    calls = [("get", key) for key in keys] + [("add", key, x[0, 1]) for key in keys]
    results = dask.compute(*(getattr(ijd, verb)(x, *rest) for verb, *rest in calls))
    for (verb, *rest), result in zip(calls, results, strict=True):
        assert np.array_equal(result, on_one_machine(verb, whole, *dask.compute(*rest)))


def test_dask_is_optional():
    code = """
import sys
import indexjit
assert "dask" not in sys.modules
sys.modules["dask"] = None
import indexjit.dask
"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert ran.stderr.splitlines()[-1].startswith("ImportError: indexjit.dask needs Dask")
    assert "pip install 'dask[array]'" in ran.stderr
