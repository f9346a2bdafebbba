"""indexjit.dask gives what one machine gives, however the operands are chunked."""

import subprocess
import sys

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest
from dask.callbacks import Callback

import indexjit as ij
import indexjit.dask as ijd
from indexjit.dask import _network, _rows

WRITES = ["set", "add", "min", "max"]
DTYPES = ["f4", "f8", "i2", "u1", "?", "f2", ">i4", ml_dtypes.bfloat16]


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def frozen(array):
    """A task that wrote to one of its inputs would fail."""
    array = np.array(array)
    array.flags.writeable = False
    return array


def scatter(rng, array):
    """The array as it is, or in random chunks, some of them empty."""
    if not isinstance(array, np.ndarray) or rng.random() < 0.25:
        return array
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(3))) for n in array.shape]
    sizes = [np.diff([0, *c, n]).tolist() for c, n in zip(cuts, array.shape, strict=True)]
    if rng.random() < 0.7:
        sizes = [[n for n in own if n] or [0] for own in sizes]
    spread = da.from_array(array, chunks=tuple(map(tuple, sizes)), name=False)
    return spread.map_blocks(frozen, meta=spread._meta)


def random_key(rng, shape):
    common = rng.choice([0, 1, 2, 5, 40], rng.integers(3), p=[0.04, 0.16, 0.3, 0.3, 0.2])
    key = []
    for size in shape:
        kind = rng.choice(["array", "slice", "integer", "mask"], p=[0.55, 0.3, 0.12, 0.03])
        if kind == "array":
            own = [n if rng.random() < 0.8 else 1 for n in common[int(rng.random() < 0.2) :]]
            dtype = np.dtype(rng.choice(["i8", "i4", "i1", "u1", "u8", ">i2"]))
            key.append(rng.integers(-size * (dtype.kind == "i"), size, own).astype(dtype))
        elif kind == "slice":
            ends = (None if rng.random() < 0.7 else int(rng.integers(-9, 9)) for _ in range(2))
            key.append(slice(*ends, int(rng.choice([1, 1, 2, 3, -1, -2]))))
        elif kind == "integer":
            key.append(int(rng.integers(-size, size)))
        else:
            key.append((np.arange(size) == rng.integers(size)).tolist())
    if rng.random() < 0.3:
        start = rng.integers(len(key) + 1)
        key[start : start + rng.integers(2)] = [...]
    for extra in (None, True):
        if rng.random() < 0.1:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)


def assert_same(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    computed = dask.get(lazy.dask, [(lazy.name, *n) for n in np.ndindex(lazy.numblocks)])
    for number, block in zip(np.ndindex(lazy.numblocks), computed, strict=True):
        where = tuple(
            slice(sum(sizes[:n]), sum(sizes[: n + 1]))
            for sizes, n in zip(lazy.chunks, number, strict=True)
        )
        own = expected[(*where, ...)]
        assert block.shape == own.shape
        assert np.asarray(block, own.dtype).tobytes() == own.tobytes(), (block, own)


def on_one_machine(verb, x, key, values=None):
    view = ij.at(x)[key]
    return view.get() if verb == "get" else getattr(view, verb)(values, copy=True)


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


def test_row_numbers_too_large_to_pack_are_still_grouped():
    rows, slots = _rows.distinct(np.array([[2**62, 5], [2**62, 7]]), range(2**62 + 1))
    assert (rows.tolist(), slots.tolist()) == ([5, 7, 2**62], [[2, 0], [2, 1]])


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


def largest_result(lazy):
    """The most bytes that one of our tasks returns, other than the last ones."""
    sizes = []

    def note(key, result, *_):
        if key[0].startswith("indexjit") and key[0] != lazy.name:
            sizes.append(dask.sizeof.sizeof(result))

    with Callback(posttask=note):
        lazy.compute(optimize_graph=False)
    return max(sizes)


@pytest.mark.parametrize("verb", ["get", *WRITES])
def test_duplicates_are_combined_before_rows_are_sent(verb):
    x = da.zeros((4000, 256), chunks=(1000, 256))
    index = da.arange(2000, chunks=1000) % 3 * 1500
    values = () if verb == "get" else (da.ones((2000, 256), chunks=(1000, 256)),)
    assert largest_result(getattr(ijd, verb)(x, index, *values)) < 4 * 256 * 8


def test_blocks_are_split_to_the_configured_chunk_size():
    x = da.arange(64_000.0, chunks=6400).reshape(1000, 64)
    with dask.config.set({"array.chunk-size": "64KiB"}):
        lazy = ijd.get(x, da.arange(1000))
    assert lazy.chunks == ((125,) * 8, (64,))
    assert_same(lazy, x.compute())


@pytest.mark.parametrize("verb", ["get", "add"])
def test_tasks_grow_far_slower_than_the_pairs_of_chunks(verb):
    x, index = da.zeros(3000, chunks=10), da.zeros(3000, dtype=int, chunks=10)
    lazy = ijd.get(x, index) if verb == "get" else ijd.add(x, index, 1)
    assert len(lazy.dask) < 300 * 300 / 4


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
