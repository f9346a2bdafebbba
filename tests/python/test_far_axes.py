"""Arrays that are contiguous along axes with others between them, which blocks still transpose."""

import numpy as np
import pytest
from arrays import assert_same, random_array
from paths import on_each_path

import indexjit as ij

SHAPES = [((37, 9, 70), 1), ((16, 5, 3, 21), 2), ((130, 40, 6, 8), 1)]


def job(shape, axis, dtype):
    rng = np.random.default_rng(shape)
    x = np.asfortranarray(random_array(rng, shape, dtype))
    index = rng.integers(-shape[axis], shape[axis], 11)
    return rng, x, index, (slice(None),) * axis


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_a_read_gives_c_order(set_threads, shape, axis, dtype):
    _, x, index, before = job(shape, axis, dtype)
    view = ij.at(x)[(*before, index)]
    assert "transposing blocks" in view.explain()
    assert_same(on_each_path(view.get, set_threads), np.take(x, index, axis))


@pytest.mark.parametrize(("verb", "dtype"), [("set", "u1"), ("set", "f8"), ("add", "f4")])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_repeated_indices_are_written_in_order(set_threads, retune, shape, axis, verb, dtype):
    retune(piece_cost=1000)
    rng, x, index, before = job(shape, axis, dtype)
    values = (100 * rng.random(np.take(x, index, axis).shape)).astype(dtype)
    expected = x.copy()
    for step, at in enumerate(index):
        own = values[(*before, step)]
        expected[(*before, at)] = own + expected[(*before, at)] if verb == "add" else own

    def write():
        own = x.copy(order="F")
        getattr(ij.at(own)[(*before, index)], verb)(values)
        return own

    assert "transposing blocks" in ij.at(x)[(*before, index)].explain(verb, values)
    assert_same(on_each_path(write, set_threads), expected)
