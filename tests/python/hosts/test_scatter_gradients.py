"""The gradients of indexjit.torch.scatter, and its functions inside torch.compile."""

import math

import pytest
import scatter_model as model
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import indexjit.torch.scatter as ts

SEEDS = range(20)


def distinct(shape, seed):
    """Positive numbers without ties, so that every function is smooth around them."""
    generator, count = torch.Generator().manual_seed(seed), math.prod(shape)
    ranks = torch.randperm(count, generator=generator).double().view(shape)
    return ((ranks + torch.rand((), generator=generator)) / max(count, 1) + 0.5).requires_grad_()


def check(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


def by_labels(name):
    def function(call, src, **more):
        if name in ("sum", "mul", "mean", "min", "max"):
            return ts.scatter(src, call.index, call.dim, dim_size=call.size, reduce=name, **more)
        return getattr(ts, f"scatter_{name}")(src, call.index, call.dim, dim_size=call.size, **more)

    return function


def nonempty(make, **options):
    calls = [(seed, make(seed, **options)) for seed in SEEDS]
    return [(seed, call) for seed, call in calls if call.src.numel() and call.size]


@pytest.mark.parametrize(
    "name", ["sum", "mul", "mean", "min", "max", "std", "logsumexp", "softmax", "log_softmax"]
)
def test_scatter_is_twice_differentiable(name, interpreted):
    function = by_labels(name)
    for seed, call in nonempty(model.labelled):
        src, out = distinct(call.src.shape, seed), distinct(call.totals_shape, seed + 100)
        check(lambda src, call=call: function(call, src), src)
        if "softmax" not in name:
            check(lambda src, out, call=call: function(call, src, out=out.clone()), src, out)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_segments_are_twice_differentiable(reduce, interpreted):
    for function, calls in (
        (ts.segment_coo, nonempty(model.labelled, coo=True)),
        (ts.segment_csr, nonempty(model.segmented)),
    ):
        for seed, call in calls:
            src = distinct(call.src.shape, seed)
            check(lambda src, f=function, i=call.index: f(src, i, reduce=reduce), src)


def test_gathers_are_twice_differentiable(interpreted):
    for function, calls in (
        (ts.gather_coo, nonempty(model.labelled, coo=True)),
        (ts.gather_csr, nonempty(model.segmented)),
    ):
        for seed, call in calls:
            totals, out = distinct(call.totals_shape, seed), distinct(call.src.shape, seed)
            check(lambda t, out, f=function, i=call.index: f(t, i, out.clone()), totals, out)


@pytest.mark.parametrize("best", ["min", "max"])
def test_the_first_of_tied_elements_gets_the_whole_gradient(best, tier):
    for seed in range(40 if tier == "interpreter" else 3):
        labels, segments = model.labelled(seed), model.segmented(seed)
        for call in (labels, segments):
            src = call.src.clone().requires_grad_()
            if call is labels:
                values = ts.scatter(src, call.index, call.dim, None, call.size, best)
            else:
                values = ts.segment_csr(src, call.index, reduce=best)
            upstream, expected = distinct(call.totals_shape, seed).detach(), torch.zeros_like(src)
            expected_values, arg = call.extremes(best)
            for point in model.points(call.totals_shape):
                if arg[point] < src.shape[call.dim]:
                    expected[model.moved(point, call.dim, arg[point])] = upstream[point]
            assert_close(values, expected_values)
            assert_close(torch.autograd.grad(values, src, upstream)[0], expected)


def gradient(function, values, *arguments, **named):
    src = torch.tensor(values, requires_grad=True)
    return torch.autograd.grad(function(src, *arguments, **named).sum(), src)[0].tolist()


def test_gradients_stay_finite_at_the_edges():
    index, low = torch.tensor([0, 0, 2, 2]), -math.inf
    assert gradient(ts.scatter_mul, [0.0, 3.0, 0.0, 0.0], index) == [3, 0, 0, 0]
    assert gradient(ts.scatter_std, [1.0, 1.0, 5.0], index[:3]) == [0, 0, 0]
    assert gradient(ts.scatter_logsumexp, [low, low, low, 2.0], index) == [0, 0, 0, 1]
    out = torch.full((3,), low)
    assert gradient(ts.scatter_logsumexp, [low, low, low, 2.0], index, out=out) == [0, 0, 0, 1]


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_a_tensor_without_elements_has_a_gradient(reduce):
    src, none = torch.ones(0, 0, 4, requires_grad=True), torch.zeros(0, dtype=torch.int64)
    for result in (
        ts.scatter(src, none, 0, reduce=reduce),
        ts.segment_coo(src, none, reduce=reduce),
        ts.segment_csr(src, none, reduce=reduce),
        ts.gather_coo(src, none),
        ts.gather_csr(src, none),
    ):
        assert result.shape == src.shape
        assert torch.autograd.grad(result.sum(), src)[0].shape == src.shape


def test_a_result_can_be_changed_in_place():
    index = torch.tensor([0, 0, 1])
    for reduce in ("sum", "mul", "mean", "max"):
        for shape in ((3,), (2, 2, 3)):
            src = distinct(shape, 0)
            assert gradcheck(lambda src, r=reduce: ts.scatter(src, index, reduce=r).mul_(2), src)


@pytest.mark.parametrize("reduce", ["sum", "mul", "mean", "max"])
def test_out_may_be_a_view_of_a_tensor_without_a_gradient(reduce):
    def function(src):
        whole = torch.ones(4, dtype=torch.float64)
        ts.scatter(src, torch.tensor([0, 0, 1]), out=whole[1:], reduce=reduce)
        return whole

    check(function, distinct((3,), 0))


LABELS = torch.tensor([0, 0, 1, 3, 3, 3])
CELLS = torch.stack([LABELS, LABELS.flip(0), LABELS // 2], 1)
INDPTR = torch.tensor([0, 2, 3, 3, 6])
ROW_OFFSETS = torch.tensor([[0, 2, 3, 3, 6], [1, 1, 4, 5, 5], [0, 6, 6, 6, 6]])

TRACED = {
    "scatter": lambda x: [
        *(ts.scatter(x, LABELS, 0, None, 5, r) for r in ("sum", "mul", "mean", "min")),
        *ts.scatter_max(x, LABELS, 0, dim_size=5),
        ts.scatter_mean(x.long(), LABELS, 0, dim_size=5),
    ],
    "broadcasts": lambda x: [
        ts.scatter_sum(x, LABELS[:, None].expand(6, 3), 0, dim_size=5),
        ts.scatter_mean(x.T[None], LABELS, dim_size=5),
        *ts.scatter_max(x, CELLS, 0, dim_size=5),
    ],
    "out": lambda x: [
        ts.scatter(x, LABELS, 0, x[:5] / 2, reduce=r) for r in ("sum", "mul", "mean", "max")
    ],
    "composite": lambda x: [
        function(x, LABELS, 0, dim_size=5)
        for function in (
            ts.scatter_std,
            ts.scatter_logsumexp,
            ts.scatter_softmax,
            ts.scatter_log_softmax,
        )
    ],
    "segments": lambda x: [
        ts.segment_coo(x, LABELS, dim_size=4, reduce="mean"),
        ts.segment_csr(x, INDPTR, reduce="max"),
        ts.segment_csr(x.T, ROW_OFFSETS),
        ts.gather_coo(x, LABELS),
        ts.gather_csr(x[:4], INDPTR, torch.zeros_like(x)),
    ],
}


@pytest.mark.parametrize("function", TRACED.values(), ids=TRACED)
def test_functions_trace_into_one_graph(function):
    torch.compiler.reset()
    outcomes = []
    for each in (function, torch.compile(function, fullgraph=True, backend="aot_eager")):
        x = distinct((6, 3), 0)
        results = each(x)
        loss = sum(result.square().sum() for result in results)
        outcomes.append((results, torch.autograd.grad(loss, x)))
    assert_close(*outcomes)


def test_one_graph_takes_all_sizes():
    def pooled(x, index, size, indptr):
        return [
            *(ts.scatter(x, index[:, 0], 0, None, size, reduce) for reduce in ("mean", "max")),
            ts.scatter_sum(x, index, 0, dim_size=size),
            ts.segment_csr(x, indptr),
        ]

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    traced = torch.compile(pooled, fullgraph=True, dynamic=True, backend=counter)
    for length, size in ((7, 4), (9, 5), (11, 8)):
        index = torch.randint(size, (length, 3), generator=torch.Generator().manual_seed(0))
        arguments = distinct((length, 3), 0), index, size, torch.arange(size + 1)
        assert_close(traced(*arguments), pooled(*arguments))
    assert counter.frame_count == 1


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("name", ["scatter", "broadcasts", "out", "composite"])
def test_functions_take_the_transforms(name):
    def function(x):
        return tuple(each for each in TRACED[name](x) if each.is_floating_point())

    x = distinct((6, 3), 0).detach()
    expected = torch.autograd.functional.jacobian(function, x)
    assert_close(torch.func.jacrev(function)(x), expected)
    assert_close(torch.func.jacfwd(function)(x), expected)
