"""A small graph, and a layer on it in indexjit and in PyTorch's own operators."""

import numpy as np
from torch_library import Torch, torch

import indexjit as ij

NODES, EDGES = 40, 700
library = Torch()
messages = ij.compile(f"sum(w[:, None] * h[src], by=groups(dst, {NODES}))")


def graph(seed=0):
    """Every node has an edge. Normal values make ties unlikely."""
    rng = np.random.default_rng(seed)
    dst = np.sort(np.r_[:NODES, rng.integers(0, NODES, EDGES - NODES)])
    arrays = {
        "h": rng.standard_normal((NODES, 8)),
        "w": rng.standard_normal(EDGES),
        "src": rng.integers(0, NODES, EDGES),
        "dst": dst,
        "ptr": np.searchsorted(dst, np.arange(NODES + 1)),
    }
    return {n: library.put(a).requires_grad_(a.dtype.kind == "f") for n, a in arrays.items()}


def reduced(values, dst, how="sum"):
    index = dst.view(-1, *(1,) * (values.ndim - 1)).expand_as(values)
    zeros = values.new_zeros(NODES, *values.shape[1:])
    return zeros.scatter_reduce(0, index, values, how, include_self=False)


def eager_messages(w, h, src, dst, **_):
    return reduced(w[:, None] * h[src], dst)


def slopes(result, leaves, **options):
    """Of a loss that is not linear, so that it has second derivatives."""
    return torch.autograd.grad(result.sin().sum(), leaves, materialize_grads=True, **options)
