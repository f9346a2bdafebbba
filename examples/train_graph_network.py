"""Trains a graph network to tell which club each member of Zachary's karate club joined.

Only the two leaders are labelled. The network trains twice from the same weights, passing its
messages with indexjit and with plain PyTorch, and the losses are printed side by side.
"""

from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import torch
from torch import Tensor, nn

import indexjit as ij

EPOCHS = 60
HIDDEN = 16
LEADERS = [0, 33]

Propagate = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]

# Gathers, scales and scatters in one kernel, and is differentiable in out, w and h.
with_indexjit = ij.compile("out[dst] += w[:, None] * h[src]")


def with_pytorch(out: Tensor, dst: Tensor, w: Tensor, h: Tensor, src: Tensor) -> Tensor:
    return out.index_add_(0, dst, w[:, None] * h[src])


class Graph(NamedTuple):
    src: Tensor
    dst: Tensor
    weights: Tensor
    clubs: Tensor


def karate_club() -> Graph:
    graph = nx.karate_club_graph()
    src, dst = torch.tensor([*graph.to_directed().edges, *((node, node) for node in graph)]).T
    degrees = torch.bincount(dst)
    clubs = torch.tensor([int(club == "Officer") for _, club in graph.nodes(data="club")])
    return Graph(src, dst, (degrees[src] * degrees[dst]).rsqrt(), clubs)


class Network(nn.Module):
    """Two graph convolutions, which learn the edges' weights too."""

    def __init__(self, graph: Graph, propagate: Propagate) -> None:
        super().__init__()
        self.graph, self.propagate = graph, propagate
        self.features = nn.Parameter(0.1 * torch.randn(len(graph.clubs), HIDDEN))
        self.weights = nn.Parameter(graph.weights.clone())
        self.classify = nn.Linear(HIDDEN, 2, bias=False)

    def convolve(self, h: Tensor) -> Tensor:
        return self.propagate(torch.zeros_like(h), self.graph.dst, self.weights, h, self.graph.src)

    def forward(self) -> Tensor:
        return self.convolve(self.classify(self.convolve(self.features).tanh()))


def train(graph: Graph, propagate: Propagate) -> tuple[list[float], float]:
    """The loss of each epoch, and the share of members whose club the network then gets right."""
    torch.manual_seed(0)
    network = Network(graph, propagate)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.3)
    losses = []
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(network()[LEADERS], graph.clubs[LEADERS])
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses, (network().argmax(1) == graph.clubs).float().mean().item()


def main() -> None:
    graph = karate_club()
    (ours, our_accuracy), (theirs, their_accuracy) = (
        train(graph, propagate) for propagate in (with_indexjit, with_pytorch)
    )
    print(f"{'epoch':>8} {'indexjit':>10} {'PyTorch':>10}")
    for epoch in range(0, EPOCHS, 10):
        print(f"{epoch:8} {ours[epoch]:10.6f} {theirs[epoch]:10.6f}")
    print(f"accuracy {our_accuracy:10.0%} {their_accuracy:10.0%}")


if __name__ == "__main__":
    main()
