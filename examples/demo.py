"""Runs four jobs, checks each against NumPy, and prints the chosen plan and both times."""

import re
import sys
import textwrap
import timeit
from collections.abc import Callable
from pydoc_data.topics import topics

import numpy as np

import indexjit as ij

Job = Callable[[], np.ndarray]
rng = np.random.default_rng(0)


def whole_numbers(*shape: int) -> np.ndarray:
    """Sums of these are exact in any order, so results can be compared exactly."""
    return rng.integers(-9, 10, shape).astype(np.float32)


def add_at(shape: tuple[int, ...], index: np.ndarray, values: np.ndarray) -> np.ndarray:
    total = np.zeros(shape, values.dtype)
    np.add.at(total, index, values)
    return total


def seconds(job: Job) -> float:
    timer = timeit.Timer(job)
    count, _ = timer.autorange()  # Also lets small calls move from the interpreter to a kernel.
    count = max(1, count // 4)
    return min(timer.repeat(3, count)) / count


def show(title: str, plan: str, ours: Job, numpy: Job) -> None:
    before = ij.cache_info().hits
    fast, slow = seconds(ours), seconds(numpy)
    if not np.array_equal(ours(), numpy()):
        sys.exit(f"{title}: the result differs from NumPy's")
    path = "compiled" if ij.cache_info().hits > before else "interpreted"
    print(f"\n{title}\n{textwrap.indent(plan, '    ')}", end="")
    print(f"  equal to NumPy; indexjit ({path}) {fast * 1e6:,.1f} us, ", end="")
    print(f"NumPy {slow * 1e6:,.1f} us: {slow / fast:.1f} times as fast")


def select_then_index() -> None:
    x, i = whole_numbers(3, 2, 1000, 1000), np.array([0, 1])
    plan = ij.at(x)[:, 0, i, :].explain()
    show("x[:, 0, [0, 1], :]", plan, lambda: ij.at(x)[:, 0, i, :].get(), lambda: x[:, 0, i, :])


def block_table() -> None:
    x, batch = whole_numbers(32, 256), np.zeros(16384, np.int64)
    block = np.arange(16384, dtype=np.int32).clip(max=255)
    plan = ij.at(x)[batch, block].explain()
    show("x[batch, block]", plan, lambda: ij.at(x)[batch, block].get(), lambda: x[batch, block])


def gradient(title: str, x: np.ndarray, i: np.ndarray) -> None:
    dy = whole_numbers(*i.shape, *x.shape[1:])
    plan = ij.at(x)[i].explain("grad", dy)
    show(title, plan, lambda: ij.at(x)[i].grad(dy), lambda: add_at(x.shape, i, dy))


def main() -> None:
    print(f"indexjit {ij.__version__} on {ij.get_num_threads()} threads")
    select_then_index()
    block_table()
    gradient(
        "The gradient of x[i], with 4 distinct indices among 8 million",
        np.empty(1 << 23, np.float32),
        rng.integers(0, 4, 1 << 23),
    )
    words = re.findall(r"[a-z]+", " ".join(topics.values()).lower())
    vocabulary, tokens = np.unique(words, return_inverse=True)
    gradient(
        f"The embedding gradient for the {len(words):,} words of Python's help topics",
        np.empty((len(vocabulary), 128), np.float32),
        tokens,
    )


if __name__ == "__main__":
    main()
