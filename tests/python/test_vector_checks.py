"""Indices that are checked in vectors of their own width, at the edges of axis and type."""

import numpy as np
import pytest

import indexjit as ij


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
@pytest.mark.parametrize("size", [1, 127, 128, 129, 32768, 70_000])
def test_exactly_the_indices_of_the_axis_pass(compiled, force, dtype, size):
    force("direct")
    limits = np.iinfo(dtype)
    edges = {limits.min, -size - 1, -size, -1, size - 1, size, limits.max}
    for index in sorted(edge for edge in edges if limits.min <= edge <= limits.max):
        x, i = np.zeros(size, "f4"), np.zeros(200, dtype)
        i[77] = index
        expected = x.copy()
        if -size <= index < size:
            np.add.at(expected, i, 1)
            ij.at(x)[i].add(1)
        else:
            with pytest.raises(IndexError, match=f"index {index} .*position 77"):
                ij.at(x)[i].add(1)
        np.testing.assert_array_equal(x, expected)


def test_the_longest_axis_takes_all_of_its_indices(compiled):
    size = 2**63 - 1
    x, i = np.broadcast_to(np.uint8(7), size), np.tile([0, 1, -1, size - 1, -size], 40)
    np.testing.assert_array_equal(ij.at(x)[i].get(), np.full(200, 7))
    i[77] = -size - 1
    with pytest.raises(IndexError, match="position 77"):
        ij.at(x)[i].get()
