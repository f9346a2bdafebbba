"""What the specialists' jobs share: their list, their data, and ways to enter contenders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from cases import Case, bind, ij, inductor, jitted, tensors, torch
from workloads import Rng

JOBS: dict[str, Callable[[Rng], Case]] = {}


def job(name: str) -> Callable:
    return lambda build: JOBS.setdefault(name, build)


def contest(text: str, expected: Any, tolerance: float = 0.0, **arguments: Any) -> Case:
    """A case that indexjit enters with a plan. A parameter `out` starts as zeros."""

    def setup() -> Callable:
        plan = ij.compile(text)
        return bind(plan, *(own(name) for name in plan.parameters))

    def own(name: str) -> Any:
        return np.zeros_like(case.expected) if name == "out" else arguments[name]

    case = Case(np.asarray(expected), tolerance=tolerance)
    case.enter("indexjit", setup)
    return case


def enter(case: Case, name: str, function: Callable, *args: Any) -> None:
    """Enters a peer. Those of PyTorch get tensors, and JAX's is jitted."""
    if name == "jax":
        case.enter(name, lambda: jitted(function, *args))
    elif name == "torch.compile":
        case.enter(name, lambda: inductor(function, *args))
    else:
        case.enter(name, lambda: bind(function, *(tensors(*args) if "torch" in name else args)))


def enter_compilers(case: Case, for_torch: Callable, for_jax: Callable, *args: Any) -> None:
    for name in ("torch", "torch.compile", "jax"):
        enter(case, name, for_jax if name == "jax" else for_torch, *args)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)])


def random_edges(rng: Rng, nodes: int, edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Sources and destinations in no order, with degrees that follow a Pareto distribution."""
    appeal = 1 + rng.pareto(2.0, nodes)
    src, dst = rng.choice(nodes, (2, edges), p=appeal / appeal.sum())
    return src, dst


def sorted_edges(rng: Rng, nodes: int, edges: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same in the order of a CSR matrix, with its offsets."""
    src, dst = random_edges(rng, nodes, edges)
    order = np.argsort(dst * nodes + src, kind="stable")
    return src[order], dst[order], offsets_of(np.bincount(dst, minlength=nodes))


def csr_tensor(values: np.ndarray, col: np.ndarray, ptr: np.ndarray, columns: int) -> Any:
    shape = (len(ptr) - 1, columns)
    return torch.sparse_csr_tensor(*tensors(ptr, col, values), shape, check_invariants=False)
