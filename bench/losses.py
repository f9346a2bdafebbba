"""Times the forms of jobs in which a peer is known to win: python losses.py"""

from __future__ import annotations

import warnings
from functools import partial

import cv2
import numpy as np
import run
from cases import Case
from contest import contest, enter, offsets_of
from grouped_jobs import bags, enter_products
from workloads import Rng, floats


def weighted_halves(rng: Rng) -> Case:
    ptr = offsets_of(rng.poisson(30, 16_000))
    x, col = np.float16(floats(rng, 50_000, 64)), rng.integers(50_000, size=ptr[-1])
    w = np.float16(rng.integers(1, 4, len(col)))
    expected = np.add.reduceat(np.float32(w[:, None] * x[col]), ptr[:-1])
    text = "sum(w[:, None] * x[col], by=segments(ptr))"
    case = contest(text, expected, 1e-2, w=w, x=x, col=col, ptr=ptr)
    enter(case, "torch.embedding_bag", bags, x, col, ptr, w)
    return case


def banded_matrix(length: int, rng: Rng) -> Case:
    size = 4_000_000 // length
    lengths = rng.integers(length // 2, length * 3 // 2, size)
    row = np.arange(size).repeat(lengths)
    col = np.int32((row + rng.integers(-300, 300, len(row))) % size)
    ptr, a, x = np.int32(offsets_of(lengths)), floats(rng, len(col)), floats(rng, size)
    expected = np.bincount(row, a * x[col])
    case = contest("sum(a * x[col], by=segments(ptr))", expected, 1e-5, a=a, x=x, col=col, ptr=ptr)
    enter_products(case, a, x, col, ptr)
    return case


def warp_of_bytes(rng: Rng) -> Case:
    image, grid = rng.integers(256, size=(1024, 1024, 4), dtype="u1"), np.indices((700, 700)) - 350
    y, x = np.float32(np.round(32 * (512 + np.tensordot([[0.8, 0.6], [-0.6, 0.8]], grid, 1))) / 32)
    text = """
        p := image.astype(float32); i := int(y); j := int(x)
        down := (y - floor(y))[..., None]; right := (x - floor(x))[..., None]
        upper := p[i, j] + right * (p[i, j + 1] - p[i, j])
        lower := p[i + 1, j] + right * (p[i + 1, j + 1] - p[i + 1, j])
        (upper + down * (lower - upper)).astype(uint8)
    """
    expected = np.float32(cv2.remap(image, x, y, cv2.INTER_LINEAR))
    case = contest(text, expected, 1e-2, image=image, y=y, x=x)
    enter(case, "cv2", cv2.remap, image, x, y, cv2.INTER_LINEAR)
    return case


def few_columns_of_each_row(width: int, count: int, rng: Rng) -> Case:
    size = 2_000_000 // width
    rows, k = np.arange(size)[:, None], rng.random((size, width)).argsort()[:, :count].copy()
    v, expected = floats(rng, size, count), np.zeros((size, width), np.float32)
    expected[rows, k] = v
    case = contest("x[rows, k] = v", expected, 0, x=np.zeros_like(expected), rows=rows, k=k, v=v)
    enter(
        case, "torch.scatter_", lambda x, k, v: x.scatter_(1, k, v), np.zeros_like(expected), k, v
    )
    return case


FORMS = {
    "weighted-halves": weighted_halves,
    "banded-27": partial(banded_matrix, 27),
    "banded-100": partial(banded_matrix, 100),
    "warp-of-bytes": warp_of_bytes,
    "2-of-8-columns": partial(few_columns_of_each_row, 8, 2),
    "20-of-100-columns": partial(few_columns_of_each_row, 100, 20),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    for name, build in FORMS.items():
        print(f"{name:18} {run.against_all(run.measure(build(np.random.default_rng(0)), []))}")
