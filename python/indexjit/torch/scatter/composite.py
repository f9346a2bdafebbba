"""The functions that take several passes over each group. `scatter` describes their arguments."""

import math

import torch
from torch import Tensor

from indexjit.torch.scatter import _checks, _plans
from indexjit.torch.scatter._layout import Layout, of_scatter

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]


def _widened(src: Tensor) -> Tensor:
    """float16 and bfloat16 as float32, so that only the final result is rounded to them."""
    return src.float() if src.dtype in (torch.float16, torch.bfloat16) else src


def _shifted(layout: Layout, src: Tensor) -> Tensor:
    """Each element less its group's largest, folded."""
    elements = layout.fold_elements(_widened(src))
    shifted: Tensor = layout.run(_plans.SHIFT, elements.detach(), elements)
    return shifted


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    unbiased: bool = True,
) -> Tensor:
    """The standard deviation of each group, or 0 for a group of fewer than two elements.

    The squared deviations are divided by the count, less one if `unbiased`, plus 1e-6. With `out`
    they are first added to it. `out` keeps that sum, and the result is a new tensor.
    """
    layout = of_scatter(src, index, dim, out, dim_size)
    if out is not None:
        _checks.require_floats(src, "scatter_std with `out`")
    squares = layout.reduce(_plans.SQUARED_DEVIATIONS, _widened(src))
    if out is not None:
        squares = squares + out
        out.copy_(squares)
    divisor = (layout.counts() - int(unbiased)).clamp_min_(1).to(squares.dtype)
    deviations: Tensor = _plans.DEVIATION(squares, divisor)
    return deviations.to(src.dtype) if src.is_floating_point() else deviations


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    eps: float = 1e-12,
) -> Tensor:
    """The logarithm of each group's sum of exponentials, without overflow.

    An empty group gives 0. The old value in `out` counts as one more element. `eps` is added to
    the sum once that has been scaled to make its largest term 1.
    """
    _checks.require_floats(src, "scatter_logsumexp")
    layout = of_scatter(src, index, dim, out, dim_size)
    elements = layout.fold_elements(_widened(src))
    shifted, top = layout.run(_plans.SHIFT_WITHOUT_NAN, elements.detach(), elements)
    empty = 0.0 if out is None else -math.inf
    totals = layout.run(_plans.LOGSUMEXP, top.detach(), _plans.EXP(shifted), eps, empty)
    totals = layout.unfold_totals(totals)
    if out is None:
        return totals.to(src.dtype)
    return out.copy_(_plans.LOG_ADD_EXP(totals, out.to(totals.dtype, copy=True)))


def scatter_softmax(
    src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None
) -> Tensor:
    """The softmax within each group, in the shape of `src`."""
    _checks.require_floats(src, "scatter_softmax")
    layout = of_scatter(src, index, dim, None, dim_size)
    shares = layout.run(_plans.SOFTMAX, _plans.EXP(_shifted(layout, src)))
    return layout.unfold_elements(shares).to(src.dtype)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, with `eps` as in `scatter_logsumexp`."""
    _checks.require_floats(src, "scatter_log_softmax")
    layout = of_scatter(src, index, dim, None, dim_size)
    shifted = _shifted(layout, src)
    log_sums = layout.run(_plans.LOG_SUM, _plans.EXP(shifted), eps)
    logarithms = layout.run(_plans.SUBTRACT, shifted, log_sums)
    return layout.unfold_elements(logarithms).to(src.dtype)
