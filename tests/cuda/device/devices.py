"""A minimal CUDA array library on the driver alone, so that these tests need no other one.

It works on a real driver and on the stand-in. `Array` is a plain DLPack producer, as JAX's arrays
are. The module `streamed` beside it has a current stream, as CuPy does.
"""

import contextlib
import ctypes as c
import sys

import numpy as np

driver = c.CDLL("libcuda.so.1")
ON_STAND_IN = hasattr(driver, "stand_in_seed")
CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}  # ml_dtypes' bfloat16 is of kind V.


def call(name, *arguments):
    """Python integers are passed as 64-bit words."""
    words = [c.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    if code := getattr(driver, name)(*words):
        message = c.c_char_p()
        driver.cuGetErrorString(code, c.byref(message))
        raise RuntimeError(f"{name}: {message.value.decode()}")


def ask(name, *arguments):
    """Calls a function that returns its result through its first argument."""
    result = c.c_uint64()
    call(name, c.byref(result), *arguments)
    return result.value


call("cuInit", 0)


class Device(contextlib.AbstractContextManager):
    def __init__(self, index):
        self.index = index
        self.context = ask("cuDevicePrimaryCtxRetain", index)
        self.warp = ask("cuDeviceGetAttribute", 10, index)

    def __enter__(self):
        call("cuCtxPushCurrent_v2", self.context)

    def __exit__(self, *_):
        ask("cuCtxPopCurrent_v2")

    def call(self, name, *arguments):
        with self:
            call(name, *arguments)

    def new_stream(self):
        with self:
            return ask("cuStreamCreate", 1)

    def __call__(self, array, *, skew=0, kind=None):
        """A copy of a NumPy array with the same strides, `skew` bytes past an aligned address."""
        low, high = np.lib.array_utils.byte_bounds(array) if array.size else (0, 0)
        memory = Memory(self, high - low + skew)
        if array.size:
            self.call("cuMemcpyHtoDAsync_v2", memory.address + skew, low, high - low, 0)
            self.call("cuStreamSynchronize", 0)
        address = memory.address + skew + (array.ctypes.data - low if array.size else 0)
        return (kind or Array)(self, memory, address, array.dtype, array.shape, array.strides)


DEVICES = [Device(index) for index in range(ask("cuDeviceGetCount") if ON_STAND_IN else 1)]


class Memory:
    def __init__(self, device, size):
        self.device = device
        with device:
            self.address = ask("cuMemAlloc_v2", max(size, 1))

    def __del__(self):
        with contextlib.suppress(Exception):  # A test may have ruined the context on purpose.
            self.device.call("cuMemFree_v2", self.address)


class Managed(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
        ("manager_ctx", c.c_void_p),
        ("deleter", c.c_void_p),
    )


def python_api(name, result, *arguments):
    return c.PYFUNCTYPE(result, *arguments)((name, c.pythonapi))


new_capsule = python_api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
capsule_pointer = python_api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
CAPSULE_NAME = b"dltensor"


class Array:
    stream = 0  # The one that this library's work is on.

    def __init__(self, device, owner, address, dtype, shape, strides):
        self.device, self.owner, self.address = device, owner, address
        self.dtype, self.shape, self.strides = np.dtype(dtype), tuple(shape), tuple(strides)
        words = c.c_int64 * len(shape)
        self._layout = words(*shape), words(*(s // self.dtype.itemsize for s in strides))
        dlpack_type = CODES[self.dtype.kind], self.dtype.itemsize * 8, 1
        self._managed = Managed(address, 2, device.index, len(shape), *dlpack_type, *self._layout)

    def __dlpack__(self, **_):
        return new_capsule(c.addressof(self._managed), CAPSULE_NAME, None)

    def __array_namespace__(self):
        return sys.modules[__name__]

    def __reduce__(self):
        return unpickle, (self.device.index, self.numpy())

    def part(self, start, stop):
        """A slice of the first axis that shares this array's memory."""
        address, shape = self.address + start * self.strides[0], (stop - start, *self.shape[1:])
        return type(self)(self.device, self, address, self.dtype, shape, self.strides)

    def numpy(self):
        """Waits for this library's stream, and for no other."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        reaches = [s * (n - 1) for s, n in zip(self.strides, self.shape, strict=True)]
        low = sum(r for r in reaches if r < 0)
        data = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        source = self.address + low
        self.device.call("cuMemcpyDtoHAsync_v2", data.ctypes.data, source, data.size, self.stream)
        self.device.call("cuStreamSynchronize", self.stream)
        return np.ndarray(self.shape, self.dtype, data, -low, self.strides)


def unpickle(index, contents):
    return DEVICES[index](contents)


def from_dlpack(producer):
    """Keeps the capsule unconsumed, so that its own destructor frees the memory."""
    assert producer.__dlpack_device__()[0] == 2
    capsule = producer.__dlpack__(stream=Array.stream or None)
    tensor = Managed.from_address(capsule_pointer(capsule, CAPSULE_NAME))
    kind = next(kind for kind, code in CODES.items() if code == tensor.code)
    dtype = np.dtype("bfloat16" if kind == "V" else f"{kind}{tensor.bits // 8}")
    strides = [s * dtype.itemsize for s in tensor.strides[: tensor.ndim]]
    shape = tensor.shape[: tensor.ndim]
    return Array(DEVICES[tensor.device_id], capsule, tensor.data, dtype, shape, strides)
