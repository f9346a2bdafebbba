"""CuPy's arrays, streams and graphs. A rehearsal has the imitation `streamed` in its place."""

import contextlib
import ctypes
import gc

import devices
import numpy as np
import pytest
import streamed
from devices import ON_STAND_IN, ask
from libraries import GPU, imported, not_tested, stall
from library_arrays import INDEX, VALUES, TestArrays, X  # noqa: F401
from library_deferred import TestDeferredErrors  # noqa: F401
from library_streams import TestGraphs, TestStreams  # noqa: F401
from support import assert_same

import indexjit as ij

if not ON_STAND_IN:
    cupy = imported("cupy")
    if not cupy.cuda.is_available():
        not_tested(f"CuPy {cupy.__version__} finds no GPU")


class CuPy:
    on_device = is_mutable = True

    def put(self, array):
        return cupy.array(array, blocking=True)

    def fetch(self, array):
        return cupy.asnumpy(array)

    def holds(self, array):
        return isinstance(array, cupy.ndarray)

    def side_stream(self):
        return cupy.cuda.Stream(non_blocking=True)

    def stream(self):
        return cupy.cuda.get_current_stream().ptr

    def assign(self, target, source):
        cupy.copyto(target, source)

    def capture(self, function):
        stream = cupy.cuda.get_current_stream()
        stream.begin_capture()
        try:
            result = function()
        finally:
            graph = stream.end_capture()

        def replay():
            graph.launch(stream)
            return result

        return replay


class Imitation:
    on_device = is_mutable = True

    def __init__(self, kind=streamed.Array):
        self.kind = kind
        self.sources = []  # Unlike CuPy's pool, this library frees memory at once.

    def put(self, array):
        return GPU(array, kind=self.kind)

    def fetch(self, array):
        return array.numpy()

    def holds(self, array):
        return type(array) is self.kind

    @contextlib.contextmanager
    def side_stream(self):
        self.kind.stream = GPU.new_stream()
        try:
            yield
        finally:
            self.kind.stream = 0

    def stream(self):
        return self.kind.stream

    def assign(self, target, source):
        self.sources.append(source)
        size = source.shape[0] * source.strides[0]
        GPU.call("cuMemcpyDtoDAsync_v2", target.address, source.address, size, self.stream())

    def capture(self, function):
        gc.collect()  # Freeing an array would end the capture.
        graph = ctypes.c_uint64()
        GPU.call("cuStreamBeginCapture_v2", self.stream(), 0)
        try:
            result = function()
        finally:
            GPU.call("cuStreamEndCapture", self.stream(), ctypes.byref(graph))
        with GPU:
            runnable = ask("cuGraphInstantiateWithFlags", graph.value, 0)

        def replay():
            GPU.call("cuGraphLaunch", runnable, self.stream())
            return result

        return replay


@pytest.fixture
def library():
    return Imitation() if ON_STAND_IN else CuPy()


@pytest.fixture
def other_library():
    """PyTorch, on its default stream."""
    if ON_STAND_IN:
        return Imitation(devices.Array)
    from torch_library import Torch

    return Torch()


def test_another_librarys_stream_is_waited_for_and_then_waits(library, other_library):
    other = other_library
    with library.side_stream():
        for shift in 1, 2:  # The first round loads kernels, which may wait for the device.
            later = np.roll(INDEX, shift)
            x, (i, new, out) = library.put(X), map(other.put, (INDEX, later, VALUES))
            stall(other, other.stream())
            other.assign(i, new)
            assert_same(library.fetch(ij.at(x, mode="clip")[i].get()), X[later])

            stall(library, library.stream())
            ij.at(x, mode="clip")[i].get(out=out)
            assert_same(other.fetch(out), X[later])


def test_a_view_with_negative_strides_is_written(library):
    if ON_STAND_IN:
        not_tested("CuPy itself needs a GPU, so its tests ran on an imitation")
    x, i, v = map(library.put, (X, INDEX, VALUES[:, ::2]))
    ij.at(x[::-1, ::2])[i].add(v)
    expected = X.copy()
    np.add.at(expected[::-1, ::2], INDEX, VALUES[:, ::2])
    assert_same(library.fetch(x), expected)
