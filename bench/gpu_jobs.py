"""The plans and the data of the specialists' jobs, for a GPU.

They are those of grouped_jobs.py and applied_jobs.py, which need the CPU's specialists installed.
Here each size goes through `fit`, which shrinks it for a rehearsal.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gpu_peers as peers
import numpy as np
import torch
from contest import offsets_of, random_edges, sorted_edges
from workloads import Rng, floats, zipf

import indexjit as ij

Fit = Callable[[int], int]
Upload = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Job:
    text: str
    # By name. A function is given an `Upload`, and makes what is prepared outside the timing.
    arguments: dict[str, Any]
    peers: dict[str, Callable]
    tolerance: float = 0.0  # As a share of the largest value expected.
    padding: int | None = None


JOBS: dict[str, Callable[[Rng, Fit], Job]] = {}


def job(name: str) -> Callable:
    return lambda build: JOBS.setdefault(name, build)


def both_ways(peer: Callable) -> dict[str, Callable]:
    """For a peer that adds atomically unless it is told to be deterministic."""
    return {"torch": peer, "torch.deterministic": peer}


def csr(values: np.ndarray, col: np.ndarray, ptr: np.ndarray, columns: int) -> Callable:
    def make(upload: Upload) -> torch.Tensor:
        parts, shape = map(upload, (ptr, col, values)), (len(ptr) - 1, columns)
        return torch.sparse_csr_tensor(*parts, shape, check_invariants=False)

    return make


@job("pooled/embedding-bag")
def _(rng: Rng, fit: Fit) -> Job:
    rows, ptr = fit(1_000_000), offsets_of(rng.poisson(30, fit(8192)))
    given = {"x": floats(rng, rows, 64), "col": zipf(rng, rows, (ptr[-1],)), "ptr": ptr}
    return Job("sum(x[col], by=segments(ptr))", given, {"torch.embedding_bag": peers.bags})


@job("pooled/graph-product")
def _(rng: Rng, fit: Fit) -> Job:
    n = fit(100_000)
    col, _, ptr = sorted_edges(rng, n, fit(1_500_000))
    x, w = floats(rng, n, 64), floats(rng, len(col))
    given = {"w": w, "x": x, "col": col, "ptr": ptr, "matrix": csr(w, col, ptr, n)}
    rivals = {"torch.embedding_bag": peers.weighted_bags, "torch.sparse": peers.product}
    return Job("sum(w[:, None] * x[col], by=segments(ptr))", given, rivals)


@job("pooled/matrix-vector")
def _(rng: Rng, fit: Fit) -> Job:
    n = fit(500_000)
    lengths = rng.integers(5, 16, n)
    row = np.arange(n).repeat(lengths)
    col = ((row + rng.integers(-700, 700, len(row))) % n).astype(np.int32)
    ptr = offsets_of(lengths).astype(np.int32)
    a, x = (floats(rng, count).astype(float) for count in (len(col), n))
    given = {"a": a, "x": x, "col": col, "ptr": ptr, "matrix": csr(a, col, ptr, n)}
    return Job("sum(a * x[col], by=segments(ptr))", given, {"torch.sparse": peers.product})


@job("pooled/byte-rows")
def _(rng: Rng, fit: Fit) -> Job:
    """PyTorch's table has each row's codes, scale and bias together, and indexjit's are apart."""
    table = rng.integers(0, 256, (fit(1_000_000), 72), np.uint8)
    table[:, 64:].view(np.float32)[:] = rng.integers(1, 4, (len(table), 2))
    codes, (scale, bias) = table[:, :64].copy(), table[:, 64:].view(np.float32).T.copy()
    ptr = offsets_of(rng.poisson(30, fit(8192)))
    i = zipf(rng, len(table), (ptr[-1],))
    given = {"table": table, "codes": codes, "scale": scale, "bias": bias, "i": i, "ptr": ptr}
    text = "sum(codes[i] * scale[i, None] + bias[i, None], by=segments(ptr))"
    return Job(text, given, {"torch.quantized": peers.quantised_bags})


@job("pooled/top-k-combine")
def _(rng: Rng, fit: Fit) -> Job:
    n = fit(2048)
    slot = rng.permutation(4 * n).reshape(n, 4)
    given = {"w": floats(rng, n, 4), "y": floats(rng, 4 * n, 1024), "slot": slot}
    rivals = {"torch": peers.combine, "torch.embedding_bag": peers.combine_as_bags}
    return Job("sum(w[:, :, None] * y[slot], axis=1)", given, rivals)


