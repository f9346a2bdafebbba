"""Plans inside torch.compile(fullgraph=True)."""

import copy

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import indexjit as ij

ROWS = torch.tensor([3, 0, 3, -1, 1])
OTHERS = torch.tensor([1, 1, 2, 0, 3])
STEP = ij.compile("out[dst] += w[:, None] * h[src]")


@pytest.fixture(autouse=True)
def _fresh_graphs():
    torch.compiler.reset()


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def tensors(*shapes, requires_grad=False):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(s, generator=generator).requires_grad_(requires_grad) for s in shapes]


def assert_same_training(function, traced, *shapes):
    results = []
    for each in (function, traced):
        inputs = tensors(*shapes, requires_grad=True)
        result = each(*inputs)
        results.append((result, torch.autograd.grad(result.square().sum(), inputs)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("text", "options", "more"),
    [
        ("x[i]", {}, ()),
        ("x[i, k:][:, [0, 0]].T * a + b", {}, (1, 0.5, True)),
        ("x[i + 2]", {"mode": "fill", "fill_value": float("-inf")}, ()),
        ("x[None][0, :, i % 3]", {"dialect": "numpy"}, ()),
        ("x.oindex[i, i // 2] * z", {}, (2j,)),
    ],
)
def test_a_read_has_the_type_and_values_of_an_eager_one(text, options, more):
    plan = ij.compile(text, **options)

    def function(x):
        y = plan(x, ROWS, *more)
        return y, y.new_zeros(y.shape)  # The tracer builds this from the inferred type alone.

    (x,) = tensors((4, 3))
    torch.testing.assert_close(compiled(function)(x), function(x), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("x[i] * v[k]", lambda plan, x, v: plan(x, ROWS, k=1, v=v)),
        ("x[i] = v", lambda plan, x, v: plan(x * 1, ROWS, v)),
        ("x[i] += v * x[j] * a", lambda plan, x, v: plan(x * 1, ROWS, v, OTHERS, 0.5)),
    ],
)
def test_gradients_match_eager_ones(text, call):
    plan = ij.compile(text)

    def function(x, v):
        return call(plan, x, v)

    assert_same_training(function, compiled(function), (4, 3), (5, 3))


def test_a_layer_trains_under_inductor(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    read = ij.compile("x[i]")

    def layer(out, w, h):
        return read(STEP(out.clone(), ROWS, w, h, OTHERS), OTHERS).tanh()

    assert_same_training(layer, compiled(layer, "inductor"), (4, 3), (5,), (4, 3))


def test_a_module_with_a_plan_is_copied_compiled_and_exported():
    class Lookup(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.read = ij.compile("table[rows] * scale")
            self.table = torch.nn.Parameter(*tensors((4, 3)))

        def forward(self, rows):
            return self.read(self.table, rows, 0.5)

    module = Lookup()
    expected = module.table[ROWS] * 0.5
    assert torch.equal(compiled(copy.deepcopy(module), dynamic=True)(ROWS), expected)
    assert torch.equal(torch.export.export(module, (ROWS,), strict=True).module()(ROWS), expected)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_write_without_gradients_is_in_place(backend):
    plan = ij.compile("cache[mask, at] max= v")
    cache, mask = torch.zeros(3, 2), torch.tensor([True, False, True])
    assert (
        compiled(lambda *args: plan(*args), backend)(cache, mask, 1, torch.tensor([4.0, -1.0]))
        is cache
    )
    assert cache.tolist() == [[0, 4], [0, 0], [0, 0]]


def test_one_graph_serves_all_sizes_and_offsets():
    plan, counter = ij.compile("x[i, k:] + y[:, None]"), CompileCounterWithBackend("aot_eager")
    traced = compiled(lambda *args: torch.ones_like(r := plan(*args)) * r, counter, dynamic=True)
    for rows, width, count, start in [(9, 11, 5, 2), (6, 20, 7, 3), (30, 8, 12, 4)]:
        x, y = tensors((rows, width), (count,))
        i = torch.arange(count) % rows
        assert torch.equal(traced(x, i, start, y), x[i, start:] + y[:, None])
    assert counter.frame_count == 1


def test_a_symbolic_extent_that_is_one_still_broadcasts():
    plan = ij.compile("x[2:] + y")
    traced = compiled(lambda x, y: torch.ones(plan(x, y).shape), dynamic=True)
    assert traced(*tensors((3,), (5,))).shape == (5,)


def test_a_graph_is_not_reused_for_another_plan():
    traced, x = compiled(lambda plan, x: plan(x)), torch.arange(4)
    assert traced(ij.compile("x[1:]"), x).tolist() == [1, 2, 3]
    assert traced(ij.compile("x[:1]"), x).tolist() == [0]


def test_a_bad_index_raises_when_the_graph_runs():
    plan = ij.compile("x[i]")
    with pytest.raises(IndexError, match="index 3 "):
        compiled(lambda x: plan(x, ROWS))(torch.ones(2))


@pytest.mark.parametrize(
    ("text", "argument", "message"),
    [
        ("x[i]", torch.tensor([True, False]), "through a mask"),
        ("x[i]", np.array([0]), "tensors and numbers"),
        ("x[i]", [0], "tensors and numbers"),
        ("x[i, j]", 0, "missing the argument 'j'"),
        ("sum(x, by=groups(i))", torch.tensor([0, 1]), "give size"),
    ],
)
def test_what_can_not_be_traced_says_why(text, argument, message):
    plan = ij.compile(text)
    with pytest.raises(Exception, match=message):
        compiled(lambda x: plan(x, argument))(torch.ones(2))


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace the builtin `indexjit")
def test_a_view_runs_between_graphs():
    def function(x):
        return ij.at(x * 2)[ROWS].get() + 1

    assert_same_training(function, torch.compile(function, backend="aot_eager"), (4, 3))


def test_the_traceable_call_also_runs_eagerly():
    assert ij.compile("x[i]").__call__(torch.arange(4), i=ROWS).tolist() == [3, 0, 3, 3, 1]


def test_a_call_with_a_list_or_out_runs_between_graphs():
    plan, x, out = ij.compile("x[m]"), torch.tensor([1.0, -2, 3]), torch.zeros(2)

    def function(x, out):
        return plan(x, [True, False, True]) * plan(x, x > 0, out=out)

    assert torch.compile(function, backend="aot_eager")(x, out).tolist() == [1, 9]
    assert out.tolist() == [1, 3]


def test_the_sizes_of_groupings_and_ranges_may_be_dynamic():
    plan = ij.compile("sum(x, by=groups(i, n + 1)) * arange(n + 1)[:, None]")
    counter = CompileCounterWithBackend("aot_eager")
    traced = compiled(lambda x, n: plan(x, OTHERS, n), counter, dynamic=True)
    (x,) = tensors((5, 2))
    for size in (6, 7, 9):
        torch.testing.assert_close(traced(x, size), plan(x, OTHERS, size))
    assert counter.frame_count == 1
