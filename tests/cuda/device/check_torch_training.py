"""Autograd on PyTorch's device tensors, against PyTorch's own operators."""

import numpy as np
import pytest
from libraries import stall
from torch_layers import NODES, eager_messages, graph, library, messages, reduced, slopes
from torch_library import torch

import indexjit as ij

assert_close = torch.testing.assert_close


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


def test_a_checked_training_step_is_captured_with_deferred_errors():
    with library.side_stream():
        given = graph()
        leaves = given["w"], given["h"]

        def step():
            return slopes(call(messages, given), leaves)

        def replay_twice():
            with ij.deferred_errors():
                replay = library.capture(step)
                library.assign(given["src"], graph(1)["src"])
                assert_close(replay(), slopes(eager_messages(**given), leaves))
                given["src"][-1] = 77
                replay()

        step()
        with pytest.raises(IndexError, match="index 77 "):
            replay_twice()