@job("pooled/list-max")
def _(rng: Rng, fit: Fit) -> Job:
    ptr = offsets_of(1 + rng.poisson(4, fit(1_000_000)))
    given = {"v": floats(rng, ptr[-1]), "ptr": ptr}
    return Job("max(v, by=segments(ptr))", given, {"torch.segment_reduce": peers.list_max})


@job("group/mean-rows")
def _(rng: Rng, fit: Fit) -> Job:
    n = fit(50_000)
    h, (src, dst) = floats(rng, n, 64), random_edges(rng, n, fit(600_000))
    text, given = "mean(h[src], by=groups(dst, n), empty=0)", {"src": src, "dst": dst}
    return Job(text, given | {"h": h, "n": n}, both_ways(peers.neighbour_means), tolerance=1e-6)


def group_by(text: str, rivals: dict, groups: int, gaps: float, rng: Rng, fit: Fit) -> Job:
    n, count = fit(groups), fit(8_000_000)
    v, g = rng.normal(5, 1, count), rng.integers(0, n, count)
    v[rng.random(count) < gaps] = np.nan
    return Job(text, {"v": v, "g": g, "n": n}, rivals, tolerance=1e-9)


for _name, _arguments in {
    "nan-mean": ("mean(v, by=groups(g, n), where=v == v)", both_ways(peers.nan_mean), 1000, 0.1),
    "variance": ("var(v, by=groups(g, n))", both_ways(peers.variance), 1000, 0),
    "argmax": ("argmax(v, by=groups(g, n))", {"torch": peers.argmax}, 100_000, 0),
}.items():
    JOBS[f"group/{_name}"] = partial(group_by, *_arguments)


@job("group/climatology")
def _(rng: Rng, fit: Fit) -> Job:
    year = fit(365)
    v, month = floats(rng, 4 * year, fit(90), fit(180)), np.arange(4 * year) % year * 12 // year
    v[rng.random(v.shape) < 0.05] = np.nan
    text = "mean(v, by=groups(month, 12), where=~isnan(v))"
    return Job(text, {"v": v, "month": month}, both_ways(peers.monthly_means), tolerance=1e-6)


def graph(rng: Rng, fit: Fit) -> dict[str, Any]:
    n = fit(50_000)
    src, dst, ptr = sorted_edges(rng, n, fit(600_000))
    return {"n": n, "src": src, "dst": dst, "ptr": ptr}


@job("graph/edge-dot")
def _(rng: Rng, fit: Fit) -> Job:
    given = graph(rng, fit)
    given["q"], given["k"] = floats(rng, 2, given["n"], 64)
    return Job("sum(q[dst] * k[src], axis=-1)", given, {"torch": peers.dots})


@job("graph/edge-softmax")
def _(rng: Rng, fit: Fit) -> Job:
    given = graph(rng, fit)
    given["s"] = rng.standard_normal((len(given["dst"]), 8), np.float32)
    return Job("softmax(s, by=segments(ptr))", given, both_ways(peers.softmax), tolerance=1e-5)


@job("graph/attention")
def _(rng: Rng, fit: Fit) -> Job:
    given = graph(rng, fit)
    given["q"], given["k"], given["v"] = rng.standard_normal((3, given["n"], 64), np.float32) / 3
    text = """
        g := segments(ptr)
        a := softmax(sum(q[g] * k[src], axis=-1), by=g)
        sum(a[:, None] * v[src], by=g)
    """
    return Job(text, given, both_ways(peers.attention), tolerance=1e-5)


@job("serving/kv-indices")
def _(rng: Rng, fit: Fit) -> Job:
    table = rng.integers(0, 1 << 20, (fit(1024), fit(4096)), np.int32)
    req, lengths = rng.permutation(len(table))[: fit(256)], rng.integers(1, fit(2048), fit(256))
    given = {"table": table, "req": req, "ptr": offsets_of(lengths)}
    text = "s := segments(ptr); table[req[s], s.positions]"
    return Job(text, given, {"torch": peers.row_prefixes})


@job("serving/write-k-and-v")
def _(rng: Rng, fit: Fit) -> Job:
    """A decoding step for 32 requests, of which 8 are padding."""
    keys, values = np.zeros((2, fit(512), 16, 2, 64), np.float32)
    slot, (k, v) = rng.permutation(16 * len(keys))[:32], floats(rng, 2, 32, 2, 64)
    slot[24:] = -1
    given = {"slot": slot, "keys": keys, "k": k, "values": values, "v": v}
    text = "b := slot // 16; p := slot % 16; keys[b, p] = k; values[b, p] = v"
    return Job(text, given, {"torch": peers.write_k_and_v}, padding=-1)


