"""Gradients that are large enough for their shares to be added in one pass."""

import pytest
import torch

import indexjit as ij

COUNT, GROUPS, WIDTH = 9000, 50, 5
LABELS = torch.arange(COUNT) % (GROUPS + 1) - 1
OFFSETS = torch.linspace(100, COUNT - 100, GROUPS + 1).long()
NUMBERS = {
    "groups(labels, 50)": LABELS,
    "segments(ptr)": torch.bucketize(torch.arange(COUNT), OFFSETS, right=True) - 1,
}
MODELS = {
    "sum": lambda v: v.sum(0),
    "mean": lambda v: v.mean(0),
    "max": lambda v: v.amax(0),
    "var": lambda v: v.var(0, correction=0),
    "logsumexp": lambda v: v.logsumexp(0),
}


def leaf(dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(COUNT, WIDTH, dtype=dtype, generator=generator).requires_grad_()


def stores_into_the_gradient(plan, *arguments):
    return plan.explain(*arguments, backward=True).count("destination: ")


def derivatives(result, v):
    """The first, and the second of its sum of squares."""
    upstream = torch.linspace(1, 2, result.numel()).view(result.shape).to(result.dtype)
    (first,) = torch.autograd.grad(result, v, upstream, create_graph=True)
    return first, *torch.autograd.grad((first * first * v).sum().real, v)


@pytest.mark.parametrize("by", NUMBERS)
@pytest.mark.parametrize("name", MODELS)
def test_a_reduction_by_groups_writes_its_gradient_once(name, by):
    v, numbers = leaf(), NUMBERS[by]
    plan = ij.compile(f"{name}(v, by={by})")
    structure = LABELS if "labels" in by else OFFSETS
    assert stores_into_the_gradient(plan, v, structure) == 1
    expected = torch.stack([MODELS[name](v[numbers == k]) for k in range(GROUPS)])
    torch.testing.assert_close(derivatives(plan(v, structure), v), derivatives(expected, v))


@pytest.mark.parametrize("by", NUMBERS)
@pytest.mark.parametrize("name", [*MODELS, "softmax"])
def test_a_nan_in_no_group_gets_a_gradient_of_zero(name, by):
    outside = (NUMBERS[by] < 0) | (NUMBERS[by] == GROUPS)
    v = leaf(torch.float32).detach().masked_fill(outside[:, None], torch.nan).requires_grad_()
    result = ij.compile(f"{name}(v, by={by})")(v, LABELS if "labels" in by else OFFSETS)
    (gradient,) = torch.autograd.grad(result, v, torch.rand_like(result))
    assert gradient.isfinite().all()
    assert not gradient[outside].view(torch.int32).any()


@pytest.mark.parametrize(
    ("text", "model", "dtype"),
    [
        ("softmax(v, axis=1)", lambda v: v.softmax(1), torch.float64),
        ("var(v, axis=0)", lambda v: v.var(0, correction=0), torch.float64),
        ("v * sum(v, axis=0)", lambda v: v * v.sum(0), torch.complex128),
        ("v - mean(v, axis=0)", lambda v: v - v.mean(0), torch.float64),
    ],
)
def test_the_shares_of_a_dense_reduction_meet_in_one_store(text, model, dtype):
    v, plan = leaf(dtype), ij.compile(text)
    assert stores_into_the_gradient(plan, v) == 1
    torch.testing.assert_close(derivatives(plan(v), v), derivatives(model(v), v))
