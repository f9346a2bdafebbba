"""What a call costs besides its kernel: arrays in and out, start-up, compiling, sharing cores."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from timeit import Timer

import numpy as np
import torch

import indexjit as ij

STARTUP = """
import time, numpy as np
def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
imported = timed(lambda: __import__("indexjit"))
import indexjit as ij
x, i = np.ones((64, 16), np.float32), np.arange(8)
first = timed(lambda: ij.at(x)[i].get())
plans = [ij.compile(text) for text in ("x[i]", "x[:, i]", "x[i, i]", "x[i][:, i]", "x[i // 2]")]
tables = [x.astype(dtype) for dtype in ("u1", "f4", "f8")]
kernels = [timed(lambda: plan.prepare(table, i)) for plan in plans for table in tables]
print(imported, first, sorted(kernels)[len(kernels) // 2], ij.cache_info().disk_hits)
"""


def microseconds(
    statements: dict[str, str], calls: int = 20_000, **names: object
) -> dict[str, float]:
    """The median time of each statement, taking them in turns."""
    timers = {label: Timer(statement, globals=names) for label, statement in statements.items()}
    rounds = [
        {label: timer.timeit(calls) / calls * 1e6 for label, timer in timers.items()}
        for _ in range(9)
    ]
    return {label: statistics.median(times[label] for times in rounds[2:]) for label in timers}


def small_calls() -> None:
    """Each cost is a difference between two calls that run the same kernel."""
    x, i, out = np.ones((64, 4), np.float32), np.arange(4), np.empty((4, 4), np.float32)
    t = microseconds(
        {
            "plan": "read(x, i)",
            "take": "x.take(i, 0)",
            "numpy.empty": "np.empty((4, 4), f4)",
            "torch.empty": "torch.empty(4, 4)",
            "into": "read(x, i, out=out)",
            "tensor into": "read(tensor, i, out=out)",
            "tensor": "read(tensor, i)",
            "flags": "tensor.is_neg(), tensor.requires_grad",
            "one array": "twice(x, i, out=out)",
            "two arrays": "both(x, i, i, out=out)",
        },
        read=ij.compile("x[i]"), twice=ij.compile("x[i + i]"), both=ij.compile("x[i + j]"),
        x=x, i=i, out=out, tensor=torch.from_numpy(x), np=np, torch=torch, f4=x.dtype,
    )  # fmt: skip
    array_in = t["two arrays"] - t["one array"]
    array_out = t["plan"] - t["into"] + array_in
    tensor_in = t["tensor into"] - t["into"] + array_in
    tensor_out = t["tensor"] - t["tensor into"] + array_in
    print(f"warm plan(x, i)           {t['plan']:7.3f} us   ndarray.take {t['take']:.3f} us")
    print(f"taking in a NumPy array   {array_in:7.3f} us")
    print(
        f"taking in a tensor        {tensor_in:7.3f} us   its two flags alone {t['flags']:.3f} us"
    )
    print(f"handing back an array     {array_out:7.3f} us   numpy.empty {t['numpy.empty']:.3f} us")
    print(f"handing back a tensor     {tensor_out:7.3f} us   torch.empty {t['torch.empty']:.3f} us")


def tiny_gradients() -> None:
    table, rows = torch.ones(64, 4, requires_grad=True), torch.arange(4)
    t = microseconds(
        {
            "view": "grad(ij.at(x)[i].get(), x, g)",
            "plan": "grad(read(x, i), x, g)",
            "torch": "grad(x[i], x, g)",
        },
        calls=1000, ij=ij, read=ij.compile("x[i]"), grad=torch.autograd.grad,
        x=table, i=rows, g=torch.ones(4, 4),
    )  # fmt: skip
    for name in ("view", "plan"):
        ratio = t[name] / t["torch"]
        print(f"{name}, forward and backward {t[name]:6.1f} us   {ratio:.2f} times PyTorch's own")


def long_statements() -> None:
    x, i = np.ones(99, np.float32), np.arange(8)
    reach = range(-2, 3)
    texts = {f"{n} terms": [f"x[i + {k}]" for k in range(n)] for n in (25, 250, 1000)}
    texts["125-point stencil"] = [
        f"x[i + {a}, i + {b}, i + {c}]" for a in reach for b in reach for c in reach
    ]
    for label, terms in texts.items():
        table = x if "terms" in label else np.ones((9, 9, 9), np.float32)
        ij.cache_clear()
        start = time.perf_counter()
        ij.compile(" + ".join(terms), mode="wrap").prepare(table, i)
        print(f"compile, {label:17} {time.perf_counter() - start:6.2f} s")


def start_up() -> None:
    def launch(cache: str) -> list[float]:
        environment = os.environ | {"INDEXJIT_CACHE_DIR": cache}
        output = subprocess.check_output(
            [sys.executable, "-c", STARTUP], env=environment, text=True
        )
        return [float(word) for word in output.split()]

    def medians(cache: str) -> list[float]:
        runs = [launch(cache) for _ in range(5)]
        return [statistics.median(column) for column in zip(*runs, strict=True)]

    imported, first, compiled, _ = medians("")
    with tempfile.TemporaryDirectory() as folder:
        launch(folder)
        _, _, loaded, disk_hits = medians(folder)
    print(f"import, after NumPy's     {imported * 1e3:7.2f} ms")
    print(f"first small call          {first * 1e3:7.2f} ms")
    print(f"median compile            {compiled * 1e3:7.2f} ms")
    print(f"median load from disk     {loaded * 1e3:7.2f} ms   ({disk_hits:.0f} disk hits)")


def after(operation: Callable[[], object], call: Callable[[], object], threads: int) -> float:
    """The mean time of `call` when each follows `operation`; a mean, so that stalls count."""
    ij.set_num_threads(threads)
    total = 0.0
    for _ in range(100):
        operation()
        start = time.perf_counter()
        call()
        total += time.perf_counter() - start
    return total / 100


def between_torch_operations() -> None:
    threads, rng = ij.get_num_threads(), np.random.default_rng(0)
    busy, x = torch.ones(1 << 19), torch.ones(20_000, 256)
    for batch in (256, 1024, 2048, 4096, 16384):
        view = ij.at(x)[rng.integers(0, len(x), batch)]
        rounds = [[after(busy.neg_, view.get, n) for n in (1, threads)] for _ in range(7)]
        alone, shared = (statistics.median(times) for times in zip(*rounds, strict=True))
        label = f"{batch} rows after torch"
        print(f"{label:25} {shared * 1e6:7.1f} us   one thread {alone * 1e6:.1f} us")
    ij.set_num_threads(threads)


if __name__ == "__main__":
    os.environ["INDEXJIT_CACHE_DIR"] = ""  # So that each compile is a real one.
    small_calls()
    tiny_gradients()
    long_statements()
    start_up()
    between_torch_operations()
