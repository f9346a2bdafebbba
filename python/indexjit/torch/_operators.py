"""Registers the operators through which PyTorch's tracers and transforms see a call.

Saved programs hold their names and schemas, so those never change.
"""

from collections.abc import Sequence
from typing import Any

import torch

from indexjit._recipes import formula_operations, recipe_of
from indexjit.torch import _batches, _derivatives
from indexjit.torch._arguments import NOT_JAX, Tensor, run, types_of, unpack
from indexjit.torch._destinations import run_and_copy_back

_torch_c: Any = torch._C
_OPERATIONS = formula_operations(torch.sym_min, torch.sym_max)
_CALL = "str key, str kinds, Tensor[] tensors, SymInt[] integers, float[] reals"
# On a device they wait to learn of a bad index, which no CUDA graph can capture.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe)

_library = torch.library.Library("indexjit", "DEF")
# Gives updated copies of what the call writes to, and then its other results.
_library.define(f"run({_CALL}) -> Tensor[]", tags=_TAGS)
# For a call that only writes, in place. `tensors` are those that it doesn't write to.
_library.define(f"write(Tensor(a!)[] written, {_CALL}) -> ()", tags=_TAGS)
_RUN, _WRITE = torch.ops.indexjit.run.default, torch.ops.indexjit.write.default


def _with_written(
    written: list[Tensor], key: str, kinds: str, tensors: list[Tensor], *numbers: Any
) -> list[Any]:
    everything = list(tensors)
    for place, tensor in sorted(zip(recipe_of(key).written, written, strict=True)):
        everything.insert(kinds.count("t", 0, place), tensor)
    return unpack(kinds, everything, *numbers)


def _run(key: str, kinds: str, tensors: list[Tensor], *numbers: Any) -> Sequence[Tensor]:
    return recipe_of(key).run(unpack(kinds, tensors, *numbers), tensors[0], True)


def _write(written: list[Tensor], key: str, *packed: Any) -> None:
    recipe_of(key).run(_with_written(written, key, *packed), written[0], False)


def _write_by_copy(written: list[Tensor], key: str, *packed: Any) -> None:
    """An operator that writes to its arguments can't have derivatives, but `copy_` has."""
    run_and_copy_back(key, _with_written(written, key, *packed), recipe_of(key).written)


def infer(key: str, arguments: list[Any]) -> list[tuple[torch.dtype, tuple[Any, ...]]]:
    recipe = recipe_of(key)
    found = recipe.infer(types_of(arguments), NOT_JAX, _OPERATIONS)
    # If the extents don't fit together, plain numbers give the error its message.
    found = found or recipe.infer(types_of(arguments, symbolic=False), NOT_JAX, _OPERATIONS)
    assert found is not None
    return found


def _empty_results(key: str, kinds: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    like = next((tensor for tensor in tensors if not tensor.is_cpu), tensors[0])
    types = infer(key, unpack(kinds, tensors, *numbers))
    return [like.new_empty(shape, dtype=dtype) for dtype, shape in types]


def _is_being_compiled() -> bool:
    return torch.compiler.is_compiling() and not torch.compiler.is_exporting()


def _needs_derivative(tensors: list[Tensor]) -> bool:
    if _torch_c.is_grad_enabled() and _torch_c._any_requires_grad(*tensors):
        return True
    hidden = _torch_c._are_functorch_transforms_active() or _is_being_compiled()
    return (hidden or _derivatives.in_dual_level()) and _derivatives.has_tangent(tensors)


def _run_above_autograd(keys: Any, key: str, kinds: str, tensors: list[Tensor], *rest: Any) -> Any:
    if _needs_derivative(tensors):
        return _derivatives.run_as_node(keys, key, kinds, tensors, *rest)
    with _torch_c._AutoDispatchBelowAutograd():
        return _RUN.redispatch(keys & _torch_c._after_autograd_keyset, key, kinds, tensors, *rest)


def _write_above_autograd(keys: Any, written: list[Tensor], *call: Any) -> None:
    if _needs_derivative([*written, *call[2]]):
        return _write_by_copy(written, *call)
    with _torch_c._AutoDispatchBelowAutograd():
        _WRITE.redispatch(keys & _torch_c._after_autograd_keyset, written, *call)


_library.impl("run", _run, "CompositeExplicitAutograd")
_library.impl("run", _run_above_autograd, "Autograd", with_keyset=True)
_library.impl("run", _batches.run_legacy_batch, "Batched")
_library.impl("run", _batches.run_batch, "FuncTorchBatched")
torch.library.register_fake(_RUN, _empty_results, lib=_library)

_library.impl("write", _write, "CompositeExplicitAutograd")
_library.impl("write", _write_above_autograd, "Autograd", with_keyset=True)
_library.impl("write", _write_by_copy, "FuncTorchBatchedDecomposition")
torch.library.register_fake(_WRITE, lambda *call: None, lib=_library)

for _name in ("run", "write"):  # The kernels heed these bits themselves.
    _library.impl(_name, torch.library.fallthrough_kernel, "Conjugate")
    _library.impl(_name, torch.library.fallthrough_kernel, "Negative")


# The way through the dispatcher and back into Python costs five times a small call. A graph
# calls the operators on plain tensors while nothing watches, and there they skip it.
_dispatch_run, _dispatch_write = _RUN._op, _WRITE._op


def _run_directly(key: str, kinds: str, tensors: Any, integers: Any, reals: Any) -> Any:
    arguments = unpack(kinds, tensors, integers, reals) if integers or reals else [*tensors]
    results = recipe_of(key).run_unwatched(arguments, tensors[0], True)
    return _dispatch_run(key, kinds, tensors, integers, reals) if results is None else results


def _write_directly(*call: Any, **named: Any) -> None:
    if named or not recipe_of(call[1]).run_unwatched(_with_written(*call), call[0][0], False):
        _dispatch_write(*call, **named)


_RUN._op, _WRITE._op = _run_directly, _write_directly


def _differentiate(upstream: Tensor, wanted: list[int], key: str, *packed: Any) -> list[Tensor]:
    return run(recipe_of(key).gradient(wanted, [True]).key, [*unpack(*packed), upstream])


# Programs that version 0.1 saved have these instead.
for _schema, _function in {
    f"evaluate({_CALL}) -> Tensor": lambda *call: _RUN(*call)[0],
    f"update(Tensor(a0!) destination, {_CALL}) -> ()": lambda to, *call: _WRITE([to], *call),
    f"differentiate(Tensor upstream, SymInt[] wanted, {_CALL}) -> Tensor[]": _differentiate,
}.items():
    _library.impl(_library.define(_schema), _function, "CompositeImplicitAutograd")
