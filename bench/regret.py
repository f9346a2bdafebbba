"""How much slower the default is than the best choice: python regret.py [--busy N ...] [--seed N]

Each job of a grid over patterns of indices, widths and sizes runs by default, on one thread, and
with each strategy forced that is right for it. Verbs and dtypes take turns over the grid, and the
seed shifts them. Regret is the default's time over the best of the others. All of it is repeated
with busy processes beside it.

Short timings find the rivals that come close. Those are then timed in turn with the default, for
longer while the difference is near the limit, since the least of many noisy times is too low.
Where the system puts threads and pages can still favour one contender for seconds. So a job that is
over the limit gets two more visits at the end, with new arrays, and both counts are reported.
"""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter

import numpy as np
from jobs import positions

import indexjit as ij
from indexjit import _core

LIMIT = 1.25
# A repeated job times its own choices, and settles within both of these.
WARM_SECONDS, WARM_CALLS = 0.15, 40
STRATEGIES = (
    "direct columns owned clustered held distinct partitioned ticketed listed last grouped "
    "widened carried private dominant hot runs"
)
# A distribution, how many slots it has if it is hot, and the table's bytes.
PATTERNS = [
    *(("hot", slots, 1 << 23) for slots in (1, 4, 16, 100)),
    ("hot", 16, 1 << 15),
    *(("uniform", 0, size) for size in (1 << 15, 1 << 19, 1 << 23, 1 << 27)),
    ("zipf", 0, 1 << 19),
    ("zipf", 0, 1 << 25),
    ("sorted", 0, 1 << 23),
    ("runs", 0, 1 << 23),
]
WIDTHS = [1, 3, 32, 1024]
ELEMENTS = [1 << 14, 1 << 18, 1 << 22]
KINDS = [
    ("add", "float32"),
    ("max", "float32"),
    ("add", "float64"),
    ("set", "float32"),
    ("add", "float16"),
    ("add", "float32"),
    ("add", "int32"),
]


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


@contextmanager
def contender(name: str) -> Iterator[None]:
    threads = ij.get_num_threads()
    ij.set_num_threads(1 if name == "one thread" else threads)
    _core.force_strategy(name if name in STRATEGIES.split() else "")
    try:
        yield
    finally:
        _core.force_strategy("")
        ij.set_num_threads(threads)


def seconds_per_call(name: str, call: Callable[[], object], duration: float) -> float:
    with contender(name):
        call()
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < duration or count == 0:
            call()
            count += 1
        return elapsed / count


def medians(names: list[str], call: Callable, rounds: int, duration: float) -> dict[str, float]:
    times = [[seconds_per_call(name, call, duration) for name in names] for _ in range(rounds)]
    return dict(zip(names, map(statistics.median, zip(*times, strict=True)), strict=True))


def regret(rivals: list[str], call: Callable, busy: int) -> tuple[float, str, dict[str, float]]:
    """The regret, the best rival, and everyone's latest time."""
    duration = 0.02 if busy else 0.003  # Beside a busy process, several time slices.
    each = seconds_per_call("default", call, WARM_SECONDS * (1 + busy))
    seconds_per_call("default", call, max(WARM_CALLS * each - WARM_SECONDS * (1 + busy), each))
    times = medians(["default", *rivals], call, 1, duration)
    for rounds, longer in [(3, 1), (7, 2), (15, 4)]:
        lowest = min(times[name] for name in rivals)
        rivals = sorted((name for name in rivals if times[name] < 1.5 * lowest), key=times.get)[:3]
        times |= medians(["default", *rivals], call, rounds, duration * longer)
        best = min(rivals, key=times.__getitem__)
        if times["default"] < 0.95 * LIMIT * times[best]:
            break
    return times["default"] / times[best], best, times


def measure(number: int, cell: tuple, options: argparse.Namespace, busy: int) -> float:
    (distribution, slots, table_bytes), width, elements = cell
    verb, dtype = KINDS[(number + options.seed) % len(KINDS)]
    rng = np.random.default_rng([options.seed, number])
    row = (width,) if width > 1 else ()
    x = np.ones((table_bytes // width // np.dtype(dtype).itemsize, *row), dtype)
    index = positions(rng, distribution, len(x), elements // width, slots)
    values = rng.integers(-2, 3, (len(index), *row), np.int8).astype(dtype)
    view = ij.at(x)[index]

    def strategy(name: str) -> str:
        with contender(name):
            return view.explain(verb, values).split("strategy: ")[1].split("\n")[0]

    rivals = ["one thread", *(name for name in STRATEGIES.split() if "forced" in strategy(name))]
    write = getattr(view, verb)
    ratio, best, times = regret(rivals, lambda: write(values), busy)
    job = f"{verb} {dtype}{list(x.shape)} by {len(index)} {slots or ''} {distribution}"
    chosen = f"{strategy('default').split(',')[0]:21} {times['default'] * 1e6:9.1f} us"
    others = " ".join(f"{name}={times[name] * 1e6:.0f}" for name in rivals) if options.all else ""
    print(f"{number:3} {job:50} {chosen} {ratio:5.2f} x {best:11} {others}", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", nargs="+", type=int, default=[0, 1, 2], metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", type=int, metavar="JOB", help="these numbers alone")
    parser.add_argument("--all", action="store_true", help="print every contender's microseconds")
    parser.add_argument("--first", action="store_true", help="keep to the choice of a first call")
    options = parser.parse_args()
    if options.first:
        _core.retune("raced_cost", 1 << 62)
    os.environ["INDEXJIT_TIER"] = "jit"  # Or a small job's compile would fall into its timing.
    grid = list(itertools.product(PATTERNS, WIDTHS, ELEMENTS))
    numbers = options.only or range(len(grid))
    for busy in options.busy:
        with busy_processes(busy):
            visits = {number: [measure(number, grid[number], options, busy)] for number in numbers}
            for number in 2 * [number for number in numbers if visits[number][0] > LIMIT]:
                visits[number].append(measure(number, grid[number], options, busy))
        for name, pick in [("first visit", itemgetter(0)), ("median visit", statistics.median)]:
            ratios = list(map(pick, visits.values()))
            over = sum(ratio > LIMIT for ratio in ratios)
            print(
                f"{busy} busy, {name}: geometric mean {statistics.geometric_mean(ratios):.2f}, "
                f"worst {max(ratios):.2f}, over {LIMIT}: {over} of {len(ratios)}"
            )


if __name__ == "__main__":
    main()
