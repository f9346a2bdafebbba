// Results on a CUDA device, and the streams of the libraries that have arrays there.
#pragma once

#include "python/src/libraries.h"
#include "python/src/results.h"

namespace indexjit::python {

/// A result in `like`'s library, from that library's own allocator where it offers one.
Allocated allocate_on_device(const NewArray& array, PyObject* like);

/// Lets the runtime find NVRTC in NVIDIA's wheels. Called once, at import.
void note_package_folders();

}  // namespace indexjit::python
