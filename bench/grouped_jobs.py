"""The specialists' jobs on embedding bags, sparse products, group-by and graphs."""

from __future__ import annotations

from functools import partial
from typing import Any

import awkward
import numbagg
import numpy as np
import numpy_groupies
import scipy.sparse
import specialist_loops as loops
from cases import Case, jax, tensors, torch
from contest import (
    contest,
    csr_tensor,
    enter,
    enter_compilers,
    job,
    offsets_of,
    random_edges,
    sorted_edges,
)
from workloads import Rng, floats, zipf

ATTENTION = """
    g := segments(ptr)
    a := softmax(sum(q[g] * k[src], axis=-1), by=g)
    sum(a[:, None] * v[src], by=g)
"""


def bags(x: Any, col: Any, ptr: Any, w: Any = None) -> Any:
    return torch.nn.functional.embedding_bag(
        col, x, ptr, mode="sum", per_sample_weights=w, include_last_offset=True
    )


def enter_products(case: Case, w: np.ndarray, x: np.ndarray, col: np.ndarray, ptr: np.ndarray):
    """Enters those that multiply a CSR matrix by `x`."""
    matrix = scipy.sparse.csr_array((w, col, ptr), shape=(len(ptr) - 1, len(x)))
    product = torch.mv if x.ndim == 1 else torch.mm
    enter(case, "scipy", matrix.__matmul__, x)
    enter(case, "torch.sparse", product, csr_tensor(w, col, ptr, len(x)), x)
    loop = loops.weighted_scalars if x.ndim == 1 else loops.weighted_rows
    enter(case, "numba", loop, w, x, col, ptr)


def pooling(x: np.ndarray, col: np.ndarray, ptr: np.ndarray, w: np.ndarray | None) -> Case:
    weights = np.ones(len(col), x.dtype) if w is None else w
    expected = scipy.sparse.csr_array((weights, col, ptr), shape=(len(ptr) - 1, len(x))) @ x
    rows = "x[col]" if w is None else "w[:, None] * x[col]"
    case = contest(f"sum({rows}, by=segments(ptr))", expected, w=w, x=x, col=col, ptr=ptr)
    enter(case, "torch.embedding_bag", bags, x, col, ptr, w)
    enter_products(case, weights, x, col, ptr)
    return case


@job("pooled/embedding-bag")
def _(rng: Rng) -> Case:
    ptr = offsets_of(rng.poisson(30, 8192))
    return pooling(floats(rng, 1_000_000, 64), zipf(rng, 1_000_000, (ptr[-1],)), ptr, None)


@job("pooled/graph-product")
def _(rng: Rng, scale: int = 1) -> Case:
    src, _, ptr = sorted_edges(rng, 100_000 * scale, 1_500_000 * scale)
    return pooling(floats(rng, 100_000 * scale, 64), src, ptr, floats(rng, len(src)))


@job("pooled/matrix-vector")
def _(rng: Rng) -> Case:
    size = 500_000
    lengths = rng.integers(5, 16, size)
    row = np.arange(size).repeat(lengths)
    col = ((row + rng.integers(-700, 700, len(row))) % size).astype(np.int32)
    ptr = offsets_of(lengths).astype(np.int32)
    a, x = (floats(rng, count).astype(float) for count in (len(col), size))
    expected = np.bincount(row, a * x[col])
    case = contest("sum(a * x[col], by=segments(ptr))", expected, a=a, x=x, col=col, ptr=ptr)
    enter_products(case, a, x, col, ptr)
    return case


@job("pooled/byte-rows")
def _(rng: Rng) -> Case:
    """A quantised table. Each row holds 64 codes, and then its scale and bias as floats."""
    table = rng.integers(0, 256, (1_000_000, 72), np.uint8)
    table[:, 64:].view(np.float32)[:] = rng.integers(1, 4, (len(table), 2))
    codes, (scale, bias) = table[:, :64], table[:, 64:].view(np.float32).T
    ptr = offsets_of(rng.poisson(30, 8192))
    i = zipf(rng, len(table), (ptr[-1],))
    expected = np.add.reduceat(codes[i] * scale[i, None] + bias[i, None], ptr[:-1])
    text = "sum(codes[i] * scale[i, None] + bias[i, None], by=segments(ptr))"
    case = contest(text, expected, codes=codes, i=i, scale=scale, bias=bias, ptr=ptr)
    quantised = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
    enter(case, "torch.quantized", partial(quantised, include_last_offset=True), table, i, ptr)
    return case


