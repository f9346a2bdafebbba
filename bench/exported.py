"""Times exported kernels beside the JIT: python exported.py [--threads N]

Each plan is exported for this CPU with its table's shape fixed and its number of indices named.
Both sides write to the same arrays. The exported kernel is called from a C loop, and the JIT from
Python; so that the comparison is of the kernels, the time of a call with one index is taken off
each side. The export's parallel-for has spinning threads, as the JIT's has. The column `OpenMP` is
the same ratio with an OpenMP loop in its place.
"""

from __future__ import annotations

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from workloads import floats, zipf

import indexjit as ij

ROUNDS, BATCH_SECONDS, SETTLE_SECONDS = 15, 0.03, 0.03
Repeat = Callable[[int], None]


def jobs(rng: np.random.Generator) -> dict[str, tuple[str, list[str], list[np.ndarray]]]:
    """The inputs of the workloads of the same names. An expression's last array is its `out`."""
    block = np.arange(16384, dtype=np.int32).clip(max=255)
    return {
        "gather/embedding": (
            "x[i]",
            ["x:f32[50257,768]", "i:i64[n]"],
            [floats(rng, 50257, 768), zipf(rng, 50257, (8192,)), floats(rng, 8192, 768)],
        ),
        "call/block-table": (
            "x[a, b]",
            ["x:f32[32,256]", "a:i64[n]", "b:i32[n]"],
            [floats(rng, 32, 256), np.zeros(16384, np.int64), block, floats(rng, 16384)],
        ),
        "scatter/embedding-backward": (
            "x[i] += v",
            ["x:f32[50257,768]", "i:i64[n]", "v:f32[n,768]"],
            [np.zeros((50257, 768), np.float32), zipf(rng, 50257, (8192,)), floats(rng, 8192, 768)],
        ),
    }


def build(plan: ij.Plan, types: list[str], arrays: int, folder: Path) -> ctypes.CDLL:
    plan.export("kernel", types, folder, cpu="native")
    listed = ", ".join(f"arrays[{slot}]" for slot in range(arrays))
    flags = ["-O2", "-fopenmp", "-shared", "-fPIC", "-I.", f"-DARRAYS={listed}", "-oloop.so"]
    command = ["cc", *flags, Path(__file__).resolve().with_name("exported_loop.c"), "libkernel.a"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "loop.so"))


def exported(library: ctypes.CDLL, arrays: list[np.ndarray], spin: bool = True) -> Repeat:
    addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))

    def repeat(calls: int) -> None:
        count = ctypes.c_int64(len(arrays[1]))
        if library.repeat(calls, ij.get_num_threads(), spin, addresses, count):
            raise SystemExit("the exported kernel failed")

    return repeat


def jit(plan: ij.Plan, arrays: list[np.ndarray]) -> Repeat:
    arguments = arrays[: len(plan.parameters)]
    out = {"out": arrays[-1]} if len(arrays) > len(arguments) else {}
    plan.prepare(*arguments)

    def repeat(calls: int) -> None:
        for _ in range(calls):
            plan(*arguments, **out)

    return repeat


def seconds_per_call(repeat: Repeat, calls: int) -> float:
    time.sleep(SETTLE_SECONDS)  # Lets the other side's spinning threads park.
    repeat(1)
    start = time.perf_counter()
    repeat(calls)
    return (time.perf_counter() - start) / calls


def medians(sides: list[Repeat]) -> list[float]:
    counts = [max(1, int(BATCH_SECONDS / seconds_per_call(side, 3))) for side in sides]
    rounds = [list(map(seconds_per_call, sides, counts)) for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(text: str, types: list[str], arrays: list[np.ndarray], folder: Path) -> list[float]:
    plan = ij.compile(text)
    library = build(plan, types, len(arrays), folder)
    ours, theirs = ([array.copy() for array in arrays] for _ in range(2))
    exported(library, ours)(1)
    jit(plan, theirs)(1)
    if not all(map(np.array_equal, ours, theirs)):
        raise SystemExit("the exported kernel and the JIT disagree")
    tiny = [arrays[0], *(array[:1] for array in arrays[1:])]
    sides = [side for each in (arrays, tiny) for side in (exported(library, each), jit(plan, each))]
    return medians([*sides, exported(library, arrays, spin=False)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=ij.get_num_threads())
    ij.set_num_threads(parser.parse_args().threads)
    print(f"{'':28}{'exported':>14}{'JIT':>14}{'ratio':>8}{'OpenMP':>8}   calls with one index")
    with tempfile.TemporaryDirectory() as root:
        for name, job in jobs(np.random.default_rng(0)).items():
            times = compare(*job, Path(root, name))
            ours, theirs, our_call, their_call, openmp = (t * 1e6 for t in times)
            ours, theirs = ours - our_call, theirs - their_call
            print(
                f"{name:28}{ours:11.2f} us{theirs:11.2f} us{ours / theirs:8.2f}"
                f"{(openmp - our_call) / theirs:8.2f}   {our_call:.2f} us and {their_call:.2f} us"
            )


if __name__ == "__main__":
    main()
