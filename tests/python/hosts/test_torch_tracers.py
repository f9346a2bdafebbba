"""Dispatch modes, tracers, wrapping subclasses, saved programs and the profiler."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from differentiable_cases import TEXTS, Case
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import indexjit as ij
import indexjit.torch
from indexjit._core import Recipe

READ = ij.compile("x[i]")


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.append(function.name())
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_a_traced_graph_is_replayed_on_other_values(mode, pre_dispatch):
    def function(x, i):
        return READ(x, i), ij.at(x * 1)[i].add(ij.at(x)[i] * 2)

    traced = make_fx(function, tracing_mode=mode, pre_dispatch=pre_dispatch)
    graph = traced(torch.zeros(3), torch.tensor([1, 1]))
    results = graph(torch.tensor([10.0, 20, 30]), torch.tensor([2, 0]))
    assert [each.tolist() for each in results] == [[30, 10], [30, 20, 90]]


@pytest.mark.parametrize("text", TEXTS)
def test_both_passes_are_traced(text):
    case = Case(text, torch.as_tensor)

    def gradients(*arguments):
        inputs = [each for each in arguments if each.requires_grad]
        loss = sum(each.square().sum() for each in case.results(*arguments))
        return torch.autograd.grad(loss, inputs)

    first = [each.requires_grad_(each.is_floating_point()) for each in case.arguments()]
    graph = make_fx(gradients, tracing_mode="symbolic")(*first)
    second = [
        case.batch_of(name)[1].requires_grad_(name in case.names) for name in case.plan.parameters
    ]
    assert_close(graph(*second), gradients(*second))


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_trace_records_the_call():
    def function(x, i):
        z = torch.ones(3)
        ij.at(z)[i].add(READ(x, i))
        return z

    traced = torch.jit.trace(function, (torch.zeros(3), torch.tensor([1, 1])))
    assert traced(torch.tensor([10.0, 20, 30]), torch.tensor([2, 0])).tolist() == [11, 1, 31]


def test_an_inference_tensor_is_an_index_under_a_mode():
    with torch.inference_mode():
        rows = torch.tensor([1, 1])
    x = torch.ones(2, requires_grad=True)
    with Recording():
        READ(x, rows).sum().backward()
    assert x.grad.tolist() == [0, 2]


def test_a_mode_sees_reads_writes_and_a_backward_pass_recorded_before_it():
    x, out = torch.arange(3.0, requires_grad=True), torch.zeros(2)
    loss = READ(x, [2, 2]).sum()
    with Recording() as mode:
        assert ij.at(x.detach())[x.detach() > 0].get(out=out) is out
        assert ij.at(out)[np.array([0, 0])].add(1.5) is out
        loss.backward()
    ours = [name for name in mode.names if name.startswith("indexjit")]
    assert ours == ["indexjit::run", "indexjit::write", "indexjit::run"]
    assert (out.tolist(), x.grad.tolist()) == ([4, 2], [0, 0, 2])


def test_numpy_results_stay_so_under_a_mode():
    table, rows = np.arange(3.0), torch.tensor([2, 0])
    with Recording():
        assert ij.at(table)[rows].add(1) is table
        assert type(READ(table, rows)) is type(np.asarray(ij.at(rows))) is np.ndarray
    assert table.tolist() == [1, 1, 3]


def test_fake_tensors_give_types_and_errors():
    with FakeTensorMode():
        x, i = torch.empty(10**6, 10**6, dtype=torch.bfloat16), torch.empty(5, dtype=torch.int32)
        y = ij.sum(ij.at(x)[i, ::2], by=ij.groups(i, 7)).get()
        assert (y.shape, y.dtype) == ((7, 500_000), torch.bfloat16)
        with pytest.raises(ValueError, match="shapes must be known first"):
            ij.sum(x[:5], by=ij.groups(i)).get()


def test_a_subclass_that_wraps_tensors_handles_the_operator():
    both = READ(TwoTensor(torch.arange(3.0), -torch.arange(3.0)), torch.tensor([2, 1]))
    assert (both.a.tolist(), both.b.tolist()) == ([2, 1], [-2, -1])


def test_the_rows_of_an_edge_index_are_indices_and_labels():
    from geometric import EdgeIndex

    src, dst = EdgeIndex([[2, 0, 2], [1, 1, 0]], sparse_size=(3, 3))
    h = torch.arange(3.0, requires_grad=True)
    assert ij.groups(dst).size == 2
    for by in (ij.groups(dst), ij.groups(dst).prepare()):
        sums = ij.sum(ij.at(h)[src], by=by).get()
        assert (type(sums), sums.tolist()) == (torch.Tensor, [2, 2])
        assert torch.autograd.grad(sums.sum(), h)[0].tolist() == [1, 0, 2]


def test_calls_show_in_the_profiler():
    x = torch.ones(3, requires_grad=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ij.at(READ(x, [0, 1]))[[0]].add(x[:1]).sum().backward()
        with pytest.raises(IndexError):
            READ(x, [3])
    names = [event.name for event in profile.events() if event.name.startswith("indexjit::")]
    assert names == [f"indexjit::{n}" for n in ("get", "add", "backward", "backward", "get")]


def test_watchers_are_noticed_between_plain_calls():
    x, i = torch.arange(3.0), torch.tensor([2, 0])
    for _ in range(2):
        READ(x, i)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            READ(x, i)
        assert "indexjit::get" in [event.name for event in profile.events()]
        READ(x, i)
        with forward_ad.dual_level():
            result = READ(forward_ad.make_dual(x, 2 * x), i)
            assert forward_ad.unpack_dual(result).tangent.tolist() == [4, 0]
        READ(x, i)
        traced = make_fx(lambda x, i: READ(x, i), pre_dispatch=True)(x, i)
        assert traced(x + 1, i).tolist() == [3, 1]


class Layer(torch.nn.Module):
    def forward(self, h, src, dst):
        by = ij.groups(dst, h.shape[0])
        return ij.at(READ(h, src))[0].set(1) + ij.mean(ij.at(h)[src], by=by, empty=0)[dst].get()


def test_an_exported_program_opens_in_a_new_process_and_takes_other_shapes(tmp_path):
    nodes, edges = torch.export.Dim("nodes"), torch.export.Dim("edges")
    example = torch.ones(4, 2), torch.tensor([0, 1, 2]), torch.tensor([1, 1, 3])
    program = torch.export.export(
        Layer(), example, dynamic_shapes=({0: nodes}, {0: edges}, {0: edges}), strict=False
    )
    other = torch.arange(12.0).reshape(6, 2), torch.tensor([5, 1, 2, 0]), torch.tensor([5, 5, 0, 1])
    assert_close(program.run_decompositions().module()(*other), Layer()(*other))
    torch.export.save(program, tmp_path / "layer.pt2")
    torch.save((other, Layer()(*other)), tmp_path / "case.pt")
    script = (
        "import torch, indexjit.torch\n"
        "arguments, expected = torch.load('case.pt')\n"
        "assert torch.equal(torch.export.load('layer.pt2').module()(*arguments), expected)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


class FirstRelease(torch.nn.Module):
    """The operators and keys that version 0.1 saved for two plans."""

    def forward(self, out, x, i):
        torch.ops.indexjit.update(out, '["out[i] += k * x[i]", {}]', "ttit", [i, x], [2], [])
        key = '["y[i + 1, 1:]", {"mode": "fill"}]'
        read = torch.ops.indexjit.evaluate(key, "tt", [out, i], [], [])
        return read, torch.ops.indexjit.differentiate(read, [0], key, "tt", [out, i], [], [])[0]


def test_the_operators_of_the_first_release_are_saved_opened_and_run(tmp_path):
    out, x, i = torch.zeros(3, 2), torch.arange(6.0).reshape(3, 2), torch.tensor([2, 2, 0, 1])
    torch.export.save(torch.export.export(FirstRelease(), (out.clone(), x, i)), tmp_path / "a.pt2")
    read, gradient = torch.export.load(tmp_path / "a.pt2").module()(out, x, i)
    assert out.tolist() == [[0, 2], [4, 6], [16, 20]]
    assert (read.tolist(), gradient[:, 1].tolist()) == ([[0], [0], [6], [20]], [0, 6, 20])
    call = "str key, str kinds, Tensor[] tensors, SymInt[] integers, float[] reals"
    schemas = [
        str(getattr(torch.ops.indexjit, name).default._schema).removeprefix("indexjit::")
        for name in ("evaluate", "update", "differentiate")
    ]
    assert schemas == [
        f"evaluate({call}) -> Tensor",
        f"update(Tensor(a0!) destination, {call}) -> ()",
        f"differentiate(Tensor upstream, SymInt[] wanted, {call}) -> Tensor[]",
    ]


# Format 1 of `mean(at(x, padding=-1)[i, j] * 0.5, by=groups(d, 2))`.
KEY = (
    "indexjit/1 0 0 0 0 | 0 | 5 argument 0 argument 0 argument 0 constant 1 number 0 - 34359738371 "
    "4602678819172646912 0 0 0 0 argument 0 | 17 operand 0 at 1 144 -1 operand 1 operand 2 [] 3 0 "
    "operand 3 op multiply None operand 4 int 2 int 0 call 3 groups None int 0 None None "
    "call 7 mean"
)


def test_a_stored_key_keeps_its_meaning():
    arguments = [torch.arange(6.0).reshape(3, 2), *torch.tensor([[2, -1], [1, 0], [1, 1]])]
    (means,) = torch.ops.indexjit.run(KEY + " | 0", "tttt", arguments, [], [])
    assert_close(means, torch.tensor([torch.nan, 2.5]), equal_nan=True)
    assert Recipe.from_key(KEY + " | 0").key == KEY + " | 0"


@pytest.mark.parametrize(
    ("text", "intact", "damaged"),
    [("x + 1", "op add", "op load"), ("x + 1", "op add", "op segment"),
     ("x[[1, 2]]", " 1 2 1 8 16 ", " 1 3 1 8 16 "), ("x[[1, 2]]", " 1 2 1 8 16 ", " 1 2 1 9 16 ")],
)  # fmt: skip
def test_a_key_that_would_read_astray_is_refused(text, intact, damaged):
    key = Recipe.of_plan(ij.compile(text)).key
    assert intact in key
    with pytest.raises(ValueError, match="damaged"):
        Recipe.from_key(key.replace(intact, damaged))


def test_a_damaged_or_newer_key_is_refused():
    with pytest.raises(ValueError, match="by a newer indexjit"):
        Recipe.from_key(KEY.replace("indexjit/1", "indexjit/2") + " | 0")
    words = (KEY + " | 0").split()
    for at in range(len(words)):
        with pytest.raises(ValueError, match="damaged"):
            Recipe.from_key(" ".join(words[:at] + words[at + 1 :]))
