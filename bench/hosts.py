"""Times calls under PyTorch's and JAX's transforms beside their own indexing: python hosts.py"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
import run
from cases import Case, bind, ij, jax, jitted, tensors, torch
from contest import random_edges
from workloads import Rng, floats

READ = ij.compile("x[i]")
STEP = ij.compile("out[dst] += w[:, None] * h[src]")
SUM = ij.compile("sum(w[:, None] * h[src], by=groups(dst, n))")


def by_statement(h, w, src, dst):
    return STEP(jax.numpy.zeros_like(h), dst, w, h, src)


def by_sum(h, w, src, dst):
    return SUM(w, h, src, dst, len(h))


def by_xla(h, w, src, dst):
    return jax.numpy.zeros_like(h).at[dst].add(w[:, None] * h[src])


def message_passing(rng: Rng, ours: Callable, weights_too: bool) -> Case:
    """The gradient of a squared loss under `jit`, which needs the forward pass too."""

    def gradient(aggregate: Callable) -> Callable:
        def both(*arguments):
            dh, dw = jax.grad(lambda *a: (aggregate(*a) ** 2).sum(), (0, 1))(*arguments)
            return jax.numpy.concatenate([dh.ravel(), dw]) if weights_too else dh

        return both

    src, dst = (each.astype(np.int32) for each in random_edges(rng, 100_000, 1_000_000))
    arguments = floats(rng, 100_000, 64), floats(rng, len(src)), src, dst
    case = Case(np.asarray(jitted(gradient(by_xla), *arguments)()), tolerance=1e-4)
    case.enter("indexjit", lambda: jitted(gradient(ours), *arguments))
    case.enter("jax", lambda: jitted(gradient(by_xla), *arguments))
    return case


def small(rng: Rng, ours: Callable, theirs: Callable, transform: Callable, *shape: int) -> Case:
    arguments = floats(rng, 1000, 16), rng.integers(0, 1000, shape)
    case = Case(theirs(*tensors(*(a.copy() for a in arguments))).numpy())
    for name, function in {"indexjit": ours, "torch": theirs}.items():
        case.enter(name, lambda f=function: bind(transform(f), *tensors(*arguments)))
    return case


def compiled(function: Callable) -> Callable:
    return torch.compile(function, fullgraph=True, dynamic=False)


def read(x, i):
    return READ(x, i)


def index(x, i):
    return x[i]


def batched(function: Callable) -> Callable:
    return torch.vmap(function, in_dims=(None, 0))


JOBS = {
    "jax/statement": lambda rng: message_passing(rng, by_statement, weights_too=False),
    "jax/statement-and-weights": lambda rng: message_passing(rng, by_statement, weights_too=True),
    "jax/sum": lambda rng: message_passing(rng, by_sum, weights_too=False),
    "jax/sum-and-weights": lambda rng: message_passing(rng, by_sum, weights_too=True),
    "torch/eager-8-rows": lambda rng: small(rng, READ, index, lambda f: f, 8),
    "torch/compiled-8-rows": lambda rng: small(rng, read, index, compiled, 8),
    "torch/vmap-2000-of-50-rows": lambda rng: small(rng, read, index, batched, 2000, 50),
}

if __name__ == "__main__":
    for name, build in JOBS.items():
        if name.startswith(tuple(sys.argv[1:]) or ""):
            times = run.measure(build(np.random.default_rng(0)), [], rounds=9)
            print(f"{name:28} {run.against_all(times)}", flush=True)
