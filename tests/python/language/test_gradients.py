"""Gradients of functions, reductions and longer plans, against finite differences and PyTorch's."""

import math

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import indexjit as ij

LABELS = torch.tensor([2, 0, 2, -1, 2, 0])
OFFSETS = torch.tensor([1, 3, 3, 6])
ROWS = torch.tensor([3, 0, 3, 1, 1, 2])
PADDED = torch.tensor([3, -1, 3, 1, -1, 2])
KEPT = torch.tensor([True, True, False, True, True, True])
ATTEND = ij.compile("""
    g := segments(ptr, total=6)
    a := softmax(sum(q[g] * k[src], axis=-1), by=g)
    sum(a[:, None] * v[src], by=g)
""")


def leaves(*shapes):
    """Without ties, and away from zero."""
    generator = torch.Generator().manual_seed(0)
    return [
        (torch.rand(s, dtype=torch.float64, generator=generator) + 1).requires_grad_()
        for s in shapes
    ]


def leaf(*values):
    return torch.tensor(values, requires_grad=True)


def gradients(result, *inputs):
    return [each.tolist() for each in torch.autograd.grad(result.sum(), inputs)]


def check(function, *shapes):
    assert gradcheck(function, leaves(*shapes))
    assert gradgradcheck(function, leaves(*shapes))


def text(source, **options):
    """A function of the plan's other parameters, in their order."""
    plan = ij.compile(source, **options)
    given = {"i": ROWS, "p": PADDED, "labels": LABELS, "m": KEPT}

    def run(*inputs):
        rest = iter(inputs)
        return plan(*(given[name] if name in given else next(rest) for name in plan.parameters))

    return run


@pytest.mark.parametrize(
    "source",
    [
        "exp(x) * log(y) + sqrt(x) ** 3 - y ** -2",
        "abs(x - y) * minimum(x, y) + maximum(x, 1.5) * clip(y, 1.2, x)",
        "where(x > y, x * x, y * x) + floor(x) * ceil(y) * x + round(y)",
        "x % (y - 0.7) * x + x // y * y",
        "x[i] * y[i], x * 2, sum(y * y)",
        "t := x[i] * y[i]; t * sum(t) + max(t)",
        "x[int(y)] * y + x[argmax(y)]",
    ],
)
def test_functions(source):
    check(text(source), (4,), (4,))


GROUPINGS = {
    "labels": lambda: {"by": ij.groups(LABELS, 4)},
    "prepared": lambda: {"by": ij.groups(LABELS, 4).prepare()},
    "segments": lambda: {"by": ij.segments(OFFSETS), "where": KEPT[:, None]},
    "axis": lambda: {"axis": 1},
    "all": lambda: {"where": KEPT[:, None]},
}


@pytest.mark.parametrize("how", GROUPINGS)
@pytest.mark.parametrize("name", ["sum", "mean", "var", "min", "max", "logsumexp", "softmax"])
def test_reductions(name, how):
    options = GROUPINGS[how]() | ({} if name == "softmax" else {"empty": 0.0})
    check(lambda x, w: getattr(ij, name)(ij.at(x)[ROWS] * w, **options).get(), (4, 8), (6, 1))


def test_attention():
    check(lambda q, k, v: ATTEND(OFFSETS, q, k, ROWS, v), (3, 2), (4, 2), (4, 2))


@pytest.mark.parametrize(
    "source",
    [
        "x[i] *= v",
        "x[i] max= v",
        "x[p] min= v * v",
        "x[i] -= v * x[p]; x[p] += v",
        "t := x[i]; x[i] = v; x[p] = v * t",
        "x[i] max= v; x[p] max= v * 1.1",
        "x[i] *= v; x[p] *= v",
    ],
)
def test_writes(source):
    check(text(source, padding=-1, copy=True), (4,), (6,))


def test_writes_to_two_tensors_in_place():
    plan = text("t := a[i] * b[i]; a[i] += t; b[p] = t * v", padding=-1)
    check(lambda a, b, v: plan(a * 1, b * 1, v), (4,), (4,), (6,))


def test_ties_share_evenly():
    v = leaf(1.0, 5, 5, 2, 5, 2)
    assert gradients(ij.max(v, by=ij.groups([0, 0, 0, 1, 2, 1])).get(), v) == [
        [0, 0.5, 0.5, 0.5, 1, 0.5]
    ]
    x, u = leaf(5.0, 9), leaf(5.0, 5, 1, 5)
    assert gradients(ij.at(x)[[0, 0, 1, 0]].max(u, copy=True), x, u) == [
        [0.25, 1],
        [0.25, 0.25, 0, 0.25],
    ]
    assert gradients(ij.maximum(x, 5).get(), x) == [[0.5, 1]]


