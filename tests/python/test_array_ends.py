"""Kernels stay inside arrays that end at an unmapped page, or start after one, at every length."""

import numpy as np
import pytest
from arrays import assert_same, fenced, random_array
from model import Model, scatter
from statements import SYMBOLS

import indexjit as ij

pytestmark = pytest.mark.usefixtures("compiled")

LENGTHS = [*range(1, 35), 47, 48, 49, 63, 64, 65, 127, 128, 129, 255, 256, 257, 2047, 2049]
DTYPES = [("u1", "u1"), ("f2", "i2"), ("f4", "i4"), ("f8", "i8")]


def operands(rng, length, dtype, index_dtype):
    height = min(length, 256)
    names = {
        "x": random_array(rng, (height,), dtype),
        "v": random_array(rng, (length,), dtype),
        "rows": random_array(rng, (3, length), dtype),
        "i": np.append(rng.integers(height, size=length - 1), height - 1).astype(index_dtype),
        "j": np.array([2, 0, 2], index_dtype),
        "mask": rng.random(length) < rng.choice([0.1, 0.9, 1]),
    }
    at_end = rng.random() < 0.7
    return {name: fenced(array, at_end) for name, array in names.items()}


@pytest.mark.parametrize(("dtype", "index_dtype"), DTYPES)
@pytest.mark.parametrize(
    "text", ["x[i]", "x[i + 1]", "v[mask]", "v[::-1]", "rows[j]", "rows[:, i]"]
)
def test_reads(text, dtype, index_dtype):
    rng = np.random.default_rng(0)
    options = {"mode": "fill", "fill_value": 7} if "+" in text else {}
    plan = ij.compile(text, **options)
    for length in LENGTHS:
        names = operands(rng, length, dtype, index_dtype)
        expected = Model(names, **options).read(text)
        out = fenced(np.zeros_like(expected))
        assert_same(plan(*(names[name] for name in plan.parameters), out=out), expected, length)


@pytest.mark.parametrize(("dtype", "index_dtype"), DTYPES)
@pytest.mark.parametrize(
    ("target", "verb", "value"),
    [
        ("x[i]", "add", "v"),
        ("rows[j]", "add", "v"),
        ("v[mask]", "set", "5"),
        ("rows[j]", "max", "x[i]"),
    ],
)
def test_writes(target, verb, value, dtype, index_dtype):
    rng = np.random.default_rng(0)
    plan = ij.compile(f"{target} {SYMBOLS[verb]} {value}")
    written = plan.parameters[0]
    for length in LENGTHS:
        names = operands(rng, length, dtype, index_dtype)
        model = Model(names)
        expected = scatter(
            verb, names[written], model.positions(target, written), model.read(value)
        )
        assert_same(plan(*(names[name] for name in plan.parameters)), expected, length)


@pytest.mark.parametrize("shape", [(2_000_000,), (300_000, 8), (20_000, 100)])
@pytest.mark.parametrize("count", [1, 7, 63, 65, 5000])
def test_prefetching_reads_no_index_past_the_end_and_follows_no_bad_one(shape, count):
    rng = np.random.default_rng(0)
    x = fenced(np.arange(np.prod(shape), dtype="f4").reshape(shape))
    table = fenced(rng.integers(len(x), size=count))
    index = fenced(rng.integers(count, size=count))
    view = ij.at(x)[ij.at(table)[index]]
    assert_same(view.get(), x[table[index]])
    assert_same(
        view.grad(1.0)[table[index[0]]].max()[...],
        np.float32((table[index] == table[index[0]]).sum()),
    )
    index[-1] = count
    with pytest.raises(IndexError, match=f"position {count - 1}"):
        view.get()