@job("pooled/top-k-combine")
def _(rng: Rng) -> Case:
    def combine(w, y, slot):
        return (w[:, :, None] * y[slot]).sum(1)

    def with_bags(w, y, slot):
        return torch.nn.functional.embedding_bag(slot, y, mode="sum", per_sample_weights=w)

    w, y, slot = floats(rng, 2048, 4), floats(rng, 8192, 1024), rng.permutation(8192).reshape(-1, 4)
    text = "sum(w[:, :, None] * y[slot], axis=1)"
    case = contest(text, combine(w, y, slot), w=w, y=y, slot=slot)
    enter_compilers(case, combine, combine, w, y, slot)
    enter(case, "torch.embedding_bag", with_bags, w, y, slot)
    return case


@job("pooled/list-max")
def _(rng: Rng) -> Case:
    lengths = 1 + rng.poisson(4, 1_000_000)
    ptr = offsets_of(lengths)
    v = floats(rng, ptr[-1])
    case = contest("max(v, by=segments(ptr))", np.maximum.reduceat(v, ptr[:-1]), v=v, ptr=ptr)
    enter(case, "numpy.reduceat", np.maximum.reduceat, v, ptr[:-1])
    lists = awkward.unflatten(v, lengths)
    enter(case, "awkward", partial(awkward.max, axis=1, mask_identity=False), lists)
    enter(case, "numba", loops.segment_max, v, ptr)
    return case


@job("group/mean-rows")
def _(rng: Rng) -> Case:
    def with_torch(h, src, dst):
        degrees = h.new_zeros(n).index_add_(0, dst, h.new_ones(len(dst))).clamp(min=1)
        return torch.zeros_like(h).index_add_(0, dst, h.index_select(0, src)) / degrees[:, None]

    def with_jax(h, src, dst):
        degrees = jax.numpy.bincount(dst, length=n).clip(1).astype(h.dtype)
        return jax.ops.segment_sum(h[src], dst, n) / degrees[:, None]

    n = 50_000
    h, (src, dst) = floats(rng, n, 64), random_edges(rng, n, 600_000)
    text, expected = "mean(h[src], by=groups(dst, n), empty=0)", with_torch(*tensors(h, src, dst))
    case = contest(text, expected, 1e-6, h=h, src=src, dst=dst, n=n)
    enter_compilers(case, with_torch, with_jax, h, src, dst)
    enter(case, "numba", loops.neighbour_means, h, src, dst, n)
    return case


def group_by(name: str, text: str, n: int, gaps: float, rng: Rng, scale: int = 1) -> Case:
    """Both peers are Numba loops themselves."""
    v, g = rng.normal(5, 1, 8_000_000 * scale), rng.integers(0, n, 8_000_000 * scale)
    v[rng.random(len(v)) < gaps] = np.nan
    case = contest(text, numpy_groupies.aggregate_nb(g, v, name, n), 1e-9, v=v, g=g, n=n)
    enter(case, "numpy_groupies", numpy_groupies.aggregate_nb, g, v, name, n)
    function = getattr(numbagg, f"group_nan{name.removeprefix('nan')}")
    options = {"ddof": 0} if name == "var" else {}
    enter(case, "numbagg", partial(function, num_labels=n, **options), v, g)
    return case


job("group/nan-mean")(
    partial(group_by, "nanmean", "mean(v, by=groups(g, n), where=v == v)", 1000, 0.1)
)
job("group/variance")(partial(group_by, "var", "var(v, by=groups(g, n))", 1000, 0))
job("group/argmax")(partial(group_by, "argmax", "argmax(v, by=groups(g, n))", 100_000, 0))


