"""How the operators take a call's arguments.

They come sorted by type into lists, with one letter for each in `kinds`: `t`ensor, `i`nteger,
`b`ool, `f`loat or `c`omplex. A bool is one of the integers, and a complex number two of the reals.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

Tensor = torch.Tensor
Packed = tuple[str, list[Tensor], list[Any], list[float]]

NOT_JAX = 0  # As a recipe's methods take it.


def pack(arguments: Sequence[Any]) -> Packed:
    kinds = ""
    tensors: list[Tensor] = []
    integers: list[Any] = []
    reals: list[float] = []
    for value in arguments:
        if isinstance(value, Tensor):
            kinds += "t"
            tensors.append(value)
        elif isinstance(value, bool | torch.SymBool):
            kinds += "b"
            integers.append(int(value))
        elif isinstance(value, int | torch.SymInt):
            kinds += "i"
            integers.append(value)
        elif isinstance(value, float | torch.SymFloat):
            kinds += "f"
            reals.append(value)  # type: ignore[arg-type]
        else:
            kinds += "c"
            reals += [value.real, value.imag]
    return kinds, tensors, integers, reals


def unpack(
    kinds: str, tensors: Sequence[Any], integers: Sequence[Any], reals: Sequence[float]
) -> list[Any]:
    if len(kinds) == len(tensors):
        return list(tensors)
    tensor, integer, real = iter(tensors).__next__, iter(integers).__next__, iter(reals).__next__
    take: dict[str, Callable[[], Any]] = {
        "t": tensor,
        "i": integer,
        "b": lambda: bool(integer()),
        "f": real,
        "c": lambda: complex(real(), real()),
    }
    return [take[kind]() for kind in kinds]


def tensor_places(kinds: str) -> list[int]:
    return [place for place, kind in enumerate(kinds) if kind == "t"]


def types_of(arguments: Sequence[Any], symbolic: bool = True) -> list[Any]:
    """The arguments as a recipe takes them while they have no elements."""

    def type_of(each: Any) -> Any:
        if isinstance(each, Tensor):
            return each.dtype, [size if symbolic else int(size) for size in each.shape]
        if isinstance(each, torch.SymInt):
            return (None, each) if symbolic else int(each)
        return float(each) if isinstance(each, torch.SymFloat) else each

    return [type_of(each) for each in arguments]


def run(key: str, arguments: Sequence[Any]) -> list[Tensor]:
    """Calls the operator that writes to copies."""
    return torch.ops.indexjit.run.default(key, *pack(arguments))  # type: ignore[no-any-return]
