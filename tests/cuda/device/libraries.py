"""What the tests of real array libraries share.

Those libraries can't use the stand-in driver. So in a rehearsal the same tests run on PyTorch's and
JAX's CPU arrays, and on an imitation of CuPy that has streams and graphs on the stand-in.

Each check_LIBRARY.py has a fixture `library`, with these members:

- `put(array)` and `fetch(array)` copy from and to NumPy, on the current stream.
- `holds(array)` says whether an array is the library's, and on its device.
- `on_device` is false for CPU arrays, and `is_mutable` for JAX's.

One that has streams also has these:

- `side_stream()` is a context in which a new stream is current, and `stream()` is its handle.
- `assign(target, source)` copies on the current stream.
- `capture(function)` captures a call in a graph. It gives a function that replays the graph, and
  returns what the call returned. On the CPU, that just makes the call.
"""

import contextlib
import functools
import importlib

import pytest
from devices import DEVICES, ON_STAND_IN, Memory, ask

GPU = DEVICES[0]
# An H100 takes a third of a millisecond to fill a GiB. The stand-in defers all work anyway.
BALLAST_BYTES, FILLS = (1, 1) if ON_STAND_IN else (1 << 30, 600)


def not_tested(reason):
    """scripts/check_gpu.py knows a gap in the testing by how the reason starts."""
    pytest.skip(f"not tested: {reason}", allow_module_level=True)


def imported(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        not_tested(f"{name} can't be imported: {str(error).strip().splitlines()[0]}")


def needs_device(library, what):
    if not library.on_device:
        not_tested(f"CPU arrays have no {what}")


@functools.cache
def ballast():
    return Memory(GPU, BALLAST_BYTES)


def stall(library, stream):
    """Keeps a stream busy, so that work which fails to wait for it runs too early."""
    for _ in range(FILLS if library.on_device else 0):
        GPU.call("cuMemsetD8Async", ballast().address, 0, BALLAST_BYTES, stream)


@contextlib.contextmanager
def still_queued(stream):
    """Asserts that the work which is on the stream now has not ended by the end of the block."""
    with GPU:
        event = ask("cuEventCreate", 0)
    GPU.call("cuEventRecord", event, stream)
    yield
    with pytest.raises(RuntimeError):  # Its only error here is that the work is not over.
        GPU.call("cuEventQuery", event)
    GPU.call("cuEventDestroy_v2", event)
