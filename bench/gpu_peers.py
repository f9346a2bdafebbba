"""The specialists' jobs in eager PyTorch, for any device. A parameter names the job's argument."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def bags(x: Tensor, col: Tensor, ptr: Tensor) -> Tensor:
    return embedding_bag(col, x, ptr, mode="sum", include_last_offset=True)


def weighted_bags(w: Tensor, x: Tensor, col: Tensor, ptr: Tensor) -> Tensor:
    return embedding_bag(col, x, ptr, mode="sum", per_sample_weights=w, include_last_offset=True)


def product(matrix: Tensor, x: Tensor) -> Tensor:
    return torch.mv(matrix, x) if x.ndim == 1 else torch.mm(matrix, x)


def quantised_bags(table: Tensor, i: Tensor, ptr: Tensor) -> Tensor:
    pool = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
    return pool(table, i, ptr, include_last_offset=True)


def combine(w: Tensor, y: Tensor, slot: Tensor) -> Tensor:
    return (w[:, :, None] * y[slot]).sum(1)


def combine_as_bags(w: Tensor, y: Tensor, slot: Tensor) -> Tensor:
    return embedding_bag(slot, y, mode="sum", per_sample_weights=w)


def list_max(v: Tensor, ptr: Tensor) -> Tensor:
    return torch.segment_reduce(v, "max", offsets=ptr, unsafe=True)


def sums(v: Tensor, g: Tensor, n: int) -> Tensor:
    return v.new_zeros(n, *v.shape[1:]).index_add_(0, g, v)


def maxima(v: Tensor, g: Tensor, n: int) -> Tensor:
    index = g.view(-1, *(1,) * (v.ndim - 1)).expand_as(v)
    return v.new_full((n, *v.shape[1:]), -torch.inf).scatter_reduce_(0, index, v, "amax")


def neighbour_means(h: Tensor, src: Tensor, dst: Tensor, n: int) -> Tensor:
    degrees = sums(h.new_ones(len(dst)), dst, n).clamp(min=1)
    return sums(h.index_select(0, src), dst, n) / degrees[:, None]


def nan_mean(v: Tensor, g: Tensor, n: int) -> Tensor:
    known = v == v
    return sums(torch.where(known, v, 0), g, n) / sums(known.to(v.dtype), g, n)


def variance(v: Tensor, g: Tensor, n: int) -> Tensor:
    counts = sums(torch.ones_like(v), g, n)
    return sums((v - (sums(v, g, n) / counts)[g]) ** 2, g, n) / counts


def argmax(v: Tensor, g: Tensor, n: int) -> Tensor:
    positions = torch.where(v == maxima(v, g, n)[g], torch.arange(len(v), device=v.device), len(v))
    return g.new_full((n,), -1).scatter_reduce_(0, g, positions, "amin", include_self=False)


def monthly_means(v: Tensor, month: Tensor) -> Tensor:
    return nan_mean(v, month, 12)


def dots(q: Tensor, dst: Tensor, k: Tensor, src: Tensor) -> Tensor:
    return (q[dst] * k[src]).sum(-1)


def softmax(s: Tensor, dst: Tensor, n: int) -> Tensor:
    powers = torch.exp(s - maxima(s, dst, n)[dst])
    return powers / sums(powers, dst, n)[dst]


def attention(q: Tensor, k: Tensor, v: Tensor, src: Tensor, dst: Tensor) -> Tensor:
    shares = softmax(dots(q, dst, k, src), dst, len(v))
    return sums(shares[:, None] * v[src], dst, len(v))


def row_prefixes(table: Tensor, req: Tensor, ptr: Tensor) -> Tensor:
    row = torch.repeat_interleave(ptr.diff())
    return table[req[row], torch.arange(len(row), device=row.device) - ptr[row]]


def write_k_and_v(slot: Tensor, keys: Tensor, k: Tensor, values: Tensor, v: Tensor) -> Tensor:
    real = (slot >= 0).nonzero()[:, 0]
    used = slot[real]
    key = used // 16, used % 16
    keys[key], values[key] = k[real], v[real]
    return values


def penalties(x: Tensor, p: Tensor, r: Tensor, seen: Tensor) -> Tensor:
    return torch.where(seen[r] > 0, torch.where(x > 0, x / p[r, None], x * p[r, None]), x)


def bilinear(image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    i, j, down, right = y.long(), x.long(), y % 1, x % 1
    upper = torch.lerp(image[i, j], image[i, j + 1], right)
    return torch.lerp(upper, torch.lerp(image[i + 1, j], image[i + 1, j + 1], right), down)


def grid_sample(image: Tensor, grid: Tensor) -> Tensor:
    return torch.nn.functional.grid_sample(image[None, None], grid[None], align_corners=True)


def deposit(out: Tensor, y: Tensor, x: Tensor, q: Tensor) -> Tensor:
    side, a, b = out.shape[1], y % 1, x % 1
    corner = y.long() * side + x.long()
    for row, across in (0, 1 - a), (side, a):
        for column, along in (0, 1 - b), (1, b):
            out.view(-1).index_add_(0, corner + (row + column), q * across * along)
    return out


def histogram(u: Tensor, v: Tensor) -> Tensor:
    return torch.bincount(256 * (u * 256).long() + (v * 256).long(), minlength=256 * 256)


def assemble(k: Tensor, slot: Tensor, n: int) -> Tensor:
    return sums(k, slot, n)


def element_operator(out: Tensor, dofs: Tensor, k: Tensor, x: Tensor) -> Tensor:
    return out.index_add_(0, dofs.view(-1), (k * x[dofs][:, None, :]).sum(2).view(-1))
