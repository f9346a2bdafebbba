"""Has indexjit check the indices of the accesses that stay with Inductor.

Inductor's CPU code wraps every negative index, also where PyTorch refuses one, and a bad index in
one of its parallel loops ends the process. So it gets indices that a plan has checked.
"""

from typing import Any

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from indexjit.torch._backend import accesses, elementwise
from indexjit.torch._backend.accesses import Access, Index
from indexjit.torch._backend.expressions import Translator
from indexjit.torch._backend.nodes import (
    IOTA,
    Extent,
    Inserter,
    aten,
    fake,
    is_backward,
    is_tensor,
    named_arguments,
    same_shape,
)
from indexjit.torch._backend.regions import Regions, has_plain_tensors
from indexjit.torch._backend.text import Draft

# The operators whose indices come from the program. Others make their own, which are right.
_WITH_GIVEN_INDICES = (
    aten.index, aten.index_select, aten.gather, aten.embedding, aten.take, aten.put, aten.index_put,
    aten.index_add, aten.index_copy, aten.index_fill, aten.index_reduce, aten.scatter,
    aten.scatter_add, aten.scatter_reduce, aten.nll_loss_forward, aten.nll_loss2d_forward,
)  # fmt: skip


def check_indices(node: Node, access: Access, regions: Regions) -> None:
    # The backward pass has the forward pass's indices.
    if is_backward(node) or accesses.origin(node) not in _WITH_GIVEN_INDICES:
        return
    if not has_plain_tensors(node):
        return
    checked = {
        at: _checked(item.node, extent, access.wraps, Inserter(node), regions)
        for at, (item, extent) in enumerate(zip(access.key, fake(access.array).shape, strict=True))
        if isinstance(item, Index) and not _counts_within(item.node, extent)
    }
    place = 1 if "indices" in named_arguments(node) else 2  # An `index` comes after its `dim`.
    given = node.args[place]
    if isinstance(given, list | tuple):
        node.update_arg(place, [checked.get(at, each) for at, each in enumerate(given)])
    elif checked:
        node.update_arg(place, *checked.values())


def _counts_within(index: Node, extent: Extent) -> bool:
    """Whether the index is a shifted `arange` that fits, as positions in a sequence are.

    With dynamic shapes that becomes a guard, so a call where it doesn't fit compiles a check.
    """

    def number(argument: Any) -> Any:
        return argument.meta.get("val") if isinstance(argument, Node) else argument

    shift = 0
    while index.target is not IOTA:
        adds = index.target is aten.add.Tensor and not index.kwargs
        if adds and is_tensor(index.args[0]) and not is_tensor(index.args[1]):
            shift += number(index.args[1])
        elif not elementwise.is_view(index):
            return False
        index = index.all_input_nodes[0]
    if index.kwargs["step"] != 1:
        return False
    start = shift + number(index.kwargs["start"])
    return guard_or_false(start >= 0) and guard_or_false(start + fake(index).shape[0] <= extent)


def _checked(
    index: Node, extent: Extent, wraps: bool, inserter: Inserter, regions: Regions
) -> Node:
    """A copy of the index, which is broadcast as it was."""
    views, source = [], index
    while elementwise.is_view(source) and regions.can_move(source):
        views.append(source)
        source = source.all_input_nodes[0]
    draft = Draft(inserter, wraps=wraps)
    term = Translator(draft, views, {}).term(index)
    positions = term.exactly_over(range(fake(index).ndim))
    # A result belongs to the library of the array that is indexed, so that has to be a tensor.
    zeros = draft.parameter(inserter.filled(0, term.dtype, [extent]))
    draft.lines.append(f"{zeros}[{positions}] + {positions}")
    (copy,) = draft.run()
    shape = fake(index).shape
    return copy if same_shape(fake(copy).shape, shape) else inserter.expand(copy, shape)