@job("serving/penalties")
def _(rng: Rng, fit: Fit) -> Job:
    x, r = floats(rng, 64, fit(50_000)), rng.permutation(128)[:64]
    p = np.float32(1 << rng.integers(0, 3, 128))
    seen = (rng.random((128, x.shape[1])) < 0.01).astype(np.int32)
    text = "where(seen[r] > 0, where(x > 0, x / p[r, None], x * p[r, None]), x)"
    return Job(text, {"x": x, "p": p, "r": r, "seen": seen}, {"torch": peers.penalties})


@job("science/warp")
def _(rng: Rng, fit: Fit) -> Job:
    """A rotation. The tolerance is for `grid_sample`, whose coordinates from -1 to 1 round."""
    side = fit(2048)
    reach = side * 700 // 2048
    image, offsets = floats(rng, side, side), np.indices((2 * reach, 2 * reach)) - reach
    turned = side // 2 + np.tensordot([[0.8, 0.6], [-0.6, 0.8]], offsets, 1)
    y, x = np.float32(np.round(32 * turned) / 32)
    given = {"image": image, "y": y, "x": x, "grid": np.stack([x, y], -1) * 2 / (side - 1) - 1}
    text = """
        i := int(y); j := int(x); down := y - floor(y); right := x - floor(x)
        upper := image[i, j] + right * (image[i, j + 1] - image[i, j])
        lower := image[i + 1, j] + right * (image[i + 1, j + 1] - image[i + 1, j])
        upper + down * (lower - upper)
    """
    rivals = {"torch": peers.bilinear, "torch.grid_sample": peers.grid_sample}
    return Job(text, given, rivals, tolerance=1e-3)


@job("science/deposit")
def _(rng: Rng, fit: Fit) -> Job:
    side, count = fit(256), fit(4_000_000)
    q, (y, x) = rng.random(count), (side - 1) * rng.random((2, count))
    text = """
        i := int(y); j := int(x); a := y - i; b := x - j
        out[i, j] += q * (1 - a) * (1 - b)
        out[i, j + 1] += q * (1 - a) * b
        out[i + 1, j] += q * a * (1 - b)
        out[i + 1, j + 1] += q * a * b
    """
    given = {"out": np.zeros((side, side)), "y": y, "x": x, "q": q}
    return Job(text, given, both_ways(peers.deposit), tolerance=1e-9)


@job("science/histogram")
def _(rng: Rng, fit: Fit) -> Job:
    u, v = rng.beta(4, 4, (2, fit(6_000_000)))
    given = {"out": np.zeros((256, 256), np.int64), "u": u, "v": v}
    return Job("out[int(u * 256), int(v * 256)] += 1", given, {"torch.bincount": peers.histogram})


def triangles(side: int) -> np.ndarray:
    """The corners of the two triangles in each square of a grid."""
    first = np.arange((side + 1) ** 2).reshape(side + 1, -1)[:-1, :-1].reshape(-1, 1)
    halves = [first + np.array(half) for half in ([0, 1, side + 1], [1, side + 2, side + 1])]
    return np.concatenate(halves).astype(np.int32)


@job("science/assemble")
def _(rng: Rng, fit: Fit) -> Job:
    dofs = triangles(fit(512)).astype(np.int64)
    pairs = (dofs[:, :, None] << 32) + dofs[:, None, :]
    entries, slot = np.unique(pairs.ravel(), return_inverse=True)
    k, n = floats(rng, len(slot)).astype(float), len(entries)
    order, ptr = np.argsort(slot, kind="stable"), offsets_of(np.bincount(slot))
    given = {"k": k, "x": k, "slot": slot, "n": n}
    given["g"] = lambda upload: ij.groups(upload(slot), n).prepare()
    given["matrix"] = csr(np.ones(len(k)), order.astype(np.int32), ptr.astype(np.int32), len(k))
    return Job("sum(k, by=g)", given, both_ways(peers.assemble) | {"torch.sparse": peers.product})


@job("science/element-operator")
def _(rng: Rng, fit: Fit) -> Job:
    dofs = triangles(fit(512))
    k, x = floats(rng, len(dofs), 3, 3).astype(float), floats(rng, dofs.max() + 1).astype(float)
    given = {"out": np.zeros_like(x), "dofs": dofs, "k": k, "x": x}
    text = "out[dofs] += sum(k * x[dofs][:, None, :], axis=2)"
    return Job(text, given, both_ways(peers.element_operator))
