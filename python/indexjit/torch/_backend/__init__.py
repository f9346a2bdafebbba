"""The backend of `torch.compile(model, backend="indexjit")`: Inductor, with indexing as plans.

It adds one pass to Inductor, on the ATen graph that holds the forward and the backward pass
together. So the gradients are PyTorch's own formulas, and what to save is decided afterwards, when
the gathered rows are already gone. `rewrite.py` has the steps.
"""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, GraphModule

from indexjit import __version__
from indexjit.torch._backend import costs
from indexjit.torch._backend.rewrite import log, rewrite

_PREFIX = "indexjit."


@dataclass
class IndexingPass(CustomGraphPass):
    min_elements: int = costs.MIN_ELEMENTS
    check_bounds: bool = True
    users_pass: Callable[[Graph], None] | None = None  # It runs first.
    has_run: bool = False

    def __call__(self, graph: Graph) -> None:
        self.has_run = True
        if self.users_pass is not None:
            self.users_pass(graph)
        rewrite(graph, min_elements=self.min_elements, check_bounds=self.check_bounds)

    def uuid(self) -> Any:
        """The pass's part in the keys of PyTorch's caches. None turns them off."""
        users = self.users_pass.uuid() if isinstance(self.users_pass, CustomGraphPass) else None
        if _log_was_asked_for() or (self.users_pass is not None and not users):
            return None
        sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()
        is_threaded = torch.get_num_threads() > 1  # The costs depend on it.
        return __version__, digest, self.min_elements, self.check_bounds, is_threaded, users


def _log_was_asked_for() -> bool:
    """A cached graph skips the pass, and so the log. A root at INFO is too common to count."""
    names = ("indexjit", "indexjit.torch", log.name)
    named = any(logging.getLogger(name).level != logging.NOTSET for name in names)
    return log.isEnabledFor(logging.INFO if named else logging.DEBUG)


def compile_graph(
    graph: GraphModule,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """What the entry point names. Options that don't start with `indexjit.` are Inductor's."""
    options = options or {}
    ours = {k.removeprefix(_PREFIX): v for k, v in options.items() if k.startswith(_PREFIX)}
    for name, value in ours.items():
        kind = {"min_elements": int, "check_bounds": bool}.get(name)
        if kind is None:
            raise ValueError(
                f"there is no option '{_PREFIX}{name}'; "
                f"there are '{_PREFIX}min_elements' and '{_PREFIX}check_bounds'"
            )
        if not isinstance(value, kind):
            raise TypeError(f"'{_PREFIX}{name}' must be of type {kind.__name__}, but is {value!r}")
    theirs = {k: v for k, v in options.items() if not k.startswith(_PREFIX)}
    inductor = torch._TorchCompileInductorWrapper(mode, theirs, None)
    if inductor.config.get("cpp_wrapper", config.cpp_wrapper):
        log.warning("left the whole graph to Inductor: its C++ wrapper can't call a plan")
        return inductor(graph, inputs)
    users_pass = inductor.config.get("joint_custom_pre_pass", config.joint_custom_pre_pass)
    indexing = IndexingPass(**ours, users_pass=users_pass)
    inductor.config["joint_custom_pre_pass"] = indexing
    compiled = inductor(graph, inputs)
    if not indexing.has_run:
        log.info("a graph came from PyTorch's cache; set this logger's own level to see its plans")
    return compiled