@job("group/climatology")
def _(rng: Rng) -> Case:
    """Monthly means of four years of daily maps, with gaps."""

    def with_numpy(v, month):
        return np.stack([np.nanmean(v[month == m], axis=0) for m in range(12)])

    def with_jax(v, month):
        known = v == v
        counts = jax.ops.segment_sum(known.astype(v.dtype), month, 12)
        return jax.ops.segment_sum(jax.numpy.where(known, v, 0), month, 12) / counts

    def with_numbagg(v, month):
        return np.moveaxis(numbagg.group_nanmean(v, month, axis=0, num_labels=12), -1, 0)

    v, month = floats(rng, 1460, 90, 180), np.arange(1460) % 365 * 12 // 365
    v[rng.random(v.shape) < 0.05] = np.nan
    text = "mean(v, by=groups(month, 12), where=~isnan(v))"
    case = contest(text, with_numpy(v, month), 1e-6, v=v, month=month)
    for name, function in ("numpy", with_numpy), ("jax", with_jax), ("numbagg", with_numbagg):
        enter(case, name, function, v, month)
    return case


def dots(q: Any, dst: Any, k: Any, src: Any) -> Any:
    return (q[dst] * k[src]).sum(-1)


def torch_softmax(s: Any, dst: Any, n: int) -> Any:
    index = dst.view(-1, *(1,) * (s.ndim - 1)).expand_as(s)
    tops = s.new_zeros(n, *s.shape[1:]).scatter_reduce_(
        0, index, s.detach(), "amax", include_self=False
    )
    powers = torch.exp(s - tops[dst])
    return powers / torch.zeros_like(tops).index_add_(0, dst, powers)[dst]


def jax_softmax(s: Any, dst: Any, n: int) -> Any:
    powers = jax.numpy.exp(s - jax.ops.segment_max(s, dst, n, indices_are_sorted=True)[dst])
    return powers / jax.ops.segment_sum(powers, dst, n, indices_are_sorted=True)[dst]


def torch_attention(q: Any, k: Any, v: Any, src: Any, dst: Any) -> Any:
    shares = torch_softmax(dots(q, dst, k, src), dst, len(v))
    return torch.zeros_like(v).index_add_(0, dst, shares[:, None] * v[src])


@job("graph/edge-dot")
def _(rng: Rng) -> Case:
    def sampled(pattern, q, k):
        return torch.sparse.sampled_addmm(pattern, q, k.T, beta=0).values()

    n = 50_000
    (src, dst, ptr), (q, k) = sorted_edges(rng, n, 600_000), floats(rng, 2, n, 64)
    text = "sum(q[dst] * k[src], axis=-1)"
    case = contest(text, dots(q, dst, k, src), q=q, dst=dst, k=k, src=src)
    enter_compilers(case, dots, dots, q, dst, k, src)
    enter(case, "torch.sparse", sampled, csr_tensor(np.zeros(len(src), "f4"), src, ptr, n), q, k)
    enter(case, "numba", loops.edge_dots, q, dst, k, src)
    return case


@job("graph/edge-softmax")
def _(rng: Rng) -> Case:
    n = 50_000
    _, dst, ptr = sorted_edges(rng, n, 600_000)
    s = rng.standard_normal((len(dst), 8), np.float32)
    expected = torch_softmax(*tensors(s, dst), n)
    case = contest("softmax(s, by=segments(ptr))", expected, 1e-5, s=s, ptr=ptr)
    enter_compilers(
        case, lambda s, d: torch_softmax(s, d, n), lambda s, d: jax_softmax(s, d, n), s, dst
    )
    return case


@job("graph/attention")
def _(rng: Rng, scale: int = 1) -> Case:
    def with_jax(q, k, v, src, dst):
        shares = jax_softmax(dots(q, dst, k, src), dst, n)
        return jax.ops.segment_sum(shares[:, None] * v[src], dst, n, indices_are_sorted=True)

    n = 50_000 * scale
    src, dst, ptr = sorted_edges(rng, n, 12 * n)
    q, k, v = rng.standard_normal((3, n, 64), np.float32) / 3
    expected = loops.attention(q, k, v, src, ptr)
    case = contest(ATTENTION, expected, 1e-5, ptr=ptr, q=q, k=k, src=src, v=v)
    enter_compilers(case, torch_attention, with_jax, q, k, v, src, dst)
    enter(case, "numba", loops.attention, q, k, v, src, ptr)
    return case
