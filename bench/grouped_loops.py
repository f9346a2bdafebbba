"""Numba loops for the sweep of grouped jobs, made for one reduction at a time.

`i` is None where the rows are not gathered. A maximum by offsets starts from 0, so no value may be
negative. Numba drops the branches on the reduction and on `i` as it compiles.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numba import prange
from specialist_loops import parallel, serial


@cache
def by_offsets(reduction: str) -> Callable:
    is_max, is_mean = reduction == "max", reduction == "mean"

    @parallel
    def of_scalars(x, i, ptr):
        out = np.empty(len(ptr) - 1, x.dtype)
        for k in prange(len(out)):
            total = x.dtype.type(0)
            for n in range(ptr[k], ptr[k + 1]):
                term = x[n] if i is None else x[i[n]]
                total = max(total, term) if is_max else total + term
            out[k] = total / max(ptr[k + 1] - ptr[k], 1) if is_mean else total
        return out

    @parallel
    def of_rows(x, i, ptr):
        out = np.empty((len(ptr) - 1, x.shape[1]), x.dtype)
        for k in prange(len(out)):
            totals = out[k]
            for c in range(len(totals)):
                totals[c] = 0
            for n in range(ptr[k], ptr[k + 1]):
                row = x[n] if i is None else x[i[n]]
                for c in range(len(totals)):
                    totals[c] = max(totals[c], row[c]) if is_max else totals[c] + row[c]
            if is_mean:
                count = x.dtype.type(max(ptr[k + 1] - ptr[k], 1))
                for c in range(len(totals)):
                    totals[c] /= count
        return out

    return lambda x, *rest: (of_scalars if x.ndim == 1 else of_rows)(x, *rest)


@cache
def by_labels(reduction: str) -> Callable:
    is_max, is_mean = reduction == "max", reduction == "mean"
    start = -np.inf if is_max else 0.0

    @serial
    def of_scalars(x, i, labels, size):
        out = np.full(size, start, x.dtype) if is_max else np.zeros(size, x.dtype)
        counts = np.zeros(size if is_mean else 0, np.int32)
        for n in range(len(labels)):
            k, term = labels[n], x[n] if i is None else x[i[n]]
            out[k] = max(out[k], term) if is_max else out[k] + term
            if is_mean:
                counts[k] += 1
        for k in range(len(counts)):
            out[k] /= x.dtype.type(max(counts[k], 1))
        return out

    @serial
    def of_rows(x, i, labels, size):
        shape = size, x.shape[1]
        out = np.full(shape, start, x.dtype) if is_max else np.zeros(shape, x.dtype)
        counts = np.zeros(size if is_mean else 0, np.int32)
        for n in range(len(labels)):
            totals, row = out[labels[n]], x[n] if i is None else x[i[n]]
            for c in range(len(totals)):
                totals[c] = max(totals[c], row[c]) if is_max else totals[c] + row[c]
            if is_mean:
                counts[labels[n]] += 1
        for k in range(len(counts)):
            totals, count = out[k], x.dtype.type(max(counts[k], 1))
            for c in range(len(totals)):
                totals[c] /= count
        return out

    return lambda x, *rest: (of_scalars if x.ndim == 1 else of_rows)(x, *rest)
