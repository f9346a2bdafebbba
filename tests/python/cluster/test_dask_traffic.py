"""What travels between tasks, and how many tasks there are."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from dask_cases import REDUCTIONS, WRITES, assert_same, on_one_machine

import indexjit as ij
import indexjit.dask as ijd
from indexjit.dask import _network, _reduce, _rows


def largest_result(lazy):
    """The most bytes that one of our tasks returns, other than the last ones."""
    sizes = []

    def note(key, result, *_):
        if key[0].startswith("indexjit") and key[0] != lazy.name:
            sizes.append(dask.sizeof.sizeof(result))

    with Callback(posttask=note):
        lazy.compute(optimize_graph=False, scheduler="synchronous")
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
    x, index = da.zeros(300 << 20, chunks=1 << 20), da.zeros(300 << 20, dtype=int, chunks=1 << 20)
    lazy = ijd.get(x, index) if verb == "get" else ijd.add(x, index, 1)
    assert len(lazy.dask) < 300 * 300 / 4


@pytest.mark.parametrize("name", REDUCTIONS)
def test_groups_are_reduced_before_they_are_sent(name):
    by = ijd.groups(da.arange(2000, chunks=1000) % 3 * 1500, 4000)
    lazy = getattr(ijd, name)(da.ones((2000, 256), chunks=(1000, 256)), by=by)
    assert largest_result(lazy) < 4 * 3 * 256 * 8


def test_many_groups_are_spread_over_chunks_that_relays_serve():
    labels = da.zeros(300 * 10**6, dtype=int, chunks=10**6)
    lazy = ijd.sum(labels, by=ijd.groups(labels, 4 * 10**9))
    assert lazy.numblocks == (300,)
    assert len(lazy.dask) < 300 * 300 / 4
    assert ijd.sum(labels, by=ijd.groups(labels, 1000)).numblocks == (1,)
    with dask.config.set({"array.chunk-size": "16MB"}):
        few = labels[: 10**6]
        assert ijd.sum(few, by=ijd.groups(few, 10**7)).chunks == ((2 * 10**6,) * 5,)


@pytest.mark.parametrize(("limit", "splits"), [("1MB", 0), ("50kB", 16)])
def test_only_parcels_that_all_fit_in_a_chunk_travel_whole(limit, splits):
    x = da.arange(4000, chunks=1000)
    with dask.config.set({"array.chunk-size": limit}):
        lazy = ijd.add(x, x[::-1], x)
    assert sum(key[0].startswith("indexjit-split") for key in lazy.dask) == splits
    assert_same(lazy, np.full(4000, 3999))


def blocks_of_every_kind(count):
    """Each block, and whether combining it pays."""
    rng = np.random.default_rng(0)
    spread = rng.integers(0, 100 * count, count)
    return {
        "uniform": (spread, False),
        "consecutive": (np.arange(count), False),
        "strided": (np.arange(count) * 64, False),
        "mostly void": (np.where(rng.random(count) < 0.9, -1, spread), True),
        "one warm row": (np.where(rng.random(count) < 0.05, 7, spread), False),
        "one hot row": (np.where(rng.random(count) < 0.8, 7, spread), True),
        "sorted runs": (np.arange(count) // 4, True),
        "repeats far apart": (np.tile(spread[: count // 4], 4), True),
        "hot tail": (np.where(np.arange(count) < count // 4, spread, 7), True),
    }


@pytest.mark.parametrize("count", [400, 100_000])
def test_the_sample_tells_many_duplicates_from_few(count):
    outlet = _rows.Outlet(range(100 * count), 8)
    blocks = blocks_of_every_kind(count)
    found = {kind: _rows.pays_to_combine(block, outlet) for kind, (block, _) in blocks.items()}
    assert found == {kind: many for kind, (_, many) in blocks.items()}


def test_wide_rows_are_combined_for_fewer_duplicates():
    numbers = np.arange(100_000) % 70_000
    assert not _rows.pays_to_combine(numbers, _rows.Outlet(range(10**5), 8))
    assert _rows.pays_to_combine(numbers, _rows.Outlet(range(10**5), 256))


@pytest.mark.parametrize("name", ["get", "add", "sum"])
@pytest.mark.parametrize(("repeats", "combined"), [(1, False), (4, True)])
def test_only_many_duplicates_are_looked_for(name, repeats, combined, monkeypatch):
    calls = []
    by_marking = _rows._by_marking
    monkeypatch.setattr(_rows, "_by_marking", lambda *a: calls.append(a) or by_marking(*a))
    x, index = da.ones(4000, chunks=1000), da.arange(4000, chunks=2000) // repeats
    lazy = {
        "get": ijd.get(x, index),
        "add": ijd.add(x, index, 1) - 1,
        "sum": ijd.sum(x, by=ijd.groups(index, 4000)),
    }
    assert lazy[name].sum().compute() == 4000
    assert bool(calls) == combined


def test_row_numbers_too_large_to_pack_are_still_grouped():
    rows, slots = _rows.distinct(np.array([[2**62, 5], [2**62, 7]]), range(2**62 + 1))
    assert (rows.tolist(), slots.tolist()) == ([5, 7, 2**62], [[2, 0], [2, 1]])


@pytest.mark.parametrize("repeats", [1, 5])
def test_rows_on_both_sides_of_the_int32_limit_are_found(repeats):
    chunks = ((2**31 - 2, 3, 2**31),)
    x = da.map_blocks(
        lambda block_id: np.broadcast_to(np.int8(block_id[0]), chunks[0][block_id[0]]),
        chunks=chunks,
        meta=np.empty(0, np.int8),
    )
    index = da.from_array(np.tile([2**31, 2**31 - 3, -1, 2**31 + 1, 0, 2**31 - 2], repeats))
    assert ijd.get(x, index).compute().tolist() == [1, 0, 2, 2, 0, 1] * repeats


def test_relays_combine_duplicates_that_no_single_block_has(monkeypatch):
    monkeypatch.setattr(_network, "FAN", 4)
    index = da.arange(64 * 100, chunks=100) % 100
    lazy = ijd.add(da.zeros((1000, 64), chunks=(1000, 64)), index, np.ones(64))
    assert largest_result(lazy) < 1.1 * 100 * 64 * 8


@pytest.mark.parametrize("name", ["get", *WRITES, *(f"{each} by" for each in REDUCTIONS)])
@pytest.mark.parametrize("is_small", [False, True])
def test_blocks_with_few_and_many_duplicates_meet_in_relays(name, is_small, monkeypatch):
    monkeypatch.setattr(_network.Network, "is_small", lambda *_: is_small)
    monkeypatch.setattr(_network, "FAN", 2)
    monkeypatch.setattr(_reduce, "_SMALL_CHUNK_BYTES", 1)
    rng = np.random.default_rng(0)
    # The last block is long enough to send every row.
    sizes = (50, 50, 200, 50, 50, 50, 3000)
    index = np.concatenate(
        [rng.integers(-1, [600, 4][n % 3 == 1], size) for n, size in enumerate(sizes)]
    )
    values, x = rng.integers(0, 99, index.size), rng.integers(0, 99, 600)
    spread, spread_values = da.from_array(index, (sizes,)), da.from_array(values, (sizes,))
    if name.endswith(" by"):
        name = name.removesuffix(" by")
        lazy = getattr(ijd, name)(spread_values, by=ijd.groups(spread, 600))
        expected = getattr(ij, name)(values, by=ij.groups(index, 600)).get()
        assert lazy.numblocks == (7,)
        assert_same(lazy, expected, lambda a, b: np.testing.assert_allclose(a, b, 1e-13))
    else:
        given = () if name == "get" else (spread_values,)
        lazy = getattr(ijd, name)(da.from_array(x, 130), spread, *given, padding=-1)
        assert_same(lazy, on_one_machine(name, x, index, values, padding=-1))


def test_halves_that_are_sent_uncombined_are_still_rounded_once():
    index = np.concatenate([np.arange(100), [0] * 8])
    lazy = ijd.add(da.full(1000, 2048, dtype=np.float16, chunks=500), da.from_array(index), 0.5)
    assert lazy.compute()[:2].tolist() == [2052, 2048]
