"""Whole models through the torch.compile backend, and the backend inside Inductor."""

import logging
import subprocess
import sys

import pytest
import torch
import transformers
from backend_cases import Rewritten, assert_as_eager, floats, positions
from geometric import nn as geometric
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.utils import counters
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx.experimental.proxy_tensor import make_fx

from indexjit.torch._backend import IndexingPass

X, EDGES = floats(20, 8), positions(20, 2, 90)
EVERYTHING = {"indexjit.min_elements": 0}

LAYERS = {
    "gcn": lambda: geometric.GCNConv(8, 8),
    "sage-mean": lambda: geometric.SAGEConv(8, 8, aggr="mean"),
    "sage-max": lambda: geometric.SAGEConv(8, 8, aggr="max"),
    "gin": lambda: geometric.GINConv(torch.nn.Linear(8, 8), train_eps=True),
    "gat": lambda: geometric.GATConv(8, 4, heads=2),
}


@pytest.fixture(autouse=True, scope="module")
def _own_inductor_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield


@pytest.fixture(autouse=True)
def _fresh_graphs():
    torch.compiler.reset()
    torch.manual_seed(0)


def assert_same_training(compiled, layer, x, edges):
    outcomes = []
    for each in (compiled, layer):
        leaf = x.clone().requires_grad_()
        y = each(leaf, edges)
        outcomes.append((y, torch.autograd.grad(y.square().sum(), [leaf, *layer.parameters()])))
    torch.testing.assert_close(*outcomes)


def add_rows(x, edges):
    """All of it is one plan, so Inductor has no C++ to compile."""
    return x.index_add(0, edges[1], x[edges[0]])


@pytest.mark.parametrize("name", LAYERS)
def test_a_graph_layer_trains_without_an_array_of_messages(name):
    layer = LAYERS[name]().double()
    rewritten = Rewritten(layer)
    assert_same_training(rewritten, layer, X.relu(), EDGES)
    assert rewritten.left == []
    tensors = [each for node in rewritten.nodes if torch.is_tensor(each := node.meta.get("val"))]
    assert max(each.numel() for each in tensors) < 90 * 4


def test_a_language_model_has_the_same_loss_gradients_and_tokens():
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 8, "n_positions": 16, "vocab_size": 30}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    rewritten, tokens = Rewritten(model, check_bounds=True), positions(30, 2, 12)
    outcomes = []
    for each in (rewritten, model):
        output = each(tokens, labels=tokens, use_cache=False)
        gradients = torch.autograd.grad(output.loss, list(model.parameters()))
        outcomes.append((output.loss, gradients, output.logits.argmax(-1)))
    torch.testing.assert_close(*outcomes)
    assert any("+=" in plan for plan in rewritten.plans)

    at_usual_costs = Rewritten(model, dynamic=True, min_elements=32_768, check_bounds=True)
    with torch.no_grad():
        at_usual_costs(tokens, use_cache=False)
    assert len(at_usual_costs.plans) == 1  # The check of the tokens, and none of the positions.


def test_a_layer_trains_under_inductor_at_any_size(caplog):
    layer = LAYERS["sage-max"]().double()
    compiled = torch.compile(layer, backend="indexjit", dynamic=True, options=EVERYTHING)
    with caplog.at_level(logging.INFO, "indexjit"):
        assert_same_training(compiled, layer, X.relu(), EDGES)
        assert_same_training(compiled, layer, X[:11], EDGES[:, :50].contiguous() % 11)
    taken = [line for line in caplog.messages if line.startswith("took ")]
    assert len(taken) == 3
    assert "scatter_reduce" in taken[0]
    assert "max=" in taken[0]
    assert all("backward" in line for line in taken[1:])


def test_a_bad_index_raises_where_inductor_keeps_the_read():
    """The loop is large enough for Inductor's threads, among which a failed check is fatal."""

    def function(x, i):
        return x.index_select(0, i).cos()

    compiled, i = torch.compile(function, backend="indexjit"), positions(20, 50_000)
    assert_as_eager(compiled, function, X, i, gradients=False)
    for index in (20, -1):
        i[40_000] = index
        with pytest.raises(IndexError, match=f"index {index} "):
            compiled(X, i)


