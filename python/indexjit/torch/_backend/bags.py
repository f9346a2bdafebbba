"""Turns `embedding_bag` and its two gradients into plans, for sums and means."""

import operator

import torch
from torch.fx import Node

from indexjit._core import compile
from indexjit.torch._backend.nodes import (
    Extent,
    Inserter,
    Refusal,
    aten,
    elements,
    fake,
    is_fixed,
    named_arguments,
    same,
)
from indexjit.torch._backend.text import Draft

FORWARD = (aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
_TABLE_GRADIENT = aten._embedding_bag_backward.default
_WEIGHTS_GRADIENT = aten._embedding_bag_per_sample_weights_backward.default
GRADIENTS = (_TABLE_GRADIENT, _WEIGHTS_GRADIENT)
OPERATORS = frozenset((*FORWARD, *GRADIENTS))

_SUM, _MEAN = 0, 1


def points(node: Node) -> int:
    named = named_arguments(node)
    rows = named["weight" if node.target in FORWARD else "grad"]
    return elements([*fake(named["indices"]).shape, fake(rows).shape[1]])


def is_bookkeeping(node: Node) -> bool:
    """Whether the node is one of the results that ATen keeps for its own backward pass."""
    source = node.args[0] if node.target is operator.getitem else None
    return isinstance(source, Node) and source.target in FORWARD and bool(node.args[1])


def has_fast_kernel(node: Node) -> bool:
    """Whether ATen gives the node to FBGEMM, which waits only for memory, as a plan would."""
    if node.target not in FORWARD:
        return False
    named = named_arguments(node)
    table = fake(named["weight"])
    return table.dtype != torch.float64 and same(table.stride()[1], 1) and named["padding_idx"] < 0


def translate(node: Node, draft: Draft) -> Node:
    """For the forward pass, what takes the place of its first result."""
    named = named_arguments(node)
    if named["mode"] not in (_SUM, _MEAN) or named.get("scale_grad_by_freq") or named.get("sparse"):
        raise Refusal("it takes maxima, scales by frequency, or has a sparse gradient")
    bags = node.meta["val"][0] if node.target in FORWARD else fake(named["grad"])
    count = fake(named["indices"]).shape[0]
    ends = _with_end(named["offsets"], bags.shape[0], count, draft.inserter)
    offsets = draft.parameter(ends)
    grouping = f"segments({offsets})"
    i, padding = draft.parameter(named["indices"]), named["padding_idx"]
    counts = f"({i} != {padding})" if padding >= 0 else None
    weights = named.get("per_sample_weights")
    scale = f" * {draft.parameter(weights)}[:, None]" if weights is not None else ""

    if node.target in FORWARD:
        reduce = "mean" if named["mode"] == _MEAN else "sum"
        where = f", where={counts}[:, None]" if counts else ""
        rows = f"{draft.parameter(named['weight'])}[{i}]{scale}"
        # As in ATen, the first offset must be 0: any other is out of bounds for one element.
        check = f"{offsets}[:1][{offsets}[:1]]"
        draft.lines.append(f"{reduce}({rows}, by={grouping}{where}, empty=0), {check}")
        return draft.run()[0]

    if is_fixed(count):
        bag = f"segments({offsets}, total={count})"
    else:
        bag = draft.parameter(_bag_numbers(ends, count, draft.inserter))
    upstream = draft.parameter(named["grad"])
    if node.target is _WEIGHTS_GRADIENT:
        dots = f"sum({upstream}[{bag}] * {draft.parameter(named['weight'])}[{i}], axis=1)"
        draft.lines.append(f"where({counts}, {dots}, 0)" if counts else dots)
        return draft.run()[0]

    if named["mode"] == _MEAN:
        sizes = f"sum({counts}, by={grouping})" if counts else f"{grouping}.counts"
        scale = f" / {sizes}[{bag}][:, None]"
    rows = f"{upstream}[{bag}]{scale}"
    rows = f"where({counts}[:, None], {rows}, 0)" if counts else rows
    zeros = draft.inserter.filled(0, fake(node).dtype, fake(node).shape)
    draft.lines.append(f"{draft.destination(zeros)}[{i}] += {rows}")
    return draft.run()[0]


def _with_end(offsets: Node, bags: Extent, count: Extent, inserter: Inserter) -> Node:
    """The offsets as segments take them, with the end of the last bag."""
    if same(fake(offsets).shape[0], bags + 1):
        offsets = inserter.call(aten.slice.Tensor, offsets, 0, 0, -1)  # ATen ignores the last.
    if not same(fake(offsets).shape[0], bags):
        raise Refusal("it is unknown whether its offsets include the last")
    like = {"dtype": fake(offsets).dtype, "device": fake(offsets).device}
    end = inserter.call(aten.full.default, [1], inserter.extent(count), **like)
    return inserter.call(aten.cat.default, [offsets, end])


def _bag_numbers(offsets: Node, count: Extent, inserter: Inserter) -> Node:
    """Each element's bag, as the number of bags that end before it. It needs no `total`."""
    zeros = inserter.filled(0, torch.int64, [count])
    plan = compile("ended[offsets[1:]] += 1", dialect="torch", mode="fill")
    return inserter.call(aten.cumsum.default, inserter.run(plan, [zeros, offsets])[0], 0)
