"""The operator `run` under `vmap`."""

from typing import Any

import torch

from indexjit._recipes import recipe_of
from indexjit.torch._arguments import NOT_JAX, Tensor, run, tensor_places, types_of, unpack

_torch_c: Any = torch._C
_BATCHED = _torch_c.DispatchKeySet(_torch_c.DispatchKey.FuncTorchBatched)


def _run_members(key: str, arguments: list[Any], batched: list[int], size: int) -> list[Tensor]:
    """The arguments at `batched` have the batch as their first axis, as do all results."""
    recipe = recipe_of(key)
    for place in set(recipe.written).difference(batched):
        arguments[place] = arguments[place].expand(size, *arguments[place].shape)
    batched = sorted({*batched, *recipe.written})
    whole = recipe.batch(batched)
    if whole.runs_as_batch(types_of(arguments), NOT_JAX):
        return run(whole.key, arguments)
    if size == 0:
        raise ValueError("an empty batch can't have masks, offsets or sorted labels of its own")
    members = [
        run(key, [each[at] if place in batched else each for place, each in enumerate(arguments)])
        for at in range(size)
    ]
    results = list(zip(*members, strict=True))
    if any(each.shape != result[0].shape for result in results for each in result):
        raise ValueError("under vmap, the result must have one shape for all members of the batch")
    return [torch.stack(result) for result in results]


def run_batch(key: str, kinds: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    """`torch.library.register_vmap` would take several times as long to unwrap and to wrap."""
    functorch = _torch_c._functorch
    level = functorch.current_level()
    arguments, batched = unpack(kinds, tensors, *numbers), []
    with _torch_c._ExcludeDispatchKeyGuard(_BATCHED):
        for place in tensor_places(kinds):
            tensor, axis = functorch._unwrap_batched(arguments[place], level)
            if axis is not None:
                arguments[place] = tensor.movedim(axis, 0) if axis else tensor
                batched.append(place)
        if not batched:
            return run(key, arguments)
        results = _run_members(key, arguments, batched, arguments[batched[0]].shape[0])
    return [functorch._add_batch_dim(result, 0, level) for result in results]


def _extent_at(tensor: Tensor, level: int) -> int | None:
    """A tensor without that level is expanded to whatever extent is asked for."""
    extents = {torch._remove_batch_dim(tensor, level, asked, 0).shape[0] for asked in (1, 2)}
    return extents.pop() if len(extents) == 1 else None


def run_legacy_batch(key: str, kinds: str, tensors: list[Tensor], *numbers: Any) -> list[Tensor]:
    """`jacobian(vectorize=True)` and `is_grads_batched` use an older `vmap`."""
    arguments = unpack(kinds, tensors, *numbers)
    innermost = _torch_c._vmapmode_increment_nesting()
    _torch_c._vmapmode_decrement_nesting()
    for level in range(innermost, 0, -1):
        extents = {place: _extent_at(arguments[place], level) for place in tensor_places(kinds)}
        sizes = {place: extent for place, extent in extents.items() if extent is not None}
        if sizes:
            break
    for place, size in sizes.items():
        arguments[place] = torch._remove_batch_dim(arguments[place], level, size, 0)
    results = _run_members(key, arguments, list(sizes), max(sizes.values()))
    return [torch._add_batch_dim(result, 0, level) for result in results]
