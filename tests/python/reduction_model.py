"""Reductions as plain NumPy loops over each group, to check against."""

import warnings

import numpy as np

REDUCTIONS = ["sum", "mean", "var", "min", "max", "argmin", "argmax", "logsumexp", "softmax"]


def result_dtype(name, dtype):
    dtype = np.dtype(dtype)
    if name.startswith("arg"):
        return np.dtype(np.int64)
    if name in ("logsumexp", "softmax"):
        return np.exp(np.zeros(1, dtype)).dtype
    return getattr(np, name)(np.zeros(1, dtype)).dtype


def no_elements(name, dtype):
    if name in ("min", "max"):
        if dtype.kind in "iu":
            return np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min
        return name == "min" if dtype.kind == "b" else np.inf if name == "min" else -np.inf
    return {"sum": 0, "mean": np.nan, "var": np.nan, "logsumexp": -np.inf}.get(name, -1)


def reduce_list(name, values, positions, correction):
    """Floats are worked out in double precision."""
    if name.startswith("arg"):
        return positions[getattr(np, name)(values)]
    if name in ("min", "max") or (name == "sum" and values.dtype.kind in "biu"):
        return getattr(np, name)(values)
    wide = values.astype(complex if values.dtype.kind == "c" else float)
    if name == "var":
        return np.sum(abs(wide - wide.mean()) ** 2) / np.float64(max(wide.size - correction, 0))
    if name == "softmax":
        return np.exp(wide - wide.max()) / np.exp(wide - wide.max()).sum()
    return np.logaddexp.reduce(wide) if name == "logsumexp" else getattr(np, name)(wide)


def by_labels(name, v, labels, size, axis=0, where=True, empty=None, correction=0):
    """A label outside the groups is in none."""
    before, after = v.shape[:axis], v.shape[axis + labels.ndim :]
    shape = (int(np.prod(before)), labels.size, int(np.prod(after)))
    flat, kept = v.reshape(shape), np.broadcast_to(where, v.shape).reshape(shape)
    dtype = result_dtype(name, v.dtype)
    if name == "softmax":
        result = np.zeros(shape, dtype)
    else:
        nothing = no_elements(name, dtype) if empty is None else empty
        result = np.full((shape[0], size, shape[2]), nothing, dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for group in range(size):
            members = np.flatnonzero(labels.ravel() == group)
            for i, k in np.ndindex(shape[0], shape[2]):
                own = members[kept[i, members, k]]
                if own.size:
                    place = own if name == "softmax" else group
                    result[i, place, k] = reduce_list(name, flat[i, own, k], own, correction)
    return result.reshape(v.shape if name == "softmax" else (*before, size, *after))


def along(name, v, axis=None, where=True, keepdims=False, **options):
    axes = sorted(
        np.lib.array_utils.normalize_axis_tuple(range(v.ndim) if axis is None else axis, v.ndim)
    )
    order = axes + [each for each in range(v.ndim) if each not in axes]
    labels = np.zeros([v.shape[each] for each in axes], int)
    kept = np.broadcast_to(where, v.shape).transpose(order)
    result = by_labels(name, v.transpose(order), labels, 1, where=kept, **options)
    if name == "softmax":
        return result.transpose(np.argsort(order))
    return np.expand_dims(result[0], tuple(axes)) if keepdims else result[0, ...]


def labels_of(offsets, total):
    labels = np.searchsorted(offsets, np.arange(total), "right") - 1
    return np.where(labels < len(offsets) - 1, labels, -1)


def assert_close(actual, expected):
    """Exact but for floats, which may differ by a few roundings of the largest."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = float(np.finfo(actual.dtype).eps) * (2 if actual.itemsize == 2 else 64)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * float(scale))
