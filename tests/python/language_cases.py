"""Plans that between them use every kind of stage and operation, for each way of running them."""

import numpy as np

TYPES = {
    "h": "f32[rows,8]", "src": "i64[n]", "dst": "i32[n]", "ptr": "i32[ends]", "w": "f32[n]",
    "d": "f64[n]", "half": "f16[n]", "k": "i16[n]", "lengths": "u8[few]", "y": "f32[rows,8]",
    "z": "i32[rows]", "size": "i64", "total": "i64",
}  # fmt: skip


def arguments(rows=40, n=700):
    """Whole numbers, so that most sums are exact in any order. One group has half the data."""
    rng = np.random.default_rng(n)
    cuts = np.sort(rng.integers(3, n // 2, rows))
    return {
        "h": rng.integers(-4, 5, (rows, 8)).astype("f4"),
        "src": rng.integers(0, rows, n),
        "dst": rng.integers(-1, rows - 2, n).astype("i4"),
        "ptr": np.r_[cuts, n - 5].astype("i4"),
        "w": rng.integers(-8, 9, n).astype("f4"),
        "d": rng.normal(0, 40, n),
        "half": rng.normal(0, 4, n).astype("f2"),
        "k": rng.integers(-20, 20, n).astype("i2"),
        "lengths": rng.integers(0, 9, 12).astype("u1"),
        "y": np.ones((rows, 8), "f4"),
        "z": np.zeros(rows, "i4"),
        "size": np.int64(rows),
        "total": np.int64(n),
    }


# Each has the same bits everywhere.
EXACT = [
    ("exp(d) + log(abs(d)) + sqrt(abs(d)) + floor(d) * ceil(d) - round(d) + d // 7 + d % -3", {}),
    (
        "where((w > 0) ^ (half <= 1), exp(w) ** 2, log(half)) + maximum(w, half) + clip(w, -1, 2)",
        {},
    ),
    ("(k << k) ^ (k >> 2 | ~k) & abs(k) + minimum(k, 3) + (k != dst)", {}),
    ("d.astype(float8_e4m3fn).astype(float32) + w.astype(float8_e5m2).astype(float16)", {}),
    ("sum(w[:, None] * h[src], by=segments(ptr))", {}),
    ("g := groups(dst, size); mean(h[src], by=g, empty=0), argmax(w, by=g, where=k > 0)", {}),
    ("max(h[src], axis=0) + sum(h, axis=0), sum(h[src] * w[:, None], axis=-1), min(k)", {}),
    ("g := groups(dst, size); g.positions, g.offsets, sum(w, by=g.prepare())", {"fill_value": -1}),
    ("s := segments(lengths=lengths, total=total); h[s, s.positions], s.counts", {}),
    (
        "y[dst] max= h[src]; z[src] -= k; z[dst] += 1; h[dst][w > 0]",
        {"padding": -1, "fill_value": 7},
    ),
    ("t := y[src]; y[dst] += t; z[dst] = k", {"padding": -1, "copy": True}),
]
# These have floating sums that round.
ROUNDED = [
    (
        "g := segments(ptr, total=total); a := softmax(sum(y[g] * h[src], axis=-1), by=g)\n"
        "sum(a[:, None] * h[src], by=g)",
        {},
    ),
    ("softmax(h[src], by=segments(ptr)), softmax(w[src], by=groups(dst, size), where=k > 0)", {}),
    ("sum(d.astype(complex128) * (1 + 2j), by=segments(ptr))", {}),
    ("var(d, by=groups(dst, size)), logsumexp(h, axis=1)", {}),
]
# The shapes of these depend on the data.
MEASURED = [
    ("g := unique(src * 2**40 - dst); g.keys, g.order, sum(w, by=g), h[:, 0][g.positions]", {}),
    ("g := unique(arange(33000) % 2003 * 2**40 - src[0]); g.keys, g.counts", {}),  # Hashed.
    ("g := groups(dst); g.order, g.counts, h[segments(ptr)]", {}),
]  # fmt: skip


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)
