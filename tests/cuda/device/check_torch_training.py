"""Autograd and torch.compile on PyTorch's device tensors, against PyTorch's own operators."""

import numpy as np
import pytest
from libraries import stall
from torch_library import Torch, torch

import indexjit as ij

NODES, EDGES = 40, 700
library = Torch()
assert_close = torch.testing.assert_close

# What a compiled function calls is made outside it.
messages = ij.compile(f"sum(w[:, None] * h[src], by=groups(dst, {NODES}))")
store = ij.compile("cache[slot] = rows", padding=-1)


def graph(seed=0):
    """Every node has an edge. Normal values make ties unlikely."""
    rng = np.random.default_rng(seed)
    dst = np.sort(np.r_[:NODES, rng.integers(0, NODES, EDGES - NODES)])
    arrays = {
        "h": rng.standard_normal((NODES, 8)),
        "w": rng.standard_normal(EDGES),
        "src": rng.integers(0, NODES, EDGES),
        "dst": dst,
        "ptr": np.searchsorted(dst, np.arange(NODES + 1)),
    }
    return {n: library.put(a).requires_grad_(a.dtype.kind == "f") for n, a in arrays.items()}


def reduced(values, dst, how="sum"):
    index = dst.view(-1, *(1,) * (values.ndim - 1)).expand_as(values)
    zeros = values.new_zeros(NODES, *values.shape[1:])
    return zeros.scatter_reduce(0, index, values, how, include_self=False)


def eager_messages(w, h, src, dst, **_):
    return reduced(w[:, None] * h[src], dst)


def softmax(scores, dst):
    return scores.exp() / reduced(scores.exp(), dst)[dst]


def attention(h, src, dst, **_):
    return reduced(softmax((h[dst] * h[src]).sum(-1), dst)[:, None] * h[src], dst)


def variance(w, dst, **_):
    return reduced((w - reduced(w, dst, "mean")[dst]) ** 2, dst, "mean")


FORMULAS = {
    "h[src]": lambda h, src, **_: h[src],
    "h[dst] += w[:, None] * y[src]": lambda **g: g["h"] + eager_messages(**g | {"h": g["y"]}),
    "sum(w[:, None] * h[src], by=segments(ptr))": eager_messages,
    "mean(h[src], by=groups(dst))": lambda h, src, dst, **_: reduced(h[src], dst, "mean"),
    "max(w, by=segments(ptr))": lambda w, dst, **_: reduced(w, dst, "amax"),
    "var(w, by=groups(dst))": variance,
    "softmax(w, by=g)": lambda w, dst, **_: softmax(w, dst),
    "where(w > 0, log(w), exp(w))": lambda w, **_: torch.where(w > 0, w.abs().log(), w.exp()),
    "s := segments(ptr); a := softmax(sum(h[s] * h[src], axis=-1), by=s)\n"
    "sum(a[:, None] * h[src], by=s)": attention,
}


def call(plan, given):
    return plan(*(given[name] for name in plan.parameters))


def slopes(result, leaves, **options):
    """Of a loss that is not linear, so that it has second derivatives."""
    return torch.autograd.grad(result.sin().sum(), leaves, materialize_grads=True, **options)


@pytest.mark.parametrize(("text", "formula"), FORMULAS.items(), ids=range(len(FORMULAS)))
def test_results_and_two_orders_of_gradients(text, formula):
    given = graph()
    given |= {"y": graph(1)["h"], "g": ij.groups(given["dst"], NODES).prepare()}
    leaves = [given[name] for name in ("h", "w", "y")]

    def derivatives(result):
        first = slopes(result, leaves, create_graph=True)
        return result, first, slopes(torch.cat([each.flatten() for each in first]), leaves)

    actual = derivatives(call(ij.compile(text, copy=True), given))
    assert library.holds(actual[0])
    assert_close(actual, derivatives(formula(**given)), rtol=1e-6, atol=1e-6)


def test_a_gradient_has_the_same_bits_on_every_run():
    rng = np.random.default_rng(0)
    table = library.put(np.zeros((1000, 64), "f4")).requires_grad_()
    tokens = library.put(rng.integers(0, 5, 20_000))
    upstream = library.put(rng.standard_normal((len(tokens), 64), "f4"))
    first, *others = (
        torch.autograd.grad(ij.at(table)[tokens].get(), table, upstream)[0] for _ in range(5)
    )
    assert all(torch.equal(first, other) for other in others)
    exact = torch.zeros_like(table).double().index_add(0, tokens, upstream.double())
    assert_close(first.double(), exact, rtol=0, atol=1e-2)


