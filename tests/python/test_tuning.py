"""Tuning, threads and the timing of earlier calls change how a job runs, and never its bits."""

import re

import numpy as np
import pytest

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

CHEAP, DEAR = 1, 10**9
TUNINGS = [
    {"core_cache": 4096, "shared_cache": 65_536, "round_bytes": 50_000, "piece_cost": 100_000},
    {"core_cache": 1 << 30, "elements_ahead": 3, "row_bytes_ahead": 1, "pieces_per_thread": 1},
    {"core_cache": 1 << 16, "narrow_rows_ahead": 500, "deal_cost": CHEAP, "scan_cost": DEAR},
    {"deal_cost": DEAR, "scan_cost": CHEAP, "list_cost": DEAR, "phase_cost": CHEAP},
    {"scan_cost": DEAR, "list_cost": CHEAP, "band_cost": CHEAP, "stream_bytes_ahead": 64},
    {"core_cache": 1 << 16, "prefetch_style": 1},
    {"core_cache": 1 << 16, "prefetch_style": 2},
    {"core_cache": 1 << 16, "prefetch_style": 3},
    {"piece_cost": 10**15},
]


def strategy_of(view, values):
    return re.search(r"strategy: (\w+)", view.explain("add", values))[1]


def jobs(row, dtype):
    rng = np.random.default_rng(0)
    count = 300_000 // max(row, default=1)
    for rows, index in [
        (count, rng.integers(count, size=count)),
        (count, np.sort(rng.integers(count, size=count))),
        (count, rng.integers(count, size=count // 50).repeat(50)),
        (count, rng.integers(count, size=7)[rng.integers(7, size=count)]),
        (count // 40, rng.integers(count // 40, size=count)),
    ]:
        values = rng.standard_normal((len(index), *row)).astype(dtype)
        yield ij.at(np.ones((rows, *row), dtype))[index], values


@pytest.mark.parametrize(("row", "dtype"), [((), "f4"), ((3,), "f8"), ((100,), "f4"), ((), "f2")])
def test_retuning_changes_strategies_and_no_bit(set_threads, retune, row, dtype):
    cases = list(jobs(row, dtype))
    set_threads(1)
    expected = [view.add(values, copy=True).tobytes() for view, values in cases]
    seen = [set() for _ in cases]
    for threads, tuning in zip([64, 2, 3, 5, 9, 2, 2, 2, 2], TUNINGS, strict=True):
        set_threads(threads)
        retune(**tuning)
        for (view, values), bits, strategies in zip(cases, expected, seen, strict=True):
            strategies.add(strategy_of(view, values))
            assert view.add(values, copy=True).tobytes() == bits, tuning
    assert dtype == "f2" or max(map(len, seen)) > 1, seen


@pytest.mark.parametrize("row", [(), (100,)])
def test_a_job_keeps_its_bits_while_its_ways_are_raced(set_threads, row):
    set_threads(2)
    for view, values in jobs(row, "f4"):
        assert len({view.add(values, copy=True).tobytes() for _ in range(80)}) == 1


@pytest.mark.parametrize("count", [600, 1200, 2400])
def test_a_job_that_outlasts_its_estimate_does_not_compile_for_later_trials(set_threads, count):
    set_threads(2)
    rng = np.random.default_rng(0)
    rows, columns = np.divmod(np.sort(rng.integers(160_000, size=count)), 8)
    view, values = ij.at(np.zeros((20_000, 8, 7)))[rows, columns], np.ones((count, 7))
    ij.cache_clear()

    def kernels_after(calls):
        for _ in range(calls):
            view.add(values)
        return ij.cache_info().compiles + ij.cache_info().disk_hits

    assert kernels_after(50) == kernels_after(3000)


@pytest.mark.parametrize(("dtype", "bits"), [("f4", "u4"), ("f2", "u2")])
@pytest.mark.parametrize("slots", [3, 50, 20_000])
def test_the_same_nan_survives_whichever_way_a_maximum_runs(set_threads, dtype, bits, slots):
    rng = np.random.default_rng(0)
    view = ij.at(np.zeros(20_000, dtype))[rng.integers(slots, size=200_000)]
    values = np.ones(200_000, dtype)
    payloads = rng.integers(1, 1000, 2000).astype(bits)  # Some are signalling.
    values[rng.integers(200_000, size=2000)] = (np.array(np.inf, dtype).view(bits) + payloads).view(
        dtype
    )
    results = set()
    for threads in (2, 1, 64):
        set_threads(threads)
        results |= {view.max(values, copy=True).tobytes() for _ in range(150)}
    assert len(results) == 1


@pytest.mark.parametrize("round_bytes", [1 << 30, 3 << 20])
@pytest.mark.parametrize(
    ("shape", "copies"), [((500_000,), 2), ((200_001,), 4), ((50_000, 3), 8)], ids=str
)
def test_many_threads_share_few_private_copies_with_the_same_bits(
    set_threads, retune, shape, copies, round_bytes
):
    retune(round_bytes=round_bytes)
    rng = np.random.default_rng(0)
    x, index = np.ones(shape, "f4")[::-1], rng.integers(shape[0], size=2_000_003)
    values = rng.standard_normal((len(index), *shape[1:]), "f4")
    assert f"private in {copies} pieces" in ij.at(x)[index].explain("add", values)
    results = set()
    for threads in (1, 32, 61):
        set_threads(threads)
        x[:] = 1
        results.add(ij.at(x)[index].add(values).tobytes())
    assert len(results) == 1

    index[-5] = shape[0]
    with pytest.raises(IndexError, match="position 1999998"):
        ij.at(x)[index].add(values)
    assert x.tobytes() in results


def test_an_unknown_setting_is_refused(retune, force):
    with pytest.raises(ValueError, match="no field 'cache'"):
        retune(cache=1)
    with pytest.raises(ValueError, match="must be positive"):
        retune(piece_cost=0)
    with pytest.raises(ValueError, match="no strategy 'fast'"):
        force("fast")
