"""A mask's length is known only at run time, and still follows every rule of an extent."""

import itertools
import operator

import numpy as np
import pytest
from arrays import assert_same, numbered

import indexjit as ij

MASKS = [np.arange(4) < count for count in (0, 1, 2, 4)]
X = numbered(4, 4)


def outcome(call):
    try:
        return np.array(call())
    except (IndexError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    "text",
    [
        "x[a, b]",
        "x[a, 0] + x[b, 1]",
        "x[a] * x[b, 0]",
        "x[a, 0][:, None] - x[b, 1]",
        "x[a, 0][::-2] + x[b, 1][1:]",
        "x[a, [3, 0]] + x[b][-1, 0]",
        "x[a][b]",
        "x[a, 0][x[b, 0] // 8]",
    ],
)
def test_counts_broadcast_and_bound_as_in_numpy(tier, text):
    plan = ij.compile(text)
    for a, b in itertools.product(MASKS, MASKS):
        named = {"x": X, "a": a, "b": b}
        got = outcome(lambda named=named: plan(**named))
        expected = outcome(lambda named=named: eval(text, dict(named)))
        if isinstance(expected, type):
            assert got is expected
        else:
            assert_same(got, expected)


def test_values_broadcast_from_and_to_a_count(tier):
    for a, b in itertools.product(MASKS, MASKS):
        got, expected = X.copy(), X.copy()
        failed = outcome(lambda e=expected, a=a, b=b: operator.setitem(e, a, -X[b]) or 0)
        wrote = outcome(lambda g=got, a=a, b=b: ij.at(g)[a].set(-ij.at(X)[b]))
        assert (wrote is ValueError) == (failed is ValueError)
        assert_same(got, expected)


def test_messages_give_the_counts():
    with pytest.raises(IndexError, match=r"shapes \(2,\) and \(4,\) could not"):
        ij.at(X)[MASKS[2], MASKS[3]].get()
    with pytest.raises(IndexError, match=r"index 2 \(at position 1\) .* size 2"):
        ij.at(X)[MASKS[2]][[0, 2]].get()


@pytest.mark.parametrize("index", [2**100 + 1, -(2**100), 2**63])
def test_a_huge_index_wraps_around_a_count(index):
    view = ij.at(numbered(9), mode="wrap")[np.arange(9) < 7]
    assert view[index].get() == index % 7
