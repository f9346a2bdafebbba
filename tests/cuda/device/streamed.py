"""An array library with the three names by which indexjit knows CuPy's streams and allocator."""

from types import SimpleNamespace

import devices
import numpy as np


class Array(devices.Array):
    stream = 0


cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=Array.stream))


def empty(shape, dtype):
    device = devices.DEVICES[devices.ask("cuCtxGetDevice")]
    layout = np.empty(shape, dtype)
    memory = devices.Memory(device, layout.nbytes)
    return Array(device, memory, memory.address, dtype, shape, layout.strides)
