"""Numba loops for the specialists' jobs: unchecked, free to reorder sums, and parallel by rows."""

import numba
import numpy as np
from numba import prange

serial = numba.njit(error_model="numpy")
parallel = numba.njit(error_model="numpy", parallel=True, fastmath={"reassoc"})


@parallel
def weighted_rows(w, x, col, ptr):
    out = np.empty((len(ptr) - 1, x.shape[1]), x.dtype)
    for k in prange(len(out)):
        sums = out[k]
        sums[:] = 0
        for n in range(ptr[k], ptr[k + 1]):
            scale, source = w[n], x[col[n]]
            for c in range(len(sums)):
                sums[c] += scale * source[c]
    return out


@parallel
def weighted_scalars(w, x, col, ptr):
    out = np.empty(len(ptr) - 1, x.dtype)
    for k in prange(len(out)):
        dot = 0.0
        for n in range(ptr[k], ptr[k + 1]):
            dot += w[n] * x[col[n]]
        out[k] = dot
    return out


@parallel
def segment_max(v, ptr):
    """No segment may be empty."""
    out = np.empty(len(ptr) - 1, v.dtype)
    for k in prange(len(out)):
        top = v[ptr[k]]
        for n in range(ptr[k] + 1, ptr[k + 1]):
            top = max(top, v[n])
        out[k] = top
    return out


@serial
def neighbour_means(h, src, dst, nodes):
    sums, degrees = np.zeros((nodes, h.shape[1]), h.dtype), np.zeros((nodes, 1), h.dtype)
    for n in range(len(src)):
        into, source = sums[dst[n]], h[src[n]]
        degrees[dst[n], 0] += 1
        for c in range(len(into)):
            into[c] += source[c]
    return sums / np.maximum(degrees, 1)


@parallel
def edge_dots(q, dst, k, src):
    out = np.empty(len(src), q.dtype)
    for n in prange(len(out)):
        query, key, dot = q[dst[n]], k[src[n]], np.float32(0)
        for c in range(len(key)):
            dot += query[c] * key[c]
        out[n] = dot
    return out


@parallel
def attention(q, k, v, src, ptr):
    out = np.zeros_like(v)
    for node in prange(len(ptr) - 1):
        sources, query, sums = src[ptr[node] : ptr[node + 1]], q[node], out[node]
        if len(sources) == 0:
            continue
        weights = np.empty(len(sources), q.dtype)
        for n in range(len(sources)):
            key, dot = k[sources[n]], np.float32(0)
            for c in range(len(key)):
                dot += query[c] * key[c]
            weights[n] = dot
        top, total = weights.max(), np.float32(0)
        for n in range(len(sources)):
            weights[n] = np.exp(weights[n] - top)
            total += weights[n]
        for n in range(len(sources)):
            share, value = weights[n] / total, v[sources[n]]
            for c in range(len(sums)):
                sums[c] += share * value[c]
    return out


@serial
def row_prefixes(table, req, ptr):
    out = np.empty(ptr[-1], table.dtype)
    for k in range(len(req)):
        source, into = table[req[k]], out[ptr[k] : ptr[k + 1]]
        for n in range(len(into)):
            into[n] = source[n]
    return out


@parallel
def bilinear(image, y, x):
    out = np.empty(y.shape, image.dtype)
    for r in prange(out.shape[0]):
        for c in range(out.shape[1]):
            i, j = int(y[r, c]), int(x[r, c])
            down, right = y[r, c] - np.float32(i), x[r, c] - np.float32(j)
            upper = image[i, j] + right * (image[i, j + 1] - image[i, j])
            lower = image[i + 1, j] + right * (image[i + 1, j + 1] - image[i + 1, j])
            out[r, c] = upper + down * (lower - upper)
    return out


@serial
def deposit(grid, y, x, charge):
    for n in range(len(charge)):
        i, j = int(y[n]), int(x[n])
        down, right = y[n] - i, x[n] - j
        upper, lower = charge[n] * (1 - down), charge[n] * down
        grid[i, j] += upper * (1 - right)
        grid[i, j + 1] += upper * right
        grid[i + 1, j] += lower * (1 - right)
        grid[i + 1, j + 1] += lower * right
    return grid


@serial
def histogram(bins, u, v):
    for n in range(len(u)):
        bins[int(u[n] * 256), int(v[n] * 256)] += 1
    return bins


@serial
def element_operator(out, dofs, k, x):
    elements, corners = dofs.shape
    for e in range(elements):
        for row in range(corners):
            dot = 0.0
            for column in range(corners):
                dot += k[e, row, column] * x[dofs[e, column]]
            out[dofs[e, row]] += dot
    return out