def test_a_sparse_gradient_feeds_an_optimiser():
    given = graph()
    h, src = given["h"], given["src"][:10]
    expected = h - 0.5 * slopes(h[src], h)[0]
    ij.at(h, sparse_grad=True)[src].get().sin().sum().backward()
    assert h.grad.is_sparse
    torch.optim.SGD([h], lr=0.5).step()
    assert_close(h, expected)


def test_vmap_and_forward_mode():
    given = graph()
    weights = torch.stack([graph(seed)["w"].detach() for seed in range(3)])

    def derivatives(layer):
        batch = torch.func.vmap(lambda w: layer(given | {"w": w}))(weights)
        return batch, torch.func.jvp(
            lambda w: layer(given | {"w": w}), (weights[0],), (weights[1],)
        )

    actual = derivatives(lambda given: call(messages, given))
    assert_close(actual, derivatives(lambda given: eager_messages(**given)))


def test_the_scatter_functions():
    from indexjit.torch.scatter import scatter_max, scatter_softmax

    given = graph()
    w, dst = given["w"], given["dst"]
    values, positions = scatter_max(w, dst)
    assert_close((values, w[positions]), (reduced(w, dst, "amax"),) * 2)
    assert_close(slopes(scatter_softmax(w, dst), w), slopes(softmax(w, dst), w))


def test_a_backward_pass_joins_the_stream_of_its_forward_pass():
    for seed in range(2):  # The first round loads kernels, which may wait for the device.
        with library.side_stream():
            given = graph(seed)
            h, src = given["h"], given["src"]
            result = ij.at(h, mode="clip")[src].get()
            stall(library, library.stream())
            assert_close(slopes(result, h), slopes(h[src], h))


def test_both_passes_are_captured_in_one_graph():
    with library.side_stream():
        given = graph()
        h, src = given["h"], given["src"]

        def step():
            return slopes(ij.at(h, mode="clip")[src].get(), h)

        step()
        replay = library.capture(step)
        for seed in 1, 2:
            library.assign(h, graph(seed)["h"])
            library.assign(src, graph(seed)["src"])
            assert_close(replay(), slopes(h[src], h))


def reduce_overhead(function):
    torch.compiler.reset()
    return torch.compile(function, mode="reduce-overhead", fullgraph=True)


def test_a_layer_trains_under_reduce_overhead():
    """Inductor warms up in the first step, records graphs in the second, and then replays them."""
    from torch._inductor import cudagraph_trees

    def layer(pass_messages, m, given):
        return pass_messages(given["w"], given["h"] @ m, given["src"], given["dst"]) @ m

    compiled = reduce_overhead(lambda m, given: layer(messages, m, given))
    m = graph()["h"].detach()[:8].clone().requires_grad_()
    for seed in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        given = graph(seed)
        leaves = m, given["w"], given["h"]
        expected, actual = layer(eager_messages, m, given), compiled(m, given)
        assert_close(actual, expected)
        assert_close(slopes(actual, leaves), slopes(expected, leaves))
    if library.on_device:
        manager = cudagraph_trees.get_manager(0, create_if_none_exists=False)
        assert manager is not None
        assert list(manager.get_roots()), "Inductor recorded no graph"

    torch.compiler.cudagraph_mark_step_begin()
    given["src"][-1] = 77
    with pytest.raises(IndexError, match="index 77 "):
        compiled(m, given)


@torch.no_grad()
def test_a_cache_is_written_in_place_under_reduce_overhead():
    compiled = reduce_overhead(lambda cache, slot, x, m: store(cache, slot, x @ m) @ m)
    cache, m = graph()["h"].detach(), graph(1)["h"][:8].clone()
    torch._dynamo.mark_static_address(cache)
    expected = cache.clone()
    for step in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        slot, x = library.put(np.array([step, -1, 30 - step])), graph(step)["h"][:3].clone()
        expected[slot[::2]] = (x @ m)[::2]
        assert_close(compiled(cache, slot, x, m), expected @ m)
        assert_close(cache, expected)
