"""indexjit.dask on a cluster of separate processes on loopback."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from dask_cases import REDUCTIONS
from distributed import Client, Event, LocalCluster

import indexjit as ij
import indexjit.dask as ijd

MEMORY_LIMIT = 400 << 20
TIMEOUT = 240


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=MEMORY_LIMIT,
            local_directory=tmp_path_factory.mktemp("spill"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def finish(client, *lazy):
    return [future.result(TIMEOUT) for future in client.compute(list(lazy))]


def test_a_table_larger_than_any_worker_is_updated_and_read(client):
    rows, width, chunk = 1 << 20, 128, 1 << 14
    table = da.arange(rows, dtype=np.float32, chunks=chunk).map_blocks(
        lambda numbers: np.repeat(numbers[:, None], width, axis=1),
        new_axis=1,
        chunks=(chunk, width),
        meta=np.empty((0, 0), np.float32),
    )
    assert table.nbytes > MEMORY_LIMIT
    written, read = np.random.default_rng(0).integers(-rows, rows, (2, 20_000))
    read[::2] = written[::2]
    workers = client.run(os.getpid)

    updated = ijd.add(table, da.from_array(written, 5000), np.arange(width, dtype=np.float32))
    found = ijd.get(updated, da.from_array(read, 7000))
    found, total = finish(client, found, updated[:, 1].sum(dtype=np.float64))

    counts = np.bincount(written % rows, minlength=rows)
    assert np.array_equal(found, (read % rows)[:, None] + np.outer(counts[read], np.arange(width)))
    assert total == rows * (rows - 1) // 2 + written.size
    assert client.run(os.getpid) == workers, "a worker ran out of memory and was replaced"


def test_every_verb_matches_one_machine(client):
    rng = np.random.default_rng(1)
    x = rng.integers(0, 99, (40, 6, 30))
    i, j = rng.integers(-40, 40, (50, 1)), rng.integers(-30, 30, 9)
    values = rng.integers(0, 99, (50, 9, 3))
    view = ij.at(x)[i, ::-2, j]
    table = da.from_array(x, (25, 4, 16))
    key = da.from_array(i, 30), slice(None, None, -2), j
    verbs = ["set", "add", "min", "max"]
    lazy = [getattr(ijd, verb)(table, key, da.from_array(values, (50, 5, 2))) for verb in verbs]
    expected = [getattr(view, verb)(values, copy=True) for verb in verbs]
    results = finish(client, ijd.get(table, key), *lazy)
    for result, right in zip(results, [view.get(), *expected], strict=True):
        assert np.array_equal(result, right)


@pytest.mark.parametrize("size", [10, 3000])
def test_every_reduction_has_the_bits_that_one_process_gives(client, size):
    rng = np.random.default_rng(size)
    v, labels = rng.standard_normal((4000, 2), np.float32), rng.integers(-1, size, 4000)
    spread, by = da.from_array(v, (1000, 2)), ijd.groups(labels, size)
    with dask.config.set({"array.chunk-size": "32KiB"}):
        lazy = [getattr(ijd, name)(spread, by=by, where=spread < 1) for name in REDUCTIONS]
    for name, own, result in zip(REDUCTIONS, lazy, finish(client, *lazy), strict=True):
        assert result.tobytes() == own.compute(scheduler="synchronous").tobytes()
        expected = getattr(ij, name)(v, by=ij.groups(labels, size), where=v < 1).get()
        np.testing.assert_allclose(result, expected, 1e-4, 1e-4)


def test_a_worker_killed_midway_changes_no_bit(client):
    rng = np.random.default_rng(2)
    index = da.from_array(rng.integers(0, 40_000, 60_000), 10_000)
    values = da.from_array(rng.standard_normal(60_000, np.float32), 10_000)

    def job(table):
        return ijd.get(ijd.add(table, index, values), index)

    def hold_back_last(block, block_id):
        if block_id == (3,):
            assert Event("killed").wait(TIMEOUT)
        return block

    table = da.ones(40_000, dtype=np.float32, chunks=10_000)
    lazy = job(table.map_blocks(hold_back_last, meta=table._meta))
    running = client.compute(lazy, optimize_graph=False)

    # The last chunk's parcels wait for it in some worker's memory, and die with that worker.
    deadline = time.monotonic() + TIMEOUT
    holders = []
    while not holders:
        assert time.monotonic() < deadline
        time.sleep(0.05)
        held = client.has_what().items()
        holders = [w for w, keys in held if any("indexjit-combine" in str(key) for key in keys)]
    victim = client.run(os.getpid)[holders[0]]
    assert not running.done()
    os.kill(victim, signal.SIGKILL)
    Event("killed", client).set()

    result = running.result(TIMEOUT)
    with dask.config.set(scheduler="synchronous"):
        assert result.tobytes() == job(table).compute().tobytes()
    assert holders[0] not in client.has_what()
