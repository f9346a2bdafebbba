"""Gradients of values that are broadcast, whose shares are summed before they go on."""

import pytest
import torch

import indexjit as ij

NODES, EDGES = 30, 400


def leaves(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(s, dtype=dtype, generator=generator).requires_grad_() for s in shapes]


def edges():
    return torch.randint(NODES, (2, EDGES), generator=torch.Generator().manual_seed(0))


def derivatives(result, inputs):
    """The first, and the second of their sums of squares."""
    upstream = torch.linspace(1, 2, result.numel()).view(result.shape).to(result.dtype)
    first = torch.autograd.grad(result, inputs, upstream, create_graph=True)
    return first, torch.autograd.grad(sum((each * each).sum() for each in first), inputs)


@pytest.mark.parametrize(("heads", "width"), [(1, 4), (3, 20), (8, 9)])
@pytest.mark.parametrize("prepared", [False, True])
def test_attention_passes_over_its_rows_twice(tier, prepared, heads, width):
    src, dst = edges()
    inputs = left, right, v = leaves((NODES, heads), (NODES, heads), (NODES, heads, width))
    g = ij.groups(dst, NODES).prepare() if prepared else ij.groups(dst, NODES)
    plan = ij.compile("""
        e := left[src] + right[g]
        sum(softmax(where(e > 0, e, 0.2 * e), by=g)[:, :, None] * v[src], by=g)
    """)
    report = plan.explain(left, src, right, g, v, backward=True)
    assert report.count(f" < {width}:\n") == 2

    e = torch.nn.functional.leaky_relu(left[src] + right[dst], 0.2).exp()
    weights = e / torch.zeros_like(left).index_add(0, dst, e)[dst]
    expected = torch.zeros_like(v).index_add(0, dst, weights[:, :, None] * v[src])
    actual = plan(left, src, right, g, v)
    torch.testing.assert_close(derivatives(actual, inputs), derivatives(expected, inputs))


@pytest.mark.parametrize(
    "text",
    [
        "where(m, sqrt(w)[:, None] * x, 0)",
        "where(m[:, :1], sqrt(w)[:, None] * x, 0)",
        "sum(sqrt(w)[:, None] * x, axis=1, where=m)",
    ],
)
def test_a_value_that_no_point_uses_passes_on_no_nan(tier, text):
    (x,) = leaves((3, 8))
    w = torch.tensor([4.0, -1.0, 16.0], dtype=torch.float64, requires_grad=True)
    m = torch.tensor([[True] * 8, [False] * 8, [True] * 8])
    (gradient,) = torch.autograd.grad(ij.compile(text)(m=m, w=w, x=x).sum(), w)
    torch.testing.assert_close(gradient, x.sum(1) * torch.tensor([1 / 4, 0, 1 / 8]))


def test_a_mask_that_keeps_nothing_passes_on_no_nan(tier):
    w, x = torch.tensor([-1.0, 4.0], requires_grad=True), torch.ones(9, 2)
    plan = ij.compile("sqrt(w) * x[m]")
    (gradient,) = torch.autograd.grad(plan(w, x, torch.zeros(9, dtype=torch.bool)).sum(), w)
    assert gradient.tolist() == [0, 0]
    (gradient,) = torch.autograd.grad(plan(w, x, torch.arange(9) < 8).sum(), w)
    assert gradient[0].isnan()
    assert gradient[1] == 2


def test_padding_and_skipped_rows_stay_out_of_a_sparse_gradient(tier):
    w, x = leaves(9, (4, 8))
    i, labels = torch.tensor([5, -1, 2, 7]), torch.tensor([0, 1, 1, -1])
    text = "sum(w[i][:, None] * x, by=groups(labels, 2))"
    plan = ij.compile(text, padding=-1, sparse_grad=["w"])
    (gradient,) = torch.autograd.grad(plan(w, i, x, labels).sum(), w)
    assert gradient.coalesce().indices().tolist() == [[2, 5]]
    torch.testing.assert_close(gradient.coalesce().values(), x.sum(1)[[2, 0]])


def test_a_value_that_is_used_twice_scatters_once():
    src, dst = edges()
    (x,) = leaves((NODES, 5))
    plan = ij.compile("d := x[src] - x[dst]; d * d")
    assert plan.explain(x, src, dst, backward=True).count("destination: ") == 2
    expected = (x[src] - x[dst]) ** 2
    torch.testing.assert_close(derivatives(plan(x, src, dst), [x]), derivatives(expected, [x]))


def test_a_mask_that_keeps_nothing_lists_no_rows(tier):
    w, x = leaves(9, (3, 6))
    plan, i = ij.compile("w[i][:, None] * x[:, m]", sparse_grad=["w"]), torch.tensor([5, 2, 7])
    for kept, rows in [(0, []), (5, [2, 5, 7])]:
        (gradient,) = torch.autograd.grad(plan(w, i, x, torch.arange(6) < kept).sum(), w)
        assert gradient.coalesce().indices().tolist() == [rows]
        torch.testing.assert_close(gradient.to_dense()[i], x[:, :kept].sum(1))


def test_a_weight_for_every_pair_takes_no_temporary():
    a, b, v = leaves(5000, 5000, (5000, 4))
    plan = ij.compile("sum(exp(a[:, None] * b)[:, :, None] * v, axis=1)")
    assert "(5000, 5000" not in plan.explain(a, b, v, backward=True)
