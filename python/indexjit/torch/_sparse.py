"""Builds the sparse gradients that `sparse_grad` asks for."""

from typing import Any

import torch


def sparse_rows(rows: torch.Tensor, values: torch.Tensor, length: int) -> torch.Tensor:
    """A gradient that has `values` in the distinct, ascending `rows`, and zeros elsewhere."""
    _keep_coalesced(rows.untyped_storage(), len(rows))
    shape = (length, *values.shape[1:])
    return torch.sparse_coo_tensor(
        rows[None], values, shape, check_invariants=False, is_coalesced=True
    )


def _keep_coalesced(rows: torch.UntypedStorage, count: int) -> None:
    """Autograd forgets that a gradient is coalesced as it moves that to a leaf's `grad`.

    An optimiser would then sort it again, or have each thread scan all of it. So once the backward
    pass is over, a `grad` that still has these very rows gets the mark back.
    """
    core: Any = torch._C
    node = core._current_autograd_node()
    if node is None:
        return
    leaves = [edge.variable for edge, _ in node.next_functions if hasattr(edge, "variable")]

    def mark() -> None:
        for grad in (leaf.grad for leaf in leaves):
            if grad is None or not grad.is_sparse:
                continue
            if grad._indices().data_ptr() == rows.data_ptr() and grad._nnz() == count:
                grad._coalesced_(True)

    torch.autograd.Variable._execution_engine.queue_callback(mark)
