"""The counterpart of `torch_scatter.utils`."""

from torch import Tensor

from indexjit.torch.scatter import _checks
from indexjit.torch.scatter._layout import aligned

__all__ = ["broadcast"]


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    """A view of `src` in the shape of `other`, by the rule that `scatter` has for its index."""
    return aligned(src, other.shape, _checks.axis(dim, other.dim())).expand(other.shape)
