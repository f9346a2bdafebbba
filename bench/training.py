"""Times a training step's forward and backward pass beside eager PyTorch: python training.py

The graph is that of `fused/message-passing`, without weights as there, and with a weight per edge.
Each contender's results are checked first. The last column is its time over indexjit's.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from workloads import zipf

import indexjit as ij

NODES, EDGES, WIDTH = 169_343, 1_166_243, 64
ROUNDS = 5
SETTLE_SECONDS = 0.02  # lets the previous contender's spinning threads park

Forward = Callable[..., torch.Tensor]


def jobs(dst: torch.Tensor, src: torch.Tensor) -> dict[str, dict[str, Forward]]:
    plain = ij.compile("out[dst] += h[src]")
    weighted = ij.compile("out[dst] += w[:, None] * h[src]")
    return {
        "message-passing": {
            "indexjit": lambda out, h: plain(out, dst, h, src),
            "torch": lambda out, h: out.index_put_((dst,), h[src], accumulate=True),
            "torch.index_add": lambda out, h: out.index_add_(0, dst, h.index_select(0, src)),
        },
        "weighted-message-passing": {
            "indexjit": lambda out, h, w: weighted(out, dst, w, h, src),
            "torch": lambda out, h, w: out.index_put_((dst,), w[:, None] * h[src], accumulate=True),
            "torch.index_add": lambda out, h, w: out.index_add_(
                0, dst, w[:, None] * h.index_select(0, src)
            ),
        },
    }


def step(
    forward: Forward, inputs: list[torch.Tensor], upstream: torch.Tensor
) -> list[torch.Tensor]:
    out = forward(torch.zeros(NODES, WIDTH), *inputs)
    return [out.detach(), *torch.autograd.grad(out, inputs, upstream)]


def measure(name: str, forwards: dict[str, Forward], inputs: list, upstream: torch.Tensor) -> None:
    expected = step(forwards["torch.index_add"], inputs, upstream)
    for contender, forward in forwards.items():
        if not all(map(torch.equal, step(forward, inputs, upstream), expected)):
            raise SystemExit(f"{contender} returned a wrong result")
    rounds: dict[str, list[float]] = {contender: [] for contender in forwards}
    for _ in range(ROUNDS):
        for contender, forward in forwards.items():
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            step(forward, inputs, upstream)
            rounds[contender].append(time.perf_counter() - start)
    times = {contender: statistics.median(own) for contender, own in rounds.items()}
    for contender, seconds in times.items():
        ratio = seconds / times["indexjit"]
        print(f"{name:26} {contender:16} {seconds * 1e3:9.1f} ms {ratio:6.2f} x", flush=True)


def main() -> None:
    rng = np.random.default_rng(0)
    dst, src = zipf(rng, NODES, (EDGES,)), rng.integers(0, NODES, EDGES)
    # Small whole numbers, so that a sum is exact in any order and results compare exactly.
    h, w, upstream = (
        torch.from_numpy(rng.integers(-4, 5, shape).astype(np.float32))
        for shape in [(NODES, WIDTH), EDGES, (NODES, WIDTH)]
    )
    inputs = [h.requires_grad_(), w.requires_grad_()]
    for count, (name, forwards) in enumerate(jobs(*map(torch.from_numpy, (dst, src))).items(), 1):
        measure(name, forwards, inputs[:count], upstream)


if __name__ == "__main__":
    main()
