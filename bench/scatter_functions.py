"""Times indexjit.torch.scatter beside PyTorch: python scatter_functions.py [PREFIX ...]

Each job runs forward without gradients, and then forward and backward. Results and gradients are
checked against those of the job's first peer.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import numpy as np
import run
from cases import Case, torch

import indexjit.torch.scatter as ts

SIZES = {
    "rows": ((100_000, 64), 10_000),
    "scalars": ((1_000_000,), 10_000),
    "tiny": ((32, 8), 8),
}

Contenders = dict[str, Callable]


def jobs(shape: tuple[int, ...], size: int) -> dict[str, Contenders]:
    """Each contender takes `src`. The gathers take its first `size` rows."""
    length, totals = shape[0], (size, *shape[1:])
    index = torch.randint(size, (length,))
    ordered = index.sort().values
    counts = torch.bincount(index, minlength=size)
    indptr = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    cells = torch.randint(size, shape)

    def column(tensor):
        return tensor.view(-1, *[1] * (len(shape) - 1))

    def index_add(src, index=index):
        return src.new_zeros(totals).index_add_(0, index, src)

    def scatter_add(src, index=index):
        return src.new_zeros(totals).scatter_add_(0, column(index).expand(shape), src)

    def scatter_reduce(src, reduce, index=index):
        labels = column(index).expand(shape)
        return src.new_zeros(totals).scatter_reduce_(0, labels, src, reduce, include_self=False)

    def mean(add):
        return lambda src: add(src) / column(torch.bincount(index, minlength=size).clamp(min=1))

    def softmax(add):
        def forward(src):
            powers = (src - scatter_reduce(src.detach(), "amax").index_select(0, index)).exp()
            return powers / add(powers).index_select(0, index)

        return forward

    def std(add):
        def forward(src):
            squares = add((src - mean(add)(src).index_select(0, index)).square())
            divisor = (torch.bincount(index, minlength=size) - 1).clamp(min=1)
            return (squares / column(divisor + 1e-6)).clamp(min=1e-30).sqrt()

        return forward

    def with_each_sum(idiom):
        return {"torch.index_add": idiom(index_add), "torch.scatter_add": idiom(scatter_add)}

    def sorted_sums():
        return {
            "torch.index_add": lambda src: index_add(src, ordered),
            "torch.scatter_add": lambda src: scatter_add(src, ordered),
            "torch.segment_reduce": lambda src: torch.segment_reduce(src, "sum", offsets=indptr),
        }

    return {
        "scatter_sum": {
            **with_each_sum(lambda add: add),
            "indexjit": lambda src: ts.scatter_sum(src, index, 0, dim_size=size),
        },
        "scatter_sum-cells": {
            "torch.scatter_add": lambda src: src.new_zeros(totals).scatter_add_(0, cells, src),
            "indexjit": lambda src: ts.scatter_sum(src, cells, 0, dim_size=size),
        },
        "scatter_mean": {
            **with_each_sum(mean),
            "indexjit": lambda src: ts.scatter_mean(src, index, 0, dim_size=size),
        },
        "scatter-max": {
            "torch.scatter_reduce": lambda src: scatter_reduce(src, "amax"),
            "indexjit": lambda src: ts.scatter(src, index, 0, dim_size=size, reduce="max"),
        },
        "scatter_softmax": {
            **with_each_sum(softmax),
            "indexjit": lambda src: ts.scatter_softmax(src, index, 0, size),
        },
        "scatter_std": {
            **with_each_sum(std),
            "indexjit": lambda src: ts.scatter_std(src, index, 0, dim_size=size),
        },
        "segment_sum_coo": {
            **sorted_sums(),
            "indexjit": lambda src: ts.segment_sum_coo(src, ordered, dim_size=size),
        },
        "segment_sum_csr": {
            **sorted_sums(),
            "indexjit": lambda src: ts.segment_sum_csr(src, indptr),
        },
        "gather_csr": {
            "torch.repeat_interleave": lambda src: src.repeat_interleave(
                indptr.diff(), 0, output_size=length
            ),
            "indexjit": lambda src: ts.gather_csr(src, indptr),
        },
    }


def distinct(shape: tuple[int, ...]) -> torch.Tensor:
    """No ties, since PyTorch shares a maximum's gradient among them."""
    count = int(np.prod(shape))
    return (torch.randperm(count) - count // 2).view(shape) * 2.0 ** (2 - count.bit_length())


def case_of(contenders: Contenders, src: torch.Tensor, backward: bool) -> Case:
    calls = {name: lambda f=forward: f(src) for name, forward in contenders.items()}
    if backward:
        upstream, leaf = torch.randn_like(calls["indexjit"]()), src.detach().requires_grad_()
        calls = {
            name: lambda f=forward: torch.autograd.grad(f(leaf), leaf, upstream)[0]
            for name, forward in contenders.items()
        }
    case = Case(next(iter(calls.values()))().numpy(), tolerance=1e-4)
    for name, call in calls.items():
        case.enter(name, lambda call=call: call)
    return case


# The other pairs of a size and a job would repeat these, and take minutes.
CHOSEN = {
    "rows": "",
    "scalars": ("scatter_mean", "scatter-max", "scatter_softmax", "segment_sum_csr"),
    "tiny": ("scatter_sum", "scatter_mean", "scatter-max"),
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for kind, (shape, size) in SIZES.items():
        elements = distinct(shape)
        for job, contenders in jobs(shape, size).items():
            name = f"{kind}/{job}"
            if not job.startswith(CHOSEN[kind]) or not name.startswith(tuple(sys.argv[1:]) or ""):
                continue
            src = elements[:size] if job.startswith("gather") else elements
            for passes in ("forward", "both"):
                case = case_of(contenders, src, backward=passes == "both")
                times = run.measure(case, [], rounds=3, batch_seconds=0.01, warm_seconds=0.05)
                print(f"{name:26} {passes:8} {run.against_all(times)}", flush=True)
