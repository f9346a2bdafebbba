"""A pickled plan opens in every later version, with all of its options."""

import pickle
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=[0, 5], ids="protocol{}".format)
def plans(request):
    return pickle.loads((HERE / f"0.1.0/pickles/protocol{request.param}.pickle").read_bytes())


def test_reads_keep_their_modes(plans):
    x = np.arange(10.0, 13.0)
    assert plans["plain"](x, [2, -3]).tolist() == [12, 10]
    with pytest.raises(IndexError):
        plans["plain"](x, [3])
    assert plans["wrap"](x, [4]).tolist() == [11]
    assert plans["clip"](x, [-1, 7]).tolist() == [10, 12]
    assert plans["fill"](x, [1, 3]).tolist() == [11, -2.5]
    assert plans["fill_complex"](x.astype(complex), [3]).tolist() == [1 + 2j]


def test_a_read_keeps_its_dialect(plans):
    x = np.zeros((2, 3, 4))
    assert plans["numpy"](x, [0] * 5).shape == (5, 3)
    assert plans["torch"](x, [0] * 5).shape == (3, 5)


def test_writes_keep_their_order_and_their_parameters(plans):
    plan = plans["ordered"]
    assert plan.parameters == ("out", "dst", "w", "h", "src")
    # In order, each 1 is lost beside the first value.
    h = np.float32([2**24, 1])
    src = np.minimum(np.arange(500_000), 1)
    assert plan(np.zeros(1, "f4"), np.zeros_like(src), 1, h, src).tolist() == [2**24]
    assert plans["max"](np.zeros(2), [1, 0, 1], np.array([3.0, 1, 2])).tolist() == [1, 3]
