"""Times unchanged PyTorch models with `backend="indexjit"`: python models.py [PREFIX ...]

The `graph` jobs are PyTorch Geometric's own layers, forward and backward, on 20,000 nodes, 300,000
edges and a width of 64. The `text` job is greedy decoding with DistilGPT2, which it downloads.
Everything runs on two threads, and is first checked against eager PyTorch.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable

import run
import torch

import indexjit as ij

NODES, EDGES, WIDTH = 20_000, 300_000, 64
THREADS, ROUNDS, WARM_CALLS = 2, 7, 3
BACKENDS = ("eager", "inductor", "indexjit")


def with_backend(model: Callable, backend: str) -> Callable:
    return model if backend == "eager" else torch.compile(model, backend=backend)


def graph_layer(build: Callable) -> dict[str, Callable]:
    vars(torch.jit).setdefault("script", lambda function: function)  # Newer PyTorch lacks it.
    import torch_geometric.nn

    layer = build(torch_geometric.nn)
    x, upstream = torch.randn(NODES, WIDTH, requires_grad=True), torch.randn(NODES, WIDTH)
    edges = torch.randint(NODES, (2, EDGES))

    def stepping(model: Callable) -> Callable:
        def step() -> tuple:
            y = model(x, edges)
            return y.detach(), *torch.autograd.grad(y, [x, *layer.parameters()], upstream)

        return step

    steps = {backend: stepping(with_backend(layer, backend)) for backend in BACKENDS}
    expected = steps["eager"]()
    for backend in BACKENDS[1:]:
        for got, wanted in zip(steps[backend](), expected, strict=True):
            # Not element by element: a rounding can flip a ReLU, and with it one row's gradient.
            if not (got - wanted).norm() <= 1e-3 * wanted.norm():
                raise SystemExit(f"{backend} returned a wrong result")
    return steps


def decoding() -> dict[str, Callable]:
    import transformers

    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokenise = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenise("An array is indexed by", return_tensors="pt").input_ids

    def greedy(model: Callable) -> Callable:
        @torch.no_grad()
        def decode() -> list:
            tokens = prompt
            for _ in range(8):
                logits = model(tokens, use_cache=False, logits_to_keep=1).logits
                tokens = torch.cat([tokens, logits.argmax(-1)], 1)
            return tokens.tolist()

        return decode

    calls = {backend: greedy(with_backend(model, backend)) for backend in BACKENDS}
    for backend in BACKENDS[1:]:
        if calls[backend]() != calls["eager"]():
            raise SystemExit(f"{backend} gave other tokens")
    return calls


def perceptron() -> torch.nn.Module:
    linear = torch.nn.Linear
    return torch.nn.Sequential(linear(WIDTH, WIDTH), torch.nn.ReLU(), linear(WIDTH, WIDTH))


JOBS = {
    "graph/gcn": lambda: graph_layer(lambda nn: nn.GCNConv(WIDTH, WIDTH)),
    "graph/sage-mean": lambda: graph_layer(lambda nn: nn.SAGEConv(WIDTH, WIDTH, aggr="mean")),
    "graph/sage-max": lambda: graph_layer(lambda nn: nn.SAGEConv(WIDTH, WIDTH, aggr="max")),
    "graph/gin": lambda: graph_layer(lambda nn: nn.GINConv(perceptron())),
    "graph/gat": lambda: graph_layer(lambda nn: nn.GATConv(WIDTH, WIDTH // 4, heads=4)),
    "text/distilgpt2": decoding,
}


def measure(calls: dict[str, Callable]) -> dict[str, float]:
    """The median of each contender's rounds, which they take in turn."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        run.seconds_per_call(call, WARM_CALLS)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(run.SETTLE_SECONDS)
            samples[name].append(run.seconds_per_call(call, 2))
    return {name: statistics.median(times) for name, times in samples.items()}


def main() -> None:
    torch.set_num_threads(THREADS)
    ij.set_num_threads(THREADS)
    graph_leads = []
    for name, build in JOBS.items():
        if name.startswith(tuple(sys.argv[1:]) or ""):
            torch.compiler.reset()  # The layers share code, whose recompiles would add up.
            torch.manual_seed(0)
            times = measure(build())
            lead = run.lead_over_all(times)
            columns = "".join(f"{each:>10} {times[each] * 1e3:7.1f} ms" for each in BACKENDS)
            print(f"{name:18}{columns} {lead:6.2f} x", flush=True)
            graph_leads += [lead] * name.startswith("graph/")
    if graph_leads:
        mean = statistics.geometric_mean(graph_leads)
        print(f"graph: {mean:.2f} x in the geometric mean, and at least {min(graph_leads):.2f} x")


if __name__ == "__main__":
    main()
