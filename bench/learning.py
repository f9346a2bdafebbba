"""Times training on fixed structures, and preparing one: python learning.py [PREFIX ...]

The first three jobs are a forward and a backward pass, beside each way that PyTorch has. The fourth
is a step of SGD on four embedding bags with sparse gradients. The rest prepare a grouping.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable

import numpy as np
import run
import scipy.sparse
from cases import Case, ij, tensors, torch
from contest import enter, offsets_of, sorted_edges
from grouped_jobs import bags, torch_attention, torch_softmax
from workloads import Rng, floats, zipf


def there_and_back(forwards: dict[str, Callable], inputs: list, upstream: np.ndarray) -> Case:
    """The gradients are checked first. The result that the timing checks is the first of them."""
    leaves = [tensor.requires_grad_() for tensor in tensors(*inputs)]

    def gradients(forward: Callable) -> tuple:
        return torch.autograd.grad(forward(*leaves), leaves, *tensors(upstream))

    expected = gradients(forwards["torch"])
    torch.testing.assert_close(gradients(forwards["indexjit"]), expected, rtol=1e-3, atol=1e-3)
    case = Case(expected[0].numpy(), tolerance=1e-4)
    for name, forward in forwards.items():
        case.enter(name, lambda forward=forward: lambda: gradients(forward)[0])
    return case


def graph_product(rng: Rng) -> Case:
    def gathered(x, w):
        return torch.zeros_like(x).index_add_(0, dst, w[:, None] * x.index_select(0, src))

    def with_csr() -> Callable:
        """The matrix is the leaf. Through its constructor, its gradient would be dense."""
        leaves = torch.tensor(x), torch.sparse_csr_tensor(ptr, src, torch.tensor(w), (n, n))
        dense, matrix = (leaf.requires_grad_() for leaf in leaves)
        return lambda: torch.autograd.grad(
            torch.sparse.mm(matrix, dense, "sum"), leaves, *tensors(upstream)
        )[0]

    n = 100_000
    src, dst, ptr = tensors(*sorted_edges(rng, n, 1_500_000))
    plan, g = ij.compile("sum(w[:, None] * x[src], by=g)"), ij.segments(ptr).prepare()
    forwards = {
        "indexjit": lambda x, w: plan(w, x, src, g),
        "torch": gathered,
        "torch.compile": torch.compile(gathered, dynamic=False),
        "torch.embedding_bag": lambda x, w: bags(x, src, ptr, w),
    }
    (x, upstream), w = floats(rng, 2, n, 64), floats(rng, len(src))
    case = there_and_back(forwards, [x, w], upstream)
    case.enter("torch.sparse", with_csr)
    return case


def attention(rng: Rng) -> Case:
    def gathered(q, k, v):
        return torch_attention(q, k, v, src, dst)

    def as_matrices(q, k, v):
        scores = torch.sparse.sampled_addmm(pattern, q, k.T, beta=0).values()
        return bags(v, src, ptr, torch_softmax(scores, dst, n))

    n = 50_000
    src, dst, _ = sorted_edges(rng, n, 600_000)
    dst, src = np.divmod(np.unique(dst * n + src), n)  # A CSR matrix has each edge once.
    src, dst, ptr = tensors(src, dst, offsets_of(np.bincount(dst, minlength=n)))
    pattern = torch.sparse_csr_tensor(ptr, src, torch.zeros(len(src)), (n, n))
    plan = ij.compile(
        "a := softmax(sum(q[g] * k[src], axis=-1), by=g); sum(a[:, None] * v[src], by=g)"
    )
    g = ij.segments(ptr).prepare()
    forwards = {
        "indexjit": lambda q, k, v: plan(q, g, k, src, v),
        "torch": gathered,
        "torch.compile": torch.compile(gathered, dynamic=False),
        "torch.sparse": as_matrices,
    }
    *inputs, upstream = rng.standard_normal((4, n, 64), np.float32) / 3
    return there_and_back(forwards, inputs, upstream)


def attention_heads(rng: Rng) -> Case:
    """The scores of a graph attention layer, for 8 heads of 16 and edges in any order."""

    def gathered(v, left, right):
        scores = torch.nn.functional.leaky_relu(left[src] + right[dst], 0.2)
        messages = torch_softmax(scores, dst, n)[:, :, None] * v.index_select(0, src)
        return torch.zeros_like(v).index_add_(0, dst, messages)

    n = 20_000
    src, dst = tensors(*rng.integers(0, n, (2, 240_000)))
    plan = ij.compile("""
        g := groups(dst, n); e := left[src] + right[g]
        sum(softmax(where(e > 0, e, 0.2 * e), by=g)[:, :, None] * v[src], by=g)
    """)
    forwards = {
        "indexjit": lambda v, left, right: plan(dst, n, left, src, right, v),
        "torch": gathered,
        "torch.compile": torch.compile(gathered, dynamic=False),
    }
    v, upstream = rng.standard_normal((2, n, 8, 16), np.float32)
    return there_and_back(forwards, [v, *rng.standard_normal((2, n, 8), np.float32)], upstream)


def sparse_step(rng: Rng) -> Case:
    """Four tables of a million rows of 64, and a batch of 2,048 bags of about 30 for each."""
    rows, table = 1_000_000, floats(rng, 1_000_000, 64)
    offsets = [offsets_of(rng.poisson(30, 2048)) for _ in range(4)]
    batch = [tensors(zipf(rng, rows, (ptr[-1],)), ptr) for ptr in offsets]
    (upstream,) = tensors(floats(rng, 2048, 4 * 64))

    def stepping(pool: Callable) -> Callable:
        tables = [torch.nn.Parameter(torch.tensor(table)) for _ in batch]
        optimiser = torch.optim.SGD(tables, lr=2**-8)

        def step():
            optimiser.zero_grad()
            pooled = [pool(each, *lookups) for each, lookups in zip(tables, batch, strict=True)]
            torch.cat(pooled, 1).backward(upstream)
            optimiser.step()
            return tables[3].detach()[:4096]

        return step

    def with_torch(table, i, ptr):
        """What `nn.EmbeddingBag(sparse=True)` calls."""
        return torch.nn.functional.embedding_bag(
            i, table, ptr, mode="sum", sparse=True, include_last_offset=True
        )

    case = Case(stepping(with_torch)().numpy().copy(), tolerance=1e-6)
    plan = ij.compile("sum(table[i], by=segments(ptr))", sparse_grad=["table"])
    case.enter("indexjit", lambda: stepping(plan))
    case.enter("torch.EmbeddingBag", lambda: stepping(with_torch))
    return case


def preparing(groups: int, rng: Rng) -> Case:
    """Each entry has its own column, in order, so scipy has nothing to sort or sum in a row."""
    labels = rng.integers(0, groups, 10_000_000)
    entries = np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))
    matrix = scipy.sparse.coo_array(entries, shape=(groups, len(labels)))
    case = Case(matrix.tocsr().indices[-1000:])
    prepare = lambda: ij.groups(labels, groups).prepare().order[-1000:].get()  # noqa: E731
    case.enter("indexjit", lambda: prepare)
    enter(case, "scipy", lambda: matrix.tocsr().indices[-1000:])
    return case


JOBS = {
    "backward/graph-product": graph_product,
    "backward/attention": attention,
    "backward/attention-heads": attention_heads,
    "sgd/embedding-bags": sparse_step,
    "prepare/1000-groups": lambda rng: preparing(1000, rng),
    "prepare/100000-groups": lambda rng: preparing(100_000, rng),
    "prepare/1000000-groups": lambda rng: preparing(1_000_000, rng),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    for name, build in JOBS.items():
        if name.startswith(tuple(sys.argv[1:]) or ""):
            # A step is short, and its time varies much.
            rounds = 31 if name.startswith("sgd") else 3
            times = run.measure(build(np.random.default_rng(0)), [], rounds=rounds)
            print(f"{name:26} {run.against_all(times)}", flush=True)
