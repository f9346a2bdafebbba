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


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("step", [1, 2])
def test_the_ends_of_rows_are_written_once_and_their_neighbours_not_at_all(dtype, step):
    rng = np.random.default_rng(0)
    j = np.array([2, 0, 2])
    for width in LENGTHS[:-2]:
        x = fenced(rng.integers(9, size=(3, width * step + 1)).astype(dtype), width % 2 == 0)
        v = fenced(rng.integers(9, size=(3, width)).astype(dtype), width % 2 == 0)
        view, expected = ij.at(x)[j, : width * step : step], x.copy()
        assert_same((view + v).get(), x[j, : width * step : step] + v, width)
        view.set(ij.at(v) + v)
        expected[j, : width * step : step] = v + v
        view.add(v)
        np.add.at(expected[:, : width * step : step], j, v)
        assert_same(x, expected, width)


@pytest.mark.parametrize("width", [17, 70, 100])
def test_totals_that_are_finished_in_place_are_divided_once(width):
    labels = np.arange(30_000) % 10_000
    v = np.full((len(labels), width), 6, "f4")
    assert_same(ij.mean(v, by=ij.groups(labels, 10_000)).get(), v[:10_000])
