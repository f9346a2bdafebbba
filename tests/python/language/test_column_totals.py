"""A reduction of whole rows that are looked up keeps a total for each column first."""

import numpy as np
import pytest
import torch
from arrays import assert_same, fenced
from paths import on_each_path

import indexjit as ij


def operands(width, dtype="f4", count=(20_000,)):
    rng = np.random.default_rng(0)
    x = fenced(rng.integers(-5, 6, (300, width)).astype(dtype))
    return x, *fenced(rng.integers(-300, 300, (2, *count)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("width", [2, 3, 17, 64])
@pytest.mark.parametrize("name", ["sum", "max", "min", "argmax"])
def test_every_element_counts_once(set_threads, name, width, dtype):
    x, i, j = operands(width, dtype)
    view = getattr(ij, name)(ij.at(x)[i] * ij.at(x)[j])
    assert "columns0" in view.explain()
    assert on_each_path(view.get, set_threads) == getattr(np, name)(x[i] * x[j])


def test_leading_axes_and_conditions(set_threads):
    x, i, j = operands(5, count=(3, 4, 700))
    for chosen in (j > 0)[..., None], x[j] > 0, np.zeros(5, bool):
        view = ij.max(ij.at(x)[i], axis=(0, 2, 3), where=chosen, empty=-9)
        assert "columns0" in view.explain()
        assert_same(
            on_each_path(view.get, set_threads), x[i].max((0, 2, 3), where=chosen, initial=-9)
        )


def test_zeros_keep_their_signs_and_a_nan_wins():
    x, i, _ = operands(3)
    x[:] = -0.0
    assert np.signbit(ij.max(ij.at(x)[i]).get())
    assert not np.signbit(ij.sum(ij.at(x)[i]).get())
    x[i[7], 1] = np.nan
    assert np.isnan(ij.min(ij.at(x)[i]).get())


def test_an_ordered_sum_keeps_the_order_of_the_view():
    x, i, _ = operands(3)
    x[:] = np.random.default_rng(1).random(x.shape)
    assert ij.compile("sum(x[i])", ordered=True)(x, i) == np.cumsum(x[i].ravel())[-1]


def test_ties_share_the_gradient_evenly_across_columns():
    x, i, _ = map(torch.tensor, operands(3))
    ours, theirs = x.clone().requires_grad_(), x.clone().requires_grad_()
    ij.compile("max(x[i])")(ours, i).backward()
    theirs[i].amax().backward()
    torch.testing.assert_close(ours.grad, theirs.grad)
