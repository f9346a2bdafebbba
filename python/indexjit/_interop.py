"""The extension's slow paths: other libraries' types, and Python objects that become arrays."""

import contextlib
import enum
import functools
import importlib
import operator
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from indexjit._core import View

Array = np.ndarray[Any, Any]


class Protocol(enum.IntEnum):
    NONE = 0
    NUMPY = 1
    TORCH = 2
    DLPACK = 3
    BUFFER = 4
    CONVERTIBLE = 5
    TRACED = 6


class Library(NamedTuple):
    """How to read the arrays of one type, and how to make one; see python/src/libraries.h."""

    protocol: Protocol
    wrap: Callable[[object, Any], Any] | None = None
    immutable: bool = False
    jax: bool = False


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
# DLPack's code, bits and lanes for the types that only PyTorch has.
_TORCH_TYPES = {"complex32": (5, 32, 1), "float4_e2m1fn_x2": (17, 4, 2)}
# PyTorch has no operations on these, and DLPack can't describe them.
_TORCH_PLACEHOLDER = re.compile(r"torch\.(u?int[1-7]|bits\w+)")
# An old DLPack capsule can't say that its array is read-only, as those of these packages all are.
_IMMUTABLE = ("pyarrow", "tensorflow")
_CPU, _CUDA = 1, 2
_NO_STREAM, _LEGACY_STREAM = -1, 1


def dlpack_code(dtype: np.dtype[Any]) -> int | None:
    return _EXTRA_CODES.get(dtype.name)


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in _EXTRA_CODES:
        raise TypeError(f"NumPy has no element type for {name}")
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))  # type: ignore[no-any-return]
    except ImportError:
        raise TypeError(f"a NumPy array of {name} needs the ml_dtypes package") from None


def time_unit(dtype: np.dtype[Any]) -> str | None:
    """The unit of a date or duration that is a plain count of it, in the CPU's byte order."""
    if dtype.kind not in "mM" or not dtype.isnative:
        return None
    unit, count = np.datetime_data(dtype)
    return unit if count == 1 else None


def time_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(name)


def torch_dtype(name: str) -> Any:
    dtype = vars(sys.modules["torch"]).get(name)
    if dtype is None:
        raise TypeError(f"PyTorch has no element type for {name}")
    return dtype


def refuse_torch_dtype(dtype: Any) -> NoReturn:
    raise TypeError(f"{dtype} is not supported: view the tensor as torch.uint8 to move its bytes")


def describe_dtype(dtype: Any) -> np.dtype[Any] | tuple[int, int, int]:
    """NumPy's descriptor, or DLPack's code, bits and lanes for a PyTorch type that NumPy lacks."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        if _TORCH_PLACEHOLDER.fullmatch(str(dtype)):
            refuse_torch_dtype(dtype)
        name = str(dtype).removeprefix("torch.")
        if name in _EXTRA_CODES:
            return _EXTRA_CODES[name], dtype.itemsize * 8, 1
        return _TORCH_TYPES.get(name) or np.dtype(name)
    return np.dtype(dtype)  # type: ignore[no-any-return]


class _Result:
    """Offers a result's capsule to a library's `from_dlpack`.

    One on a CUDA device comes with the device's number, and with a function that makes the
    consumer's stream wait for it.
    """

    def __init__(self, result: Any) -> None:
        parts: tuple[object, int, Callable[[int | None], None] | None]
        parts = result if isinstance(result, tuple) else (result, 0, None)
        self._capsule, self._device, self._hand_over = parts

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> object:
        if self._hand_over is not None and stream != _NO_STREAM:
            self._hand_over(0 if stream in (None, _LEGACY_STREAM) else stream)
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU if self._hand_over is None else _CUDA, self._device)


def _wrapper(from_dlpack: Callable[[Any], Any] | None) -> Callable[[object, Any], Any] | None:
    if from_dlpack is None or from_dlpack is np.from_dlpack:
        return None
    return lambda capsule, like: from_dlpack(_Result(capsule))


def _refuse_subclass(kind: type, base: type, hooks: tuple[str, ...]) -> None:
    if any(getattr(kind, hook) is not getattr(base, hook) for hook in hooks):
        raise TypeError(
            f"{kind.__name__} is not supported: indexing only its elements would lose its meaning"
        )


def inspect_type(value: object) -> Library:
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if isinstance(value, np.ndarray):
        if not isinstance(value, np.memmap | np.recarray):
            _refuse_subclass(kind, np.ndarray, ("__getitem__", "__array_ufunc__"))
        return Library(Protocol.NUMPY)
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch is not None and isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return Library(Protocol.TRACED)
    if torch is not None and isinstance(value, torch.Tensor):
        _refuse_subclass(kind, torch.Tensor, ("__getitem__",))
        if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return Library(Protocol.TRACED)
        return Library(Protocol.TORCH, _wrapper(torch.from_dlpack))
    if jax is not None and isinstance(value, jax.core.Tracer):
        return Library(Protocol.TRACED, jax=True)
    if jax is not None and isinstance(value, jax.Array):
        from indexjit.jax._arrays import from_dlpack

        def wrap(capsule: object, like: Any) -> Any:
            return from_dlpack(_Result(capsule), like)

        return Library(Protocol.DLPACK, wrap, immutable=True, jax=True)
    if hasattr(kind, "__dlpack__"):
        namespace = getattr(value, "__array_namespace__", lambda: sys.modules.get(package))()
        immutable = any(each.__module__.partition(".")[0] in _IMMUTABLE for each in kind.__mro__)
        return Library(
            Protocol.DLPACK, _wrapper(getattr(namespace, "from_dlpack", None)), immutable
        )
    try:
        memoryview(value).release()  # type: ignore[arg-type]
    except TypeError:
        converts = hasattr(kind, "__array__") and not isinstance(value, View | np.generic)
        return Library(Protocol.CONVERTIBLE if converts else Protocol.NONE)
    return Library(Protocol.BUFFER)


def traced_type(value: Any) -> tuple[Any, bool]:
    """The dtype of a stand-in, and whether it has axes. A symbolic number keeps its symbol."""
    if hasattr(value, "dtype"):
        return value.dtype, value.ndim > 0
    return value.node.pytype, False


def jax_has_x64() -> bool:
    return bool(sys.modules["jax"].config.jax_enable_x64)


def says_read_only(value: Any) -> bool:
    """Whether an array says so in any way other than through DLPack."""
    if getattr(getattr(value, "flags", None), "writeable", True) is False:
        return True
    for name in ("__array_interface__", "__cuda_array_interface__"):
        with contextlib.suppress(Exception):  # Each raises what it likes for the wrong device.
            return bool(getattr(value, name)["data"][1])
    with contextlib.suppress(TypeError, BufferError), memoryview(value) as buffer:
        return buffer.readonly
    return False


def view_convertible(value: object) -> Array:
    return np.asanyarray(value)  # A masked array stays one, and is then refused.


def own_memory(value: object) -> Array:
    """An array over the object's own elements, which a write may change."""
    try:
        # Some ignore `copy`, but two copies can't have one address.
        first, second = (np.array(value, copy=False, subok=True) for _ in range(2))
    except ValueError:
        pass
    else:
        if first.size == 0 or first.ctypes.data == second.ctypes.data:
            return first
    raise ValueError(
        f"a {type(value).__name__} gives only a copy of its elements, so a write to it would be "
        "lost: write to an array, or use copy=True"
    )


