"""Reuses the memory of large results that have been freed.

Faulting fresh memory in costs as much as filling it, and PyTorch keeps none on the CPU.
"""

import os
import sys
import threading
import weakref
from typing import Any, NamedTuple

import torch

_torch_c: Any = torch._C
# Inductor's own two, which no mode or transform sees.
_empty = _torch_c._dynamo.guards._empty_strided_cpu
_reinterpret = _torch_c._dynamo.guards._reinterpret_tensor

# Bounds on the blocks that are tracked, and so on what outlives its last user.
_MAX_BYTES = 256 << 20
_MAX_BLOCKS = 32


class _Block(NamedTuple):
    kind: tuple[int, torch.dtype, bool]  # Its bytes, its dtype, and whether it is for inference.
    tensor: torch.Tensor  # Never handed out. Results share its storage, without being views.
    storage: torch.UntypedStorage
    unused: tuple[int, int]  # Its references while only this block has any.


_blocks: list[_Block] = []  # Oldest first.
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def _references(block: _Block) -> tuple[int, int]:
    return sys.getrefcount(block.storage), _torch_c._storage_Use_Count(block.storage._cdata)


def _is_as_new(block: _Block) -> bool:
    storage = block.storage
    if vars(storage) or weakref.getweakrefcount(storage):
        return False
    return storage.nbytes() == block.kind[0] and storage.resizable() and not storage.is_shared()


def _new_block(kind: tuple[int, torch.dtype, bool]) -> _Block:
    size, dtype, _ = kind
    try:
        tensor = _empty((size // dtype.itemsize,), (1,), dtype)
    except RuntimeError:
        _blocks.clear()
        raise MemoryError(f"could not allocate {size} bytes") from None
    block = _Block(kind, tensor, _torch_c.TensorBase.untyped_storage(tensor), (0, 0))
    block = block._replace(unused=_references(block))
    if size <= _MAX_BYTES:
        _blocks.append(block)
    while len(_blocks) > _MAX_BLOCKS or sum(each.kind[0] for each in _blocks) > _MAX_BYTES:
        del _blocks[0]
    return block


def _block(kind: tuple[int, torch.dtype, bool]) -> _Block:
    for at in reversed(range(len(_blocks))):
        if _blocks[at].kind == kind and _references(_blocks[at]) == _blocks[at].unused:
            block = _blocks.pop(at)
            if _is_as_new(block):
                _blocks.append(block)
                return block
    return _new_block(kind)


def allocate(shape: Any, strides: Any, dtype: torch.dtype, size: int) -> Any:
    """An uninitialised, dense tensor of `size` bytes."""
    with _lock:
        block = _block((size, dtype, _torch_c.is_inference_mode_enabled()))
        return _reinterpret(block.tensor, shape, strides, 0)
