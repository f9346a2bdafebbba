"""Reductions and reads of the segments between offsets.

A plan takes one list of offsets. Where the rows of `indptr` differ, they are turned into labels,
from 1 up. The *spare* group 0 then collects the elements that are in no segment.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from indexjit.torch.scatter import _checks, _plans, _reductions
from indexjit.torch.scatter._layout import Layout, of_labels, of_offsets, varying_dims


def _offsets(src: Tensor, indptr: Tensor) -> tuple[Tensor, int]:
    """`indptr` as one list if all its rows are one, or else with a row for each row of `src`."""
    dim = _checks.last_axis(indptr, "indptr", src)
    indptr = _checks.integers(indptr, "indptr")
    if dim > 0 and not _checks.broadcasts(indptr.shape[:dim], src.shape[:dim]):
        raise ValueError(
            f"`indptr` has shape {tuple(indptr.shape)} and `src` has {tuple(src.shape)}, but each "
            "dimension of `indptr` before its last must be 1 or as in `src`"
        )
    if indptr.numel() == 0:
        return indptr.new_zeros(max(indptr.shape[dim], 1)), dim
    if dim == 0:
        return indptr, dim
    if any(d < dim for d in varying_dims(indptr)):
        return indptr.expand(*src.shape[:dim], -1), dim
    return indptr[(0,) * dim], dim


def _labels(indptr: Tensor, length: int) -> Tensor:
    """Each element's segment plus one, for rows of `length` elements."""
    rows, width = math.prod(indptr.shape[:-1]), indptr.shape[-1]
    if rows == 0:
        return indptr.new_zeros(*indptr.shape[:-1], length)
    # With the rows end to end, the stretch from one row's last offset to the next row's first is
    # a segment too. It gets the number 0.
    places = torch.arange(rows * width, device=indptr.device)
    numbers, starts = (places + 1) % width, places // width * length
    try:
        labels: Tensor = _plans.ROW_LABELS(
            numbers, length + 1, indptr.reshape(-1), starts, rows * length
        )
    except IndexError:
        bad = _checks.first_outside(indptr, "indptr", length + 1)
        raise ValueError(f"offset {bad} is outside the data, which has {length} elements") from None
    return labels.view(*indptr.shape[:-1], length)


def _layout(offsets: Tensor, shape: Sequence[int], dim: int) -> Layout:
    if offsets.dim() == 1:
        return of_offsets(offsets, shape, dim)
    return of_labels(_labels(offsets, shape[dim]), shape, dim, offsets.shape[-1])


def _reducing(src: Tensor, indptr: Tensor, out: Tensor | None) -> Layout:
    offsets, dim = _offsets(src, indptr)
    if out is not None:
        _checks.size_of_out(out, src, dim, offsets.shape[-1] - 1)
    return _layout(offsets, src.shape, dim)


def _finished(layout: Layout, totals: Tensor, out: Tensor | None) -> Tensor:
    """Drops the spare group, which a layout by labels has, and overwrites `out`."""
    if layout.index is not None:
        totals = totals.narrow(layout.dim, 1, layout.size - 1).contiguous()
    return totals if out is None else out.copy_(totals)


def _extreme_and_arg(
    best: str, src: Tensor, indptr: Tensor, out: Tensor | None
) -> tuple[Tensor, Tensor]:
    layout = _reducing(src, indptr, out)
    values, arg = _reductions.extreme_and_arg(layout, best, src)
    return _finished(layout, values, out), _finished(layout, arg, None)


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The sum of each segment. See `segment_csr` for the arguments."""
    layout = _reducing(src, indptr, out)
    return _finished(layout, _reductions.add(layout, src), out)


def segment_add_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The same as `segment_sum_csr`."""
    return segment_sum_csr(src, indptr, out)


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """The mean of each segment, rounded towards zero for integers."""
    layout = _reducing(src, indptr, out)
    return _finished(layout, _reductions.mean(layout, src, rounding="trunc"), out)


def segment_min_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The minimum of each segment and its position in `src`, as from `scatter_min`."""
    return _extreme_and_arg("min", src, indptr, out)


def segment_max_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The maximum of each segment and its position in `src`, as from `scatter_max`."""
    return _extreme_and_arg("max", src, indptr, out)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduces the elements of `src` from `indptr[..., k]` up to `indptr[..., k + 1]`, for each `k`.

    Args:
        indptr: Offsets along its last dimension, which is also the dimension of `src` to reduce.
            Its other dimensions broadcast to the first ones of `src`.
        out: Is overwritten and returned.
        reduce: "sum" or "add", "mean", "min" or "max". An empty segment gives 0.
    """
    if reduce == "sum" or reduce == "add":
        return segment_sum_csr(src, indptr, out)
    if reduce == "mean":
        return segment_mean_csr(src, indptr, out)
    if reduce == "min" or reduce == "max":
        layout = _reducing(src, indptr, out)
        return _finished(layout, _reductions.extreme(layout, reduce, src), out)
    raise _checks.unknown_reduction(reduce, "'sum', 'add', 'mean', 'min' and 'max'")


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    """Repeats entry `k` of `src` over segment `k`, along the last dimension of `indptr`.

    A position that is in no segment keeps its value in `out`, and is 0 in a new result.
    """
    offsets, dim = _offsets(src, indptr)
    if src.shape[dim] != offsets.shape[-1] - 1:
        raise ValueError(
            f"`indptr` has {offsets.shape[-1] - 1} segments, but `src` has size {src.shape[dim]} "
            f"in dim {dim}"
        )
    if out is not None:
        length = _checks.size_of_out(out, src, dim)
    else:
        length = max(int(indptr[..., -1].max()), 0) if indptr.numel() > 0 else 0
    layout = _layout(offsets, _checks.with_extent(src.shape, dim, length), dim)
    if layout.index is not None:
        src = torch.cat([src.new_zeros(_checks.with_extent(src.shape, dim, 1)), src], dim)
    gathered = _reductions.gather(layout, src)
    if out is None:
        return gathered
    positions = torch.arange(length, device=offsets.device)
    inside = (offsets[..., :1] <= positions) & (positions < offsets[..., -1:])
    inside = inside.view(*inside.shape, *[1] * (src.dim() - dim - 1))
    return out.copy_(torch.where(inside, gathered, out))