def _package(value: object) -> Any:
    return sys.modules.get(type(value).__module__.partition(".")[0])


def has_streams(value: object) -> bool:
    """Whether the array's library has CuPy's `cuda.get_current_stream`, `empty` and `device`."""
    return hasattr(getattr(_package(value), "cuda", None), "get_current_stream")


def current_stream(array: Any) -> int:
    with array.device:
        return int(_package(array).cuda.get_current_stream().ptr)


def empty_like(array: Any, shape: tuple[int, ...], dtype: Any, device: int) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return torch.empty(shape, dtype=dtype, device=torch.device("cuda", device))
    with array.device:
        return _package(array).empty(shape, dtype)


def view_buffer(value: Any) -> Array:
    return np.asarray(memoryview(value))


def export_capsule(value: Any) -> object:
    # A call joins the current stream of a library that has one, so nothing needs to wait.
    stream = {"stream": _NO_STREAM} if has_streams(value) else {}
    try:
        return value.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # A producer from before DLPack 1.0.
        return value.__dlpack__(**stream)


def plain_tensor(tensor: Any) -> Any:
    """The tensor's memory, without autograd or lazy bits; None if a transform has wrapped it."""
    torch = sys.modules["torch"]
    functorch = torch._C._functorch
    if functorch.is_functorch_wrapped_tensor(tensor) or functorch.is_legacy_batchedtensor(tensor):
        return None
    kinds = {
        "quantised": tensor.is_quantized,
        "nested": tensor.is_nested,
        "meta": tensor.is_meta,
        "sparse": tensor.layout != torch.strided,
    }
    for kind, applies in kinds.items():
        if applies:
            raise TypeError(f"{kind} tensors are not supported: they have no plain elements")
    if _TORCH_PLACEHOLDER.fullmatch(str(tensor.dtype)):
        refuse_torch_dtype(tensor.dtype)
    with torch._C._DisableFuncTorch(), torch._C._DisableTorchDispatch():
        if tensor._is_zerotensor():  # Autograd's zeros have no memory.
            return torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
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
        return operator.index(item)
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


def convert_argument(value: object) -> Array:
    if isinstance(value, tuple):  # In a subscript Python would read it as several indices.
        raise TypeError("a plan's argument can't be a tuple: pass a list, or name each index")
    return _convert(value, np.intp)


def convert_value(value: Any, destination: Any, dtype: np.dtype[Any] | None) -> object:
    """`value` as the destination's library converts it in an assignment."""
    if dtype is not None or not hasattr(destination, "new_tensor"):
        return np.asarray(value, destination.dtype if dtype is None else dtype)
    return destination.new_tensor(value)
