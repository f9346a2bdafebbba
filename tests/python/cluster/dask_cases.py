"""Random operands for indexjit.dask, and comparisons with one machine."""

import dask
import dask.array as da
import ml_dtypes
import numpy as np

import indexjit as ij

REDUCTIONS = ["sum", "mean", "var", "min", "max", "argmin", "argmax"]
WRITES = ["set", "add", "min", "max"]
DTYPES = ["f4", "f8", "i2", "u1", "?", "f2", ">i4", ml_dtypes.bfloat16]


def frozen(array):
    """A task that wrote to one of its inputs would fail."""
    array = np.array(array)
    array.flags.writeable = False
    return array


def scatter(rng, array):
    """The array as it is, or in random chunks, some of them empty."""
    if not isinstance(array, np.ndarray) or rng.random() < 0.25:
        return array
    cuts = [np.sort(rng.integers(0, n + 1, rng.integers(3))) for n in array.shape]
    sizes = [np.diff([0, *c, n]).tolist() for c, n in zip(cuts, array.shape, strict=True)]
    if rng.random() < 0.7:
        sizes = [[n for n in own if n] or [0] for own in sizes]
    spread = da.from_array(array, chunks=tuple(map(tuple, sizes)), name=False)
    return spread.map_blocks(frozen, meta=spread._meta)


def random_key(rng, shape, reach=1):
    """Integers go up to `reach` times the size of their axis."""
    common = rng.choice([0, 1, 2, 5, 40], rng.integers(3), p=[0.04, 0.16, 0.3, 0.3, 0.2])
    key = []
    for size in shape:
        limit = size * reach
        kind = rng.choice(["array", "slice", "integer", "mask"], p=[0.55, 0.3, 0.12, 0.03])
        if kind == "array":
            own = [n if rng.random() < 0.8 else 1 for n in common[int(rng.random() < 0.2) :]]
            dtype = np.dtype(rng.choice(["i8", "i4", "i1", "u1", "u8", ">i2"]))
            key.append(rng.integers(-limit * (dtype.kind == "i"), limit, own).astype(dtype))
        elif kind == "slice":
            ends = (None if rng.random() < 0.7 else int(rng.integers(-9, 9)) for _ in range(2))
            key.append(slice(*ends, int(rng.choice([1, 1, 2, 3, -1, -2]))))
        elif kind == "integer":
            key.append(int(rng.integers(-limit, limit)))
        else:
            key.append((np.arange(size) == rng.integers(size)).tolist())
    if rng.random() < 0.3:
        start = rng.integers(len(key) + 1)
        key[start : start + rng.integers(2)] = [...]
    for extra in (None, True):
        if rng.random() < 0.1:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)


def assert_same_bits(block, expected):
    assert np.asarray(block).tobytes() == expected.tobytes(), (block, expected)


def assert_same(lazy, expected, compare=assert_same_bits):
    """Compares block by block, as joining the blocks would hide a wrong shape or dtype."""
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    computed = dask.get(lazy.dask, [(lazy.name, *n) for n in np.ndindex(lazy.numblocks)])
    for number, block in zip(np.ndindex(lazy.numblocks), computed, strict=True):
        where = tuple(
            slice(sum(sizes[:n]), sum(sizes[: n + 1]))
            for sizes, n in zip(lazy.chunks, number, strict=True)
        )
        own = expected[(*where, ...)]
        assert (block.shape, block.dtype) == (own.shape, own.dtype)
        compare(block, own)


def on_one_machine(verb, x, key, values=None, **options):
    view = ij.at(x, **options)[key]
    return view.get() if verb == "get" else getattr(view, verb)(values, copy=True)
