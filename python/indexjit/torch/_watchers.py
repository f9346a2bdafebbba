"""Tells the extension who wants to see a call on plain tensors. It asks only if someone may."""

from collections.abc import Callable
from typing import Any

import torch

from indexjit.torch import _derivatives

_torch_c: Any = torch._C


def has_tangent(arrays: list[Any]) -> bool:
    return _derivatives.in_dual_level() and _derivatives.has_tangent(arrays)


def is_in_mode() -> bool:
    """Whether this thread has a dispatch mode or a tracer."""
    ops: Any = torch._ops
    before_dispatch = _torch_c._dispatch_tls_is_dispatch_key_included(
        _torch_c.DispatchKey.PreDispatch
    )
    return bool(
        _torch_c._len_torch_dispatch_stack()
        or _torch_c._is_tracing()
        or (before_dispatch and ops._len_torch_dispatch_stack_pre_dispatch())
    )


def profiled(verb: str, run: Callable[[], Any]) -> Any:
    with _torch_c._profiler._RecordFunctionFast(f"indexjit::{verb}"):
        return run()
