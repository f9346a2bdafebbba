"""Another thread changes indices and masks during calls. Nothing outside an array is touched."""

import contextlib
import threading

import numpy as np
import pytest
from fault_support import check_large_calls, fenced, in_fork, isolated

import indexjit as ij
from indexjit import _core

POINTS = 1 << 16
CALLS = 25


@contextlib.contextmanager
def changing(change):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            change()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@isolated()
def test_the_fences_catch_a_stray_access():
    array = fenced(4096, np.uint8)
    beyond = np.lib.stride_tricks.as_strided(array, (4097,))
    before = np.lib.stride_tricks.as_strided(array, (2,), (-1,))
    assert in_fork(lambda: int(beyond[4095])) == 0
    assert in_fork(lambda: int(beyond[4096])) < 0
    assert in_fork(lambda: int(before[1])) < 0


def indices(spread, rows):
    rng = np.random.default_rng(0)
    index = rng.integers(0, 3 if spread == "hot" else rows, POINTS)
    return np.sort(index % 64) if spread == "sorted" else index


# The first few reach the strategies that reorder a sum, and those for halves.
@pytest.mark.parametrize(
    ("shape", "dtype", "spread", "forced"),
    [
        ((1024,), "f4", "uniform", ""),
        ((1 << 20,), "f4", "hot", ""),
        ((1 << 20,), "f4", "sorted", ""),
        ((1 << 20,), "f2", "uniform", ""),
        ((1 << 17, 40), "f2", "uniform", ""),
        ((1 << 20,), "f4", "uniform", "owned"),
        ((1 << 20,), "f4", "uniform", "partitioned"),
        ((4096, 16), "f4", "uniform", "owned"),
        ((4096, 16), "f4", "sorted", "clustered"),
        ((4096, 16), "f4", "sorted", "held"),
        ((1 << 22, 2), "f4", "uniform", "distinct"),
        ((4096, 16), "f4", "uniform", "ticketed"),
        ((4096, 16), "f4", "uniform", "listed"),
        ((4096, 16), "f4", "uniform", "last"),
    ],
)
@isolated(INDEXJIT_NUM_THREADS=3)
def test_indices_changed_during_a_call(shape, dtype, spread, forced):
    _core.force_strategy(forced)
    x, values = fenced(shape, dtype), fenced((POINTS, *shape[1:]), dtype)
    index = fenced(POINTS, np.int64)
    good = indices(spread, shape[0])
    index[:] = good
    rng = np.random.default_rng(1)
    wild = [shape[0], -shape[0] - 1, 1 << 40, -(1 << 63), shape[0] - 1, -shape[0]]
    view = ij.at(x)[index]
    calls = [
        lambda: view.get(out=values),
        lambda: view.set(values),
        lambda: view.add(values),
        lambda: view.grad(values, out=x),
    ]
    for call in calls:
        call()

    def change():
        # Copies release the GIL. Bad indices come and go, so that some appear after the check.
        start = rng.integers(POINTS // 2)
        index[start : start + 2048] = wild[rng.integers(len(wild))]
        for _ in range(3):
            np.copyto(index, good)

    outcomes = []
    with changing(change):
        while len(outcomes) < CALLS * len(calls) or len(set(outcomes)) < 2:
            try:
                calls[len(outcomes) % len(calls)]()
                outcomes.append("done")
            except IndexError:
                outcomes.append("refused")
    check_large_calls()


@pytest.mark.parametrize("width", [(), (4,)])
@isolated(INDEXJIT_NUM_THREADS=3)
def test_masks_changed_during_a_call(width):
    x, half = fenced((POINTS, *width), np.float32), fenced((POINTS // 2, *width), np.float32)
    mask = fenced(POINTS, bool)
    alternate = np.arange(POINTS) % 2 == 0
    states = [alternate, np.ones(POINTS, bool), alternate, np.zeros(POINTS, bool)]
    mask[:] = alternate
    order = np.arange(POINTS // 2)[::-1]
    calls = [
        lambda: ij.at(x)[mask].get(),
        lambda: ij.at(x)[mask].get(out=half),
        lambda: ij.at(x)[mask][order].get(out=half),
        lambda: ij.at(x)[mask].set(half),
        lambda: ij.at(x)[mask].add(1),
        lambda: ij.at(x)[mask].grad(half, out=x),
    ]
    for call in calls:
        call()

    def change():
        for state in states:
            np.copyto(mask, state)

    outcomes = []
    with changing(change):
        while len(outcomes) < 2 * CALLS * len(calls) or len(set(outcomes)) < 2:
            try:
                calls[len(outcomes) % len(calls)]()
                outcomes.append("done")
            except (IndexError, ValueError):
                outcomes.append("refused")
    check_large_calls()


@pytest.mark.parametrize(
    "text",
    [
        "sum(x[i], by=segments(p))",
        "s := segments(p, total=n); x[s] + x[s.positions]",
        "softmax(x[i], by=groups(g, 99))",
        "h := groups(g, 99).prepare(); argmax(x[i], by=h), h.positions",
    ],
)
@isolated(INDEXJIT_NUM_THREADS=3)
def test_offsets_and_labels_changed_during_a_call(text):
    good = {"p": np.linspace(0, POINTS, 512).astype(int), "g": indices("uniform", 99)}
    good["i"] = good["g"]
    arrays = {name: fenced(array.shape, np.int64) for name, array in good.items()}
    arrays |= {"x": fenced((POINTS, 4), "f4"), "n": POINTS}
    plan, rng = ij.compile(text), np.random.default_rng(0)
    wild = [-1, 0, POINTS + 1, 1 << 40, -(1 << 63)]

    def restore():
        for name, array in good.items():
            arrays[name][:] = array

    def change():
        for name in "pg":
            arrays[name][rng.integers(100) :] = wild[rng.integers(len(wild))]
        for _ in range(3):
            restore()

    given = [arrays[name] for name in plan.parameters]
    restore()
    expected = repr(plan(*given))
    with changing(change):
        for _ in range(4 * CALLS):
            with contextlib.suppress(IndexError, ValueError):
                plan(*given)
    assert repr(plan(*given)) == expected
