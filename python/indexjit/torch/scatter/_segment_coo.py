"""Reductions and reads along the last dimension of a sorted index.

Nothing here relies on the order: the runtime samples the index, and chooses its loop from that.
"""

from torch import Tensor

from indexjit.torch.scatter import _checks, _reductions
from indexjit.torch.scatter._layout import Layout, of_labels, of_scatter


def _layout(src: Tensor, index: Tensor, out: Tensor | None, dim_size: int | None) -> Layout:
    return of_scatter(src, index, _checks.last_axis(index, "index", src), out, dim_size)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`scatter_sum` along the last dimension of `index`."""
    return _reductions.add(_layout(src, index, out, dim_size), src, out)


def segment_add_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """The same as `segment_sum_coo`."""
    return segment_sum_coo(src, index, out, dim_size)


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    """`scatter_mean` along the last dimension of `index`, but integers round towards zero."""
    return _reductions.mean(_layout(src, index, out, dim_size), src, out, rounding="trunc")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_min` along the last dimension of `index`."""
    return _reductions.extreme_and_arg(_layout(src, index, out, dim_size), "min", src, out)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """`scatter_max` along the last dimension of `index`."""
    return _reductions.extreme_and_arg(_layout(src, index, out, dim_size), "max", src, out)


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last dimension of `index`, with "sum", "add", "mean", "min" or "max"."""
    if reduce == "sum" or reduce == "add":
        return segment_sum_coo(src, index, out, dim_size)
    if reduce == "mean":
        return segment_mean_coo(src, index, out, dim_size)
    if reduce == "min" or reduce == "max":
        return _reductions.extreme(_layout(src, index, out, dim_size), reduce, src, out)
    raise _checks.unknown_reduction(reduce, "'sum', 'add', 'mean', 'min' and 'max'")


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    """Reads `src` at `index`, along the last dimension of `index`. `out` is overwritten."""
    dim = _checks.last_axis(index, "index", src)
    length = index.shape[dim]
    if out is not None:
        _checks.size_of_out(out, src, dim, length)
    layout = of_labels(index, _checks.with_extent(src.shape, dim, length), dim, src.shape[dim])
    gathered = _reductions.gather(layout, src)
    return gathered if out is None else out.copy_(gathered)
