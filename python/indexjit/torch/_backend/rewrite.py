"""Replaces the regions of an ATen graph with plans, and logs each decision."""

import logging
import operator

from torch.fx import Graph, Node

from indexjit.torch._backend import accesses, bags, checks, costs, elementwise, roots
from indexjit.torch._backend.expressions import Translator
from indexjit.torch._backend.nodes import (
    Inserter,
    Refusal,
    aten,
    fake,
    has_typed_inputs,
    is_backward,
    is_tensor,
    same_shape,
)
from indexjit.torch._backend.regions import REDUCTIONS, Regions, has_plain_tensors
from indexjit.torch._backend.text import Draft

log = logging.getLogger("indexjit.torch.backend")

_INDEXING = accesses.OPERATORS | bags.OPERATORS
# Keeps a plan's arrays within indexjit's limit, and its loop in vectors. The rest is an argument.
_MAX_MEMBERS = 32


def rewrite(graph: Graph, *, min_elements: int, check_bounds: bool) -> None:
    """The graph holds the forward pass, and the backward pass too if there is one."""
    if not any(node.target in _INDEXING for node in graph.nodes):
        return
    if _is_pointwise(graph):
        log.info("left a graph to Inductor: it starts with four scalars, as flex_attention's do")
        return
    _unmask_embedding_gradients(graph)
    regions = Regions(graph)
    left: dict[Node, str] = {}
    for node in regions.nodes:
        if _is_candidate(node, regions):
            try:
                _require_support(node, regions)
                costs.judge_alone(node, regions, min_elements)
                regions.roots.add(node)
            except Refusal as refusal:
                left[node] = str(refusal)

    # Leaving one root changes what the others absorb, so this repeats until nothing is left.
    while (plans := _translate_all(regions, left)) is None:
        _erase_new_nodes(graph, regions)
    for root, (replacement, _) in plans.items():
        replaced = _first_results(root) if root.target in bags.FORWARD else [root]
        for node in replaced:
            node.replace_all_uses_with(replacement)
    if plans:
        graph.eliminate_dead_code()

    remaining = set(graph.nodes)
    for node in regions.nodes:
        if node in plans:
            log.info("took %s: %s", _describe(node), plans[node][1])
        elif node in left and node in remaining and not elementwise.is_elementwise(node):
            log.info("left %s to Inductor: %s", _describe(node), left[node])
    if check_bounds:
        _check_the_rest(graph)


def _is_pointwise(graph: Graph) -> bool:
    """Whether it is flex_attention's `score_mod` or `mask_mod`, which Inductor has to inline."""
    first = graph.find_nodes(op="placeholder")[:4]
    return len(first) == 4 and all(is_tensor(each) and fake(each).ndim == 0 for each in first)


def _unmask_embedding_gradients(graph: Graph) -> None:
    """Newer PyTorch masks that write. Its indices are the forward pass's, so zeros will do."""
    masked = aten._unsafe_masked_index_put_accumulate.default
    for node in list(graph.find_nodes(op="call_function", target=masked)):
        if accesses.origin(node) is not aten.embedding_dense_backward:
            continue
        (array, mask, indices, values), inserter = node.args, Inserter(node)
        kept = inserter.call(aten.where.self, mask, values, inserter.scalar(0, fake(node).dtype))
        put = inserter.call(aten._unsafe_index_put.default, array, indices, kept, True)
        node.replace_all_uses_with(put)
        graph.erase_node(node)


def _is_candidate(node: Node, regions: Regions) -> bool:
    if node.target in REDUCTIONS or elementwise.is_elementwise(node):
        return is_tensor(node) and regions.follows_a_read(node)
    return node.target in _INDEXING and "val" in node.meta and has_typed_inputs(node)


def _require_support(node: Node, regions: Regions) -> None:
    if node.target in accesses.OPERATORS and node not in regions.accesses:
        raise Refusal("it has a mask, a 0-d tensor or a scale")
    if not has_plain_tensors(node):
        raise Refusal(
            "it has a tensor that is empty, complex, not on the CPU, or perhaps broadcast"
        )


def _translate_all(regions: Regions, left: dict[Node, str]) -> dict[Node, tuple[Node, str]] | None:
    """Each root's replacement and text, or None after a change to what is taken."""
    regions.absorb()
    members = {
        node: regions.members(node)
        for node in regions.nodes
        if node in regions.roots and node not in regions.absorbed
    }
    beyond = {found[_MAX_MEMBERS] for found in members.values() if len(found) > _MAX_MEMBERS}
    if beyond:
        regions.kept |= beyond
        return None

    def refuse(root: Node, refusal: Refusal) -> None:
        left[root] = str(refusal)
        regions.roots.remove(root)

    plans = {}
    for root, found in members.items():
        try:
            costs.judge_region(root, found, regions)
        except Refusal as refusal:
            refuse(root, refusal)
    if not regions.roots.issuperset(members):
        return None
    for root, found in members.items():
        try:
            plans[root] = _translate(root, found, regions)
        except Refusal as refusal:
            refuse(root, refusal)
    return plans if len(plans) == len(members) else None


def _translate(root: Node, members: list[Node], regions: Regions) -> tuple[Node, str]:
    within = [regions.accesses[node] for node in (root, *members) if node in regions.accesses]
    draft = Draft(Inserter(root), wraps=bool(within) and all(each.wraps for each in within))
    translator = Translator(draft, [root, *members], regions.accesses)
    if root.target in bags.OPERATORS:
        result = bags.translate(root, draft)
    elif root.target in REDUCTIONS:
        result = roots.reduction(root, translator)
    elif regions.is_read(root) or root not in regions.accesses:
        result = roots.expression(root, translator)
    else:
        result = roots.write(regions.accesses[root], translator)
    expected = root.meta["val"][0] if root.target in bags.FORWARD else fake(root)
    if fake(result).dtype != expected.dtype or not same_shape(fake(result).shape, expected.shape):
        raise Refusal(f"the type of `{draft.text}` isn't known to be its own")
    return draft.inserter.with_strides(result, expected), draft.text


def _first_results(node: Node) -> list[Node]:
    return [user for user in node.users if user.target is operator.getitem and user.args[1] == 0]


def _erase_new_nodes(graph: Graph, regions: Regions) -> None:
    old = set(regions.nodes)
    for node in reversed(list(graph.nodes)):
        if node not in old:
            graph.erase_node(node)


def _check_the_rest(graph: Graph) -> None:
    regions = Regions(graph)
    for node, access in regions.accesses.items():
        try:
            checks.check_indices(node, access, regions)
        except Refusal as refusal:
            log.info("left the bounds check of %s to Inductor: %s", _describe(node), refusal)


def _describe(node: Node) -> str:
    called = getattr(accesses.origin(node), "__name__", node.name)
    return f"{called} ({node.name}{', backward' * is_backward(node)})"
