"""Decides which regions a plan would run faster than Inductor's code does."""

from collections.abc import Collection

import torch
from torch.fx import Node

from indexjit.torch._backend import bags, elementwise
from indexjit.torch._backend.nodes import Refusal, aten, elements, fake
from indexjit.torch._backend.regions import REDUCTIONS, Regions

# A plan is a call from Python and ends Inductor's loops, which a smaller region doesn't earn back.
# This is for writes that combine, which Inductor's threads do with atomics or leave to ATen.
MIN_ELEMENTS = 32_768
# Inductor's other loops are plain ones, so they take this many times the elements to beat.
_PLAIN_LOOP_FACTOR = 8
# A plan writes to a copy, where Inductor may write in place. The copy pays while it has at most
# this many elements for each one that is combined into it.
_COPIED_PER_UPDATE = 4
# Inductor calls a library for these, so their operands have to be in memory.
_CALLS = (
    aten.mm,
    aten.addmm,
    aten.bmm,
    aten.baddbmm,
    aten.convolution,
    aten._scaled_dot_product_flash_attention_for_cpu,
)


def judge_alone(root: Node, regions: Regions, min_elements: int) -> None:
    """Raises a `Refusal` for a root that wouldn't win, whatever its region."""
    points = bags.points(root) if root.target in bags.OPERATORS else regions.points(root)
    access = regions.accesses.get(root)
    combines = access is not None and access.combine not in (None, "set")
    has_atomics = combines and torch.get_num_threads() > 1
    if not has_atomics and root.target not in bags.GRADIENTS:
        min_elements *= _PLAIN_LOOP_FACTOR
    if points < min_elements:
        raise Refusal(f"it has {points} elements, and a plan pays from {min_elements}")
    if bags.has_fast_kernel(root):
        raise Refusal("ATen's own kernel is as fast")
    if access is None or access.combine is None:
        return
    size = elements(fake(root).shape)
    if size > _COPIED_PER_UPDATE * points:
        raise Refusal(f"it updates {points} of {size} elements, and a plan would copy them all")
    if access.combine == "set" and _is_an_input(access.array):
        raise Refusal("it only stores, which Inductor may do in place")


def judge_region(root: Node, members: Collection[Node], regions: Regions) -> None:
    """The same, now that it is known what the root's plan would save."""
    is_arithmetic = elementwise.is_elementwise(root)
    saves_a_read = any(regions.is_read(each) and each in regions.absorbed for each in members)
    if (is_arithmetic or root.target in REDUCTIONS) and not saves_a_read:
        raise Refusal("what it reads is gathered for other uses anyway")
    if (is_arithmetic or regions.is_read(root)) and any(_fuses(u, regions) for u in root.users):
        raise Refusal("Inductor fuses it with what follows")


def _is_an_input(node: Node) -> bool:
    while getattr(node.target, "is_view", False):
        node = node.all_input_nodes[0]
    return node.op == "placeholder"


def _fuses(user: Node, regions: Regions) -> bool:
    """Whether Inductor would compute a read in this user's loop, with no array in between."""
    if user in regions.absorbed or user in regions.roots:
        return False
    if getattr(user.target, "is_view", False) or elementwise.is_view(user):
        return any(_fuses(each, regions) for each in user.users)
    return user.op == "call_function" and getattr(user.target, "overloadpacket", None) not in _CALLS