class Recorder(CustomGraphPass):
    def __init__(self):
        self.seen = []

    def __call__(self, graph):
        self.seen.append((torch._inductor.config.max_autotune, str(graph)))

    def uuid(self):
        return "recorder"


def test_inductor_gets_its_options_and_runs_the_users_pass_first():
    recorder = Recorder()
    options = {**EVERYTHING, "joint_custom_pre_pass": recorder}
    assert_as_eager(
        torch.compile(add_rows, backend="indexjit", options=options),
        add_rows,
        X,
        EDGES,
        gradients=False,
    )
    with torch._inductor.config.patch(joint_custom_pre_pass=recorder):
        torch.compile(lambda x: x.view(-1), backend="indexjit", mode="max-autotune-no-cudagraphs")(
            X
        )
    (tuned, graph), (tuned_by_mode, _) = recorder.seen
    assert (tuned, tuned_by_mode) == (False, True)
    assert "index_put" in graph


def test_graphs_are_cached_for_their_options_unless_the_log_is_on(caplog):
    def hits(**options):
        torch.compiler.reset()
        counters.clear()
        compiled = torch.compile(add_rows, backend="indexjit", options={**EVERYTHING, **options})
        assert_as_eager(compiled, add_rows, X, EDGES[:, :80], gradients=False)
        return counters["inductor"]["fxgraph_cache_hit"]

    assert [hits(), hits(), hits(**{"indexjit.check_bounds": False})] == [0, 1, 0]
    with caplog.at_level(logging.INFO):
        assert hits() == 1
    assert any("came from PyTorch's cache" in line for line in caplog.messages)
    with caplog.at_level(logging.INFO, "indexjit"):
        assert hits() == 0
    assert any(line.startswith("took index_add") for line in caplog.messages)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indexjit.size": 1}, "there is no option 'indexjit.size'"),
        ({"indexjit.check_bounds": "no"}, "must be of type bool"),
        ({"fastest": True}, "Unexpected optimization option fastest"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        torch.compile(add_rows, backend="indexjit", options=options)(X, EDGES)


def test_a_fresh_process_finds_the_backend_without_an_import():
    script = """if True:
        import sys, torch
        assert "indexjit" in torch.compiler.list_backends() and "indexjit" not in sys.modules
        add_rows = lambda x, i: x.index_add(0, i, x[i])
        x, i = torch.ones(50, 64), torch.arange(50).repeat(100)
        assert torch.equal(torch.compile(add_rows, backend="indexjit")(x, i), x * 101)
        info = sys.modules["indexjit"].cache_info()
        assert info.compiles + info.disk_hits > 0
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_table_that_is_overwritten_later_in_the_graph_still_trains():
    def function(table, w):
        rows = torch.nn.functional.embedding(EDGES[0], table) * w[:, None]
        result = torch.zeros_like(table).index_add(0, EDGES[1], rows)
        table.mul_(2)
        return result

    gradients = []
    for each in (function, torch.compile(function, backend="indexjit", options=EVERYTHING)):
        w, table = floats(90).requires_grad_(), X.clone().requires_grad_().clone()
        gradients.append(torch.autograd.grad(each(table, w).sum(), w))
    torch.testing.assert_close(*gradients)


def test_the_score_function_of_flex_attention_gets_no_plan():
    """Inductor inlines that graph, whose first inputs are a score and four positions."""

    def score_mod(score, batch, head, query, key, bias):
        return score + torch.ops.aten.index(bias, [key[None]])[0]

    scalars = [torch.tensor(0.0), *(torch.tensor(0) for _ in range(4))]
    graph = make_fx(score_mod, tracing_mode="fake")(*scalars, torch.ones(3)).graph
    IndexingPass(min_elements=0)(graph)
    assert "indexjit" not in str(graph)


def test_the_cpp_wrapper_leaves_the_graph_to_inductor_and_says_so(caplog, monkeypatch):
    seen = []

    def compile_fx(module, inputs, config_patches, **_):
        seen.append(config_patches)
        return module.forward

    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", compile_fx)
    torch.compile(add_rows, backend="indexjit", options={"cpp_wrapper": True})(X, EDGES)
    assert seen == [{"cpp_wrapper": True}]
    assert "C++ wrapper can't call a plan" in caplog.text
