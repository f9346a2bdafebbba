"""Reductions by an index in any order."""

from torch import Tensor

from indexjit.torch.scatter import _checks, _reductions
from indexjit.torch.scatter._layout import of_scatter


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The sum of each group, added to `out` if there is one. See `scatter` for the arguments."""
    return _reductions.add(of_scatter(src, index, dim, out, dim_size), src, out)


def scatter_add(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The same as `scatter_sum`."""
    return scatter_sum(src, index, dim, out, dim_size)


def scatter_mul(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The product of each group, multiplied into `out` if there is one. An empty group gives 1."""
    return _reductions.multiply(of_scatter(src, index, dim, out, dim_size), src, out)


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """The mean of each group, rounded down for integers. `out` joins the sum, but not the count."""
    layout = of_scatter(src, index, dim, out, dim_size)
    return _reductions.mean(layout, src, out, rounding="floor")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The minimum of each group and its position, by the rules of `scatter_max`."""
    return _reductions.extreme_and_arg(of_scatter(src, index, dim, out, dim_size), "min", src, out)


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The maximum of each group, and the position along `dim` of the first element that has it.

    That element alone gets the gradient. Where a group is empty, or no element is above the value
    in `out`, the position is `src.size(dim)`.
    """
    return _reductions.extreme_and_arg(of_scatter(src, index, dim, out, dim_size), "max", src, out)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the elements of `src` along `dim`, each into the group that `index` names for it.

    Args:
        index: Broadcasts to `src`. One dimension lies along `dim`; several start at dim 0.
        out: Holds the values to start from, and is updated and returned.
        dim_size: The number of groups if there is no `out`; by default `index.max() + 1`.
        reduce: "sum" or "add", "mul", "mean", "min" or "max". An empty group gives 0, or 1 for
            "mul".
    """
    if reduce == "sum" or reduce == "add":
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "min" or reduce == "max":
        return _reductions.extreme(of_scatter(src, index, dim, out, dim_size), reduce, src, out)
    raise _checks.unknown_reduction(reduce, "'sum', 'add', 'mul', 'mean', 'min' and 'max'")
