"""The workloads, spelled for indexjit and PyTorch on arrays that are on a GPU.

A contender whose name ends in `.deterministic` is run with PyTorch's deterministic algorithms.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cases
import numpy as np
import torch
from cases import Case, Setup, bind
from workloads import WORKLOADS, Rng, floats, rows_of, zipf

import indexjit as ij


class Gpu:
    """Both sides take PyTorch's CUDA tensors."""

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise SystemExit(f"PyTorch {torch.__version__} finds no CUDA device")
        self.name = torch.cuda.get_device_name()

    def theirs(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array).cuda()

    ours = theirs

    def wait(self) -> None:
        torch.cuda.synchronize()


class StandIn:
    """PyTorch can't run on the stand-in driver, so in a rehearsal the peers stay on the CPU."""

    name = "the stand-in driver"

    def __init__(self) -> None:
        sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/cuda/device"))
        import devices

        self.ours = devices.DEVICES[0]

    def theirs(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array.copy())

    def wait(self) -> None:
        self.ours.call("cuCtxSynchronize")


Device = Gpu | StandIn
Contenders = dict[str, Setup]


def wide_rows(rows: int, rng: Rng) -> Case:
    """At full size it moves far more than a GPU's cache holds, as the device copy does."""
    return rows_of(floats(rng, rows, 1024), rng.permutation(rows))


def embedding_gradient(rows: int, tokens: int, rng: Rng) -> Case:
    table = np.zeros((rows, 768), np.float32)
    return cases.backward(table, zipf(rng, rows, (tokens,)), floats(rng, tokens, 768))


def workloads(tiny: bool) -> dict[str, Callable[[Rng], Case]]:
    """Those with a target come first, in case time runs out."""
    own = {
        "gather/wide-rows": partial(wide_rows, 16 if tiny else 1 << 17),
        "gradient/embedding": partial(embedding_gradient, *((9, 20) if tiny else (50257, 8192))),
    }
    small = ["backward/all-of-4x4", "backward/8-of-32x32", "call/eight-rows", "call/add-32"]
    names = small if tiny else sorted(WORKLOADS, key=lambda name: not name.startswith("backward/"))
    return own | {name: WORKLOADS[name] for name in names}


def setups(upload: Callable, functions: dict[str, Callable], *arrays: np.ndarray) -> Contenders:
    """Each contender gets its own copies, since some write to them."""
    return {
        name: lambda f=function: bind(f, *map(upload, arrays))
        for name, function in functions.items()
    }


def torch_idioms(tuned: dict[str, Callable] | None) -> dict[str, Callable]:
    idioms = {name: f for name, f in (tuned or {}).items() if name.startswith("torch")}
    if "torch.index_add" in idioms:
        idioms["torch.index_add.deterministic"] = idioms["torch.index_add"]
    return idioms


def gather(
    device: Device, name: str, expression: Callable, x: np.ndarray, indices: tuple, tuned: dict
) -> Contenders:
    def read(x: Any, *rest: Any) -> Any:
        return expression(ij.at(x), *rest).get()

    def combine_experts(y: Any, slot: Any, w: Any, like: Any, token: Any) -> Any:
        return ij.at(like)[token].grad(ij.at(w)[:, None] * ij.at(y)[slot])

    arrays = (x, *indices)
    if name == "fused/paged-kv-read":
        read = ij.compile("cache[table[request, position // 16], position % 16]")
    elif name == "fused/expert-combine":
        read, arrays = combine_experts, (*arrays, x[: len(x) // 2], np.arange(len(x)) // 2)
    widened = [i.astype(np.int32) if i.dtype == np.uint8 else i for i in indices]  # Else a mask.
    peers = {"torch": expression} | torch_idioms(tuned)
    return setups(device.ours, {"indexjit": read}, *arrays) | setups(
        device.theirs, peers, x, *widened
    )


def update(
    device: Device,
    name: str,
    op: str,
    x: np.ndarray,
    key: tuple,
    values: np.ndarray,
    rows: tuple,
    tuned: dict,
) -> Contenders:
    def with_indexjit(out: Any, v: Any, *rest: Any) -> Any:
        return getattr(ij.at(out)[rest[: len(key)]], op)(ij.at(v)[rest[-1]] if rows else v)

    def with_torch(out: Any, v: Any, *rest: Any) -> Any:
        return out.index_put_(rest[: len(key)], v[rest[-1]] if rows else v, accumulate=op == "add")

    arrays = (x, values, *key, *rows)
    peers = ({} if op == "max" else {"torch": with_torch}) | torch_idioms(tuned)
    return setups(device.ours, {"indexjit": with_indexjit}, *arrays) | setups(
        device.theirs, peers, *arrays
    )


def backward(
    device: Device, name: str, x: np.ndarray, index: np.ndarray, upstream: np.ndarray
) -> Contenders:
    def with_autograd() -> cases.Call:
        leaf, i, g = map(device.theirs, (x, index, upstream))
        y = leaf.requires_grad_()[i]
        return lambda: torch.autograd.grad(y, leaf, g, retain_graph=True)[0]

    def with_index_add(i: Any, g: Any) -> Any:
        return g.new_zeros(x.shape).index_add_(0, i.reshape(-1), g.reshape(-1, *x.shape[1:]))

    def with_embedding(i: Any, g: Any) -> Any:
        rows = g.reshape(index.size, -1)
        return torch.ops.aten.embedding_dense_backward(rows, i.reshape(-1), len(x), -1, False)

    ours = {"indexjit": lambda x, i, g: ij.at(x)[i].grad(g)}
    peers = torch_idioms({"torch.index_add": with_index_add, "torch.embedding": with_embedding})
    return (
        setups(device.ours, ours, x, index, upstream)
        | {"torch.autograd": with_autograd}
        | setups(device.theirs, peers, index, upstream)
    )


def contenders(device: Device, name: str, case: Case) -> Contenders:
    builder, *arguments = case.job
    spell = {"gather": gather, "update": update, "backward": backward}[builder]
    return spell(device, name, *arguments)
