// Results on a CUDA device.
#pragma once

#include "python/src/libraries.h"
#include "python/src/results.h"

namespace indexjit::python {

/// A result in `like`'s library, from that library's own allocator where it offers one. The
/// call fills it on `stream`.
Allocated allocate_on_device(const NewArray& array, PyObject* like, void* stream);

/// Lets the runtime find NVRTC in NVIDIA's wheels. Called once, at import.
void note_package_folders();

}  // namespace indexjit::python