def test_products_with_zeros():
    x, v = leaf(2.0, 3, 0), leaf(0.0, 5, 0, 0, 7)
    got = gradients(ij.at(x)[[0, 0, 1, 1, 2]].multiply(v, copy=True), x, v)
    assert got == [[0, 0, 7], [10, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: ij.where(x > 0, ij.log(x), 0),
        lambda x: ij.sum(ij.log(x), where=x > 0),
        lambda x: ij.sum(ij.log(x), by=ij.groups([-1, -1, 0, -1])),
        lambda x: ij.log(ij.at(x, padding=-1)[[-1, 2]]),
        lambda x: ij.sum(ij.log(x)[:, None], axis=1)[2],
        lambda x: ij.max(ij.log(x), where=x > 0),
    ],
)
def test_what_takes_no_part_gives_nothing_even_if_its_slope_is_nan(make):
    x = leaf(0.0, -1, 2, math.nan)
    assert gradients(make(x).get(), x) == [[0, 0, 0.5, 0]]


def test_large_reductions_agree_with_pytorch(compiled):
    generator = torch.Generator().manual_seed(1)
    h = torch.randn(500, 32, generator=generator, requires_grad=True)
    src, dst = torch.randint(500, (2, 20_000), generator=generator)
    upstream = torch.randn(500, 32, generator=generator)
    for name, theirs in [("sum", "sum"), ("mean", "mean"), ("max", "amax")]:
        expected = torch.zeros(500, 32).scatter_reduce(
            0, dst[:, None].expand(-1, 32), h[src], theirs, include_self=False
        )
        (wanted,) = torch.autograd.grad(expected, h, upstream)
        for g in (ij.groups(dst, 500), ij.groups(dst, 500).prepare()):
            actual = getattr(ij, name)(ij.at(h)[src], by=g).get()
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
            torch.testing.assert_close(
                torch.autograd.grad(actual, h, upstream)[0], wanted, atol=1e-4, rtol=1e-4
            )


@pytest.mark.parametrize(
    "optimiser", [torch.optim.SGD, torch.optim.Adagrad, torch.optim.SparseAdam]
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_sparse_gradients_train_as_embedding_bag_does(optimiser):
    ours, theirs = leaves((9, 4))[0], leaves((9, 4))[0]
    plan = ij.compile("sum(table[i], by=segments(ptr))", sparse_grad=["table"])
    offsets = torch.tensor([0, 2, 2, 6])
    for table, bag in [
        (ours, lambda: plan(ours, ROWS, offsets)),
        (theirs, lambda: torch.embedding_bag(theirs, ROWS, offsets, False, 0, True, None, True)[0]),
    ]:
        stepper = optimiser([table], lr=0.1)
        for _ in range(2):
            stepper.zero_grad()
            (bag() ** 2).sum().backward()
            stepper.step()
    torch.testing.assert_close(ours, theirs)


def test_a_sparse_gradient_beside_a_dense_one_is_explained_without_an_upstream():
    x, v = (torch.ones(rows, 16, requires_grad=True) for rows in (9, len(ROWS)))
    report = ij.compile("x[i] * v", sparse_grad=["x"]).explain(x, ROWS, v, backward=True)
    assert "float32 (4, 16)" in report
    assert "float32 (6, 16)" in report


def test_a_sparse_gradient_is_coalesced_and_leaves_padding_out():
    (table,) = leaves((9, 2))
    view = ij.at(table, sparse_grad=True, padding=-1)
    (gradient,) = torch.autograd.grad((view[PADDED] + view[-2]).get().sum(), table)
    assert gradient.is_coalesced()
    assert gradient.indices().tolist() == [[1, 2, 3, 7]]
    assert gradient.values()[:, 0].tolist() == [1, 1, 2, 4]


def test_a_leaf_keeps_its_gradient_coalesced_only_while_it_is():
    (table,) = leaves((9, 2))
    view = ij.at(table, sparse_grad=True)
    view[[5, 1, 5]].get().sum().backward()
    assert table.grad.is_coalesced()
    table.grad = None
    other = torch.nn.functional.embedding(torch.tensor([1, 0, 1]), table, sparse=True)
    (view[[5, 1, 5]].get() + other).sum().backward()
    assert not table.grad.is_coalesced()
    assert table.grad.coalesce().values()[:, 0].tolist() == [1, 3, 2]


def test_explain_shows_the_backward_pass():
    q, k, v = leaves((3, 2), (4, 2), (4, 2))
    assert "gradient" in ATTEND.explain(OFFSETS, q, k, ROWS, v, backward=True)
    assert "gradient" not in ATTEND.explain(OFFSETS, q, k, ROWS, v)


def test_longer_plans_under_torch_compile():
    both = ij.compile("y[i] += x[i] * x[i]; z[i] max= x[i]")

    def model(q, k, v):
        y, z = both(k * 1, ROWS, v, k * 2)
        return ATTEND(OFFSETS, q, y, ROWS, z)

    inputs = leaves((3, 2), (4, 2), (4, 2))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert gradients(compiled(*inputs), *inputs) == gradients(model(*inputs), *inputs)


@pytest.mark.parametrize(
    ("source", "message"),
    [("sum(x, by=groups(i))", "give size"), ("sum(x, by=unique(i))", "unique")],
)
def test_torch_compile_needs_shapes_first(source, message):
    plan = ij.compile(source)
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x, i: plan(x, i), backend="aot_eager", fullgraph=True)(
            torch.ones(6), ROWS
        )
