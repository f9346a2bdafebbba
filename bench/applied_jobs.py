"""The specialists' jobs of model servers, and of grids, particles and meshes."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
import specialist_loops as loops
from cases import Case, bind, ij, jax, jitted, tensors, torch
from contest import contest, enter, enter_compilers, job, offsets_of
from grouped_jobs import enter_products
from workloads import Rng, floats


@job("serving/kv-indices")
def _(rng: Rng) -> Case:
    def with_numpy(table, req, lengths):
        pairs = zip(req.tolist(), lengths.tolist(), strict=True)
        return np.concatenate([table[row, :length] for row, length in pairs])

    table = rng.integers(0, 1 << 20, (1024, 4096), np.int32)
    req, lengths = rng.permutation(1024)[:256], rng.integers(1, 2048, 256)
    text, ptr = "s := segments(ptr); table[req[s], s.positions]", offsets_of(lengths)
    case = contest(text, with_numpy(table, req, lengths), ptr=ptr, table=table, req=req)
    enter(case, "numpy", with_numpy, table, req, lengths)
    enter(case, "numba", loops.row_prefixes, table, req, ptr)
    return case


@job("serving/write-k-and-v")
def _(rng: Rng) -> Case:
    """A decoding step for 32 requests, of which 8 are padding."""

    def write(slot, keys, k, values, v):
        real = slot >= 0
        used = slot[real]
        keys[used // 16, used % 16] = k[real]
        values[used // 16, used % 16] = v[real]
        return values

    def args() -> tuple:
        keys, values = np.zeros((2, 512, 16, 2, 64), np.float32)
        return slot, keys, k, values, v

    def with_indexjit() -> Callable:
        text = "b := slot // 16; p := slot % 16; keys[b, p] = k; values[b, p] = v"
        plan, own = ij.compile(text, padding=-1), args()
        return lambda: plan(*own)[1]

    slot, (k, v) = rng.permutation(8192)[:32], floats(rng, 2, 32, 2, 64)
    slot[24:] = -1
    case = Case(write(*args()))
    case.enter("indexjit", with_indexjit)
    case.enter("numpy", lambda: bind(write, *args()))
    case.enter("torch", lambda: bind(write, *tensors(*args())))
    return case


@job("serving/penalties")
def _(rng: Rng) -> Case:
    """Lowers the logits of the tokens that each request has already produced."""

    def using(where: Callable) -> Callable:
        return lambda x, p, r, seen: where(
            seen[r] > 0, where(x > 0, x / p[r, None], x * p[r, None]), x
        )

    x, r = floats(rng, 64, 50_000), rng.permutation(128)[:64]
    p = np.float32(1 << rng.integers(0, 3, 128))
    seen = (rng.random((128, 50_000)) < 0.01).astype(np.int32)
    text = "where(seen[r] > 0, where(x > 0, x / p[r, None], x * p[r, None]), x)"
    case = contest(text, using(np.where)(x, p, r, seen), x=x, p=p, r=r, seen=seen)
    enter_compilers(case, using(torch.where), using(jax.numpy.where), x, p, r, seen)
    return case


@job("science/warp")
def _(rng: Rng) -> Case:
    """A rotation. Coordinates are multiples of 1/32, which is all that OpenCV resolves."""

    def using(truncate: Callable) -> Callable:
        def sample(image, y, x):
            i, j, down, right = truncate(y), truncate(x), y % 1, x % 1
            upper = image[i, j] + right * (image[i, j + 1] - image[i, j])
            lower = image[i + 1, j] + right * (image[i + 1, j + 1] - image[i + 1, j])
            return upper + down * (lower - upper)

        return sample

    image, grid = floats(rng, 2048, 2048), np.indices((1400, 1400)) - 700
    turned = 1024 + np.tensordot([[0.8, 0.6], [-0.6, 0.8]], grid, 1)
    y, x = np.float32(np.round(32 * turned) / 32)
    text = """
        i := int(y); j := int(x); down := y - floor(y); right := x - floor(x)
        upper := image[i, j] + right * (image[i, j + 1] - image[i, j])
        lower := image[i + 1, j] + right * (image[i + 1, j + 1] - image[i + 1, j])
        upper + down * (lower - upper)
    """
    case = contest(text, using(np.int32)(image, y, x), 1e-5, image=image, y=y, x=x)
    enter_compilers(case, using(lambda a: a.long()), using(lambda a: a.astype("i4")), image, y, x)
    enter(case, "cv2", cv2.remap, image, x, y, cv2.INTER_LINEAR)
    enter(case, "numba", loops.bilinear, image, y, x)
    return case


@job("science/deposit")
def _(rng: Rng) -> Case:
    """Each particle shares its charge among the four corners of its cell."""

    def with_jax(y, x, q):
        i, j, grid = y.astype("i4"), x.astype("i4"), jax.numpy.zeros((256, 256))
        for row, across in (i, 1 - y % 1), (i + 1, y % 1):
            for column, along in (j, 1 - x % 1), (j + 1, x % 1):
                grid = grid.at[row, column].add(q * across * along)
        return grid

    q, (y, x) = rng.random(4_000_000), 255 * rng.random((2, 4_000_000))
    text = """
        i := int(y); j := int(x); a := y - i; b := x - j
        out[i, j] += q * (1 - a) * (1 - b)
        out[i, j + 1] += q * (1 - a) * b
        out[i + 1, j] += q * a * (1 - b)
        out[i + 1, j + 1] += q * a * b
    """
    case = contest(text, jitted(with_jax, y, x, q)(), 1e-9, y=y, x=x, q=q)
    enter(case, "jax", with_jax, y, x, q)
    case.enter("numba", lambda: bind(loops.deposit, np.zeros((256, 256)), y, x, q))
    return case


@job("science/histogram")
def _(rng: Rng) -> Case:
    def with_numpy(u, v):
        flat = 256 * (u * 256).astype(int) + (v * 256).astype(int)
        return np.bincount(flat, minlength=256 * 256).reshape(256, 256)

    def with_jax(u, v):
        bins = jax.numpy.zeros((256, 256), int)
        return bins.at[(u * 256).astype(int), (v * 256).astype(int)].add(1)

    u, v = rng.beta(4, 4, (2, 6_000_000))
    case = contest("out[int(u * 256), int(v * 256)] += 1", with_numpy(u, v), u=u, v=v)
    enter(case, "numpy.bincount", with_numpy, u, v)
    enter(case, "jax", with_jax, u, v)
    case.enter("numba", lambda: bind(loops.histogram, np.zeros((256, 256), int), u, v))
    return case


def triangles(side: int) -> np.ndarray:
    """The corners of the two triangles in each square of a grid."""
    first = np.arange((side + 1) ** 2).reshape(side + 1, -1)[:-1, :-1].reshape(-1, 1)
    halves = [first + np.array(half) for half in ([0, 1, side + 1], [1, side + 2, side + 1])]
    return np.concatenate(halves).astype(np.int32)


@job("science/assemble")
def _(rng: Rng) -> Case:
    """Sums the elements' matrices into the entries of a sparse one, on a mesh that stays."""
    dofs = triangles(512).astype(np.int64)
    pairs = (dofs[:, :, None] << 32) + dofs[:, None, :]
    entries, slot = np.unique(pairs.ravel(), return_inverse=True)
    k = floats(rng, len(slot)).astype(float)
    g = ij.groups(slot, len(entries)).prepare()
    case = contest("sum(k, by=g)", np.bincount(slot, k), k=k, g=g)
    enter(case, "numpy.bincount", np.bincount, slot, k)
    order, ptr = np.argsort(slot, kind="stable"), offsets_of(np.bincount(slot))
    enter_products(case, np.ones(len(k)), k, order.astype(np.int32), ptr.astype(np.int32))
    return case


@job("science/element-operator")
def _(rng: Rng) -> Case:
    def with_numpy(dofs, k, x):
        return np.bincount(dofs.ravel(), np.einsum("eab,eb->ea", k, x[dofs]).ravel(), len(x))

    def with_jax(dofs, k, x):
        return jax.numpy.zeros_like(x).at[dofs].add((k * x[dofs][:, None, :]).sum(2))

    dofs = triangles(512)
    k, x = floats(rng, len(dofs), 3, 3).astype(float), floats(rng, 513 * 513).astype(float)
    text = "out[dofs] += sum(k * x[dofs][:, None, :], axis=2)"
    case = contest(text, with_numpy(dofs, k, x), dofs=dofs, k=k, x=x)
    enter(case, "numpy", with_numpy, dofs, k, x)
    enter(case, "jax", with_jax, dofs, k, x)
    case.enter("numba", lambda: bind(loops.element_operator, np.zeros_like(x), dofs, k, x))
    return case
