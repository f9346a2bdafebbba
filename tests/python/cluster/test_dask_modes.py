"""`mode`, `padding`, `fill_value` and `wrap_negative` mean what they mean on one machine."""

import dask.array as da
import numpy as np
import pytest
from dask_cases import DTYPES, WRITES, assert_same, frozen, on_one_machine, random_key, scatter

import indexjit as ij
import indexjit.dask as ijd
from indexjit.dask import _network

MODES = ["raise", "wrap", "clip", "fill"]


def random_call(rng, mode):
    """A table, a key that strays from it unless the mode is "raise", and options."""
    shape = rng.integers(1, 9, rng.integers(1, 4))
    key = random_key(rng, shape, reach=1 if mode == "raise" else 2)
    padding = [None, -1, 0, 2][rng.integers(4)]
    options = {"mode": mode, "padding": padding, "fill_value": int(rng.integers(2)) * 77}
    options["wrap_negative"] = bool(rng.random() < (0.9 if mode == "raise" else 0.5))
    return frozen(rng.integers(0, 9, shape).astype(DTYPES[rng.integers(len(DTYPES))])), key, options


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("verb", ["get", *WRITES])
def test_random_calls_match_one_machine(verb, mode, monkeypatch):
    for seed in range(12):
        print("seed", seed)
        monkeypatch.setattr(_network, "FAN", [2, 16][seed % 2])
        rng = np.random.default_rng([seed, *verb.encode(), *mode.encode()])
        x, key, options = random_call(rng, mode)
        shape = ij.at(x, mode="fill")[key].shape
        values = () if verb == "get" else (frozen(rng.integers(0, 9, shape).astype(x.dtype)),)
        operands = scatter(rng, x), tuple(scatter(rng, item) for item in key)
        operands += tuple(scatter(rng, each) for each in values)
        try:
            expected = on_one_machine(verb, x, key, *values, **options)
        except IndexError:
            with pytest.raises(IndexError, match="out of bounds"):
                getattr(ijd, verb)(*operands, **options).compute()
        else:
            assert_same(getattr(ijd, verb)(*operands, **options), expected)


X = da.arange(10, 16, chunks=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mode": "wrap"}, [11, 15, 12, 15]),
        ({"mode": "clip"}, [11, 15, 15, 10]),
        ({"mode": "clip", "wrap_negative": False}, [11, 10, 15, 10]),
        ({"mode": "fill"}, [11, 15, 0, 0]),
        ({"mode": "fill", "wrap_negative": False, "fill_value": -5}, [11, -5, -5, -5]),
        ({"mode": "wrap", "padding": -1, "fill_value": -5}, [11, -5, 12, 15]),
    ],
)
def test_each_mode_reads_what_the_manual_says(options, expected):
    index = [1, -1, 8, -7]
    assert ijd.get(X, da.from_array(index, 3), **options).compute().tolist() == expected
    assert ijd.get(X, index, **options).compute().tolist() == expected
    assert [ijd.get(X, each, **options).compute() for each in index] == expected


@pytest.mark.parametrize("verb", ["get", *WRITES])
@pytest.mark.parametrize("rows", [6, 600])
@pytest.mark.parametrize(("bad", "options"), [(900, {}), (-2, {"wrap_negative": False})])
def test_with_padding_a_real_mistake_still_raises(verb, rows, bad, options):
    index = np.full(60, -1000)
    index[47] = bad
    values = () if verb == "get" else (1,)
    x = da.zeros(rows, chunks=rows // 2)
    lazy = getattr(ijd, verb)(x, da.from_array(index, 30), *values, padding=-1000, **options)
    with pytest.raises(IndexError, match=rf"index {bad} \(at position 47\) is out of bounds"):
        lazy.compute()


def test_padding_in_one_index_does_not_excuse_another():
    key = da.from_array([0, -1]), da.from_array([0, 9])
    with pytest.raises(IndexError, match=r"index 9 \(at position 1\)"):
        ijd.get(da.zeros((4, 4), chunks=2), key, padding=-1).compute()


def test_the_positions_of_a_mask_are_never_padding():
    mask = np.arange(6) < 3
    assert ijd.get(X, mask, padding=0).compute().tolist() == [10, 11, 12]


@pytest.mark.parametrize("mode", ["wrap", "clip", "fill"])
def test_huge_indices_follow_the_mode(mode):
    x, index = X.compute(), np.array([2**64 - 1, 2**63, 3], np.uint64)
    for key, spread in [(index, da.from_array(index, 2)), (2**70, 2**70), (-(2**70), -(2**70))]:
        options = {"mode": mode, "padding": -1}
        assert_same(ijd.get(X, spread, **options), on_one_machine("get", x, key, **options))


def test_an_empty_axis_can_only_be_filled():
    x, index = da.zeros((0, 4), chunks=2), da.from_array([-1, -1, -1], 2)
    assert_same(ijd.get(x, index, mode="fill", fill_value=7), np.full((3, 4), 7.0))
    assert_same(ijd.get(x, (index, index), padding=-1, fill_value=7), np.full(3, 7.0))
    assert_same(ijd.get(x.T, (index, index), mode="fill", fill_value=7), np.full(3, 7.0))
    assert_same(ijd.add(x, index, 1, mode="fill"), np.zeros((0, 4)))
    for mode in ("wrap", "clip"):
        with pytest.raises(IndexError, match="axis 0 with size 0"):
            ijd.get(x, index, mode=mode).compute()


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("U3", "n/a"), ("U3", 0), ("M8[s]", "NaT"), ("i2,f8", (1, 2.5)), ("f4", -0.0)],
)
@pytest.mark.parametrize("chunks", [2, 6])
def test_any_dtype_can_be_filled(dtype, fill, chunks):
    x, index = np.arange(6).astype(dtype), np.array([5, -1, 0])
    options = {"padding": -1, "fill_value": fill}
    lazy = ijd.get(da.from_array(x, chunks), da.from_array(index, 2), **options)
    assert_same(lazy, on_one_machine("get", x, index, **options))


@pytest.mark.parametrize("verb", ["get", *WRITES])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "drop"}, ValueError, "mode must be one of"),
        ({"padding": 1.5}, TypeError, "padding must be an integer"),
        ({"padding": 2**63}, OverflowError, "padding must fit"),
    ],
)
def test_bad_options_are_refused_at_the_call(verb, options, error, message):
    values = () if verb == "get" else (1,)
    with pytest.raises(error, match=message):
        getattr(ijd, verb)(X, da.arange(3), *values, **options)


@pytest.mark.parametrize(
    ("fill", "error", "message"), [(300, OverflowError, "300"), ([1, 2], ValueError, "scalar")]
)
def test_a_bad_fill_value_is_refused_at_the_call(fill, error, message):
    with pytest.raises(error, match=message):
        ijd.get(X.astype(np.int8), da.arange(3), mode="fill", fill_value=fill)
