"""The extension's slow paths: other libraries' types, and Python objects that become arrays."""

import enum
import functools
import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from indexjit._core import View

Array = np.ndarray[Any, Any]


class Protocol(enum.IntEnum):
    NONE = 0
    NUMPY = 1
    TORCH = 2
    DLPACK = 3
    BUFFER = 4


# DLPack's codes for the types that NumPy lacks. ml_dtypes and PyTorch use the same names.
_EXTRA_CODES = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_EXTRA_NAMES = {code: name for name, code in _EXTRA_CODES.items()}
_FAMILIES = {0: "int", 1: "uint", 2: "float", 5: "complex"}
_BOOL_CODE = 6


def dlpack_code(dtype: np.dtype[Any]) -> int | None:
    return _EXTRA_CODES.get(dtype.name)


def numpy_dtype(code: int) -> np.dtype[Any]:
    name = _EXTRA_NAMES.get(code)
    if name is None:
        raise TypeError(f"NumPy has no element type for DLPack code {code}")
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    except ImportError:
        raise TypeError(f"a NumPy array of {name} needs the ml_dtypes package") from None


def torch_dtype(code: int, bits: int) -> Any:
    name = "bool" if code == _BOOL_CODE else _EXTRA_NAMES.get(code) or f"{_FAMILIES[code]}{bits}"
    return getattr(sys.modules["torch"], name)


def describe_dtype(dtype: Any) -> np.dtype[Any] | tuple[int, int]:
    """NumPy's descriptor, or DLPack's code and bits for a PyTorch type that NumPy lacks."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        name = str(dtype).removeprefix("torch.")
        return (_EXTRA_CODES[name], dtype.itemsize * 8) if name in _EXTRA_CODES else np.dtype(name)
    return np.dtype(dtype)  # type: ignore[no-any-return]


class _Result:
    """Offers a result's capsule to a library's `from_dlpack`."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)


def _wrapper(from_dlpack: Callable[[Any], Any] | None) -> Callable[[object], Any] | None:
    if from_dlpack is None or from_dlpack is np.from_dlpack:
        return None
    return lambda capsule: from_dlpack(_Result(capsule))


def _refuse_subclass(kind: type, base: type, hooks: tuple[str, ...]) -> None:
    if any(getattr(kind, hook) is not getattr(base, hook) for hook in hooks):
        raise TypeError(
            f"{kind.__name__} is not supported: indexing only its elements would lose its meaning"
        )


def inspect_type(value: object) -> tuple[Protocol, bool, Callable[[object], Any] | None]:
    """How to read arrays of this type, whether they are immutable, and how to make one."""
    kind = type(value)
    if isinstance(value, np.ndarray):
        if not isinstance(value, np.memmap | np.recarray):
            _refuse_subclass(kind, np.ndarray, ("__getitem__", "__array_ufunc__"))
        return Protocol.NUMPY, False, None
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        _refuse_subclass(kind, torch.Tensor, ("__torch_dispatch__",))
        return Protocol.TORCH, False, _wrapper(torch.from_dlpack)
    if hasattr(kind, "__dlpack__"):
        package = kind.__module__.partition(".")[0]
        namespace = getattr(value, "__array_namespace__", lambda: sys.modules.get(package))()
        immutable = package in ("jax", "jaxlib")
        return Protocol.DLPACK, immutable, _wrapper(getattr(namespace, "from_dlpack", None))
    try:
        memoryview(value).release()  # type: ignore[arg-type]
    except TypeError:
        return Protocol.NONE, False, None
    return Protocol.BUFFER, False, None


def view_buffer(value: Any) -> Array:
    return np.asarray(memoryview(value))


def export_capsule(value: Any) -> object:
    try:
        return value.__dlpack__(max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        return value.__dlpack__()


def plain_tensor(tensor: Any) -> Any:
    """The tensor's memory, without autograd or lazy bits, for `__dlpack__`."""
    torch = sys.modules["torch"]
    kinds = {
        "quantised": tensor.is_quantized,
        "nested": tensor.is_nested,
        "meta": tensor.is_meta,
        "sparse": tensor.layout != torch.strided,
    }
    for kind, applies in kinds.items():
        if applies:
            raise TypeError(f"{kind} tensors are not supported: they have no plain elements")
    tensor = tensor.detach()
    tensor = tensor.conj() if tensor.is_conj() else tensor
    return torch._neg_view(tensor) if tensor.is_neg() else tensor


def _from_sequence(value: object, empty: type[np.generic]) -> Array | None:
    if not isinstance(value, list | tuple | range):
        return None
    array = np.asarray(value)
    return array.astype(empty) if array.size == 0 else array


def convert_index(item: object) -> object:
    array = _from_sequence(item, np.intp)
    if array is None and not isinstance(item, np.ndarray) and hasattr(item, "__index__"):
        return operator.index(item)  # type: ignore[arg-type]
    if array is None or array.dtype.kind not in "biu":
        got = type(item).__name__ + ("" if array is None else f" of {array.dtype}")
        raise IndexError(
            "only integers, slices, `...`, None, and arrays of integers or bools are valid "
            f"indices, but got {got}"
        )
    return array


def _convert(value: object, empty: type[np.generic]) -> Array:
    array = _from_sequence(value, empty)
    if array is None:
        advice = ": call .get() on it first" if isinstance(value, View) else ""
        raise TypeError(
            f"expected an array, a list or a number, but got {type(value).__name__}{advice}"
        )
    return array


# An empty list has no type of its own. As values it casts to any; as an argument it can index.
convert_values = functools.partial(_convert, empty=np.bool_)
convert_argument = functools.partial(_convert, empty=np.intp)


def convert_value(value: Any, destination: Any, dtype: np.dtype[Any] | None) -> object:
    """`value` as the destination's library converts it in an assignment."""
    if dtype is not None or not hasattr(destination, "new_tensor"):
        return np.asarray(value, destination.dtype if dtype is None else dtype)
    return destination.new_tensor(value)
