"""The CPU's seeded random statements, run on a device and checked against the same model.

Each takes about three modules to compile, so there are few. INDEXJIT_TEST_ROUNDS=n runs n times as
many seeds.
"""

import ctypes
import functools

import numpy as np
import pytest
from arrays import NUMBERS, native
from devices import Array
from statements import Statement, TooLargeError, check_statements
from support import ROUNDS, each_device, shuffle_schedule

import indexjit as ij


def fits_dlpack(array):
    return array.dtype.isnative and all(stride % array.itemsize == 0 for stride in array.strides)


class DeviceStatement(Statement):
    """Its arrays are on the device during the call, with their strides, gaps and alignment.

    An index array that DLPack can't describe stays on the host, and any other such one is repacked.
    """

    def __init__(self, gpu, *arguments):
        self.gpu, self.indices = gpu, set()
        super().__init__(*arguments)
        if self.dtype not in NUMBERS:
            raise TooLargeError  # DLPack has no strings, dates or records, so draw again.

    def integer_array(self, data):
        self.indices.add(name := super().integer_array(data))
        return name

    def view(self, text):
        views = {
            name: ij.at(self.names[name], **self.options)
            for name in self.subscripted
            if isinstance(self.names[name], np.ndarray | Array)
        }
        return eval(text, self.names | views)

    def expected(self):
        expected = super().expected()
        self.result_dtype = expected.dtype
        return expected

    def upload(self, array):
        packed = array if fits_dlpack(array) else np.array(array, native(array.dtype), order="C")
        return self.gpu(packed, skew=np.lib.array_utils.byte_bounds(packed)[0] % 16)

    def call(self, out, copy):
        on_host = self.names
        moved = {
            name: self.upload(value)
            for name, value in on_host.items()
            if isinstance(value, np.ndarray) and (fits_dlpack(value) or name not in self.indices)
        }
        pairs = [(on_host[name], array) for name, array in moved.items()]
        if out is not None:
            pairs.append((out, self.upload(out)))
        self.names = on_host | moved
        shuffle_schedule(int(self.rng.integers(2**31)))
        try:
            result = super().call(None if out is None else pairs[-1][1], copy)
        finally:
            self.names = on_host
            for host, device in pairs:
                download(host, device)
        for host, device in pairs:
            if result is device:
                return host
        result = result.numpy()
        assert result.dtype == native(self.result_dtype)
        return result.astype(self.result_dtype, copy=False)


def download(host, device):
    """Brings back the bytes between the elements too, where the layouts are the same."""
    values = device.numpy()
    if host.size and fits_dlpack(host):
        low, high = np.lib.array_utils.byte_bounds(host)
        ctypes.memmove(low, values.base.ctypes.data, high - low)
    else:
        host[...] = values


@each_device
@pytest.mark.parametrize(
    ("size", "dialect", "count"),
    [("tiny", "torch", 3), ("vector", "numpy", 4), ("long", "numpy", 3)],
)
def test_random_statements(gpu, size, dialect, count):
    seeds = range(gpu.index, count * ROUNDS * 2, 2)
    check_statements(seeds, size, dialect, functools.partial(DeviceStatement, gpu))
