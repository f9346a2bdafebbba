// Compiles CUDA C++ with NVRTC, which is loaded when it is first needed. No GPU is needed.
#pragma once

#include <string>

namespace indexjit::cuda {

struct Compiled {
  /// A CUBIN for `cuModuleLoadData`. Its source follows it, so that a cached or exported kernel
  /// can be inspected.
  std::string binary;
  std::string ptx;
  std::string log;  ///< With each kernel's registers and spills.

  /// The PTX, after the log as a comment.
  [[nodiscard]] std::string annotated_ptx() const;
};

/// `architecture` is 80 for sm_80. Raises if NVRTC is missing or doesn't know the architecture.
Compiled compile(const std::string& source, int architecture);

/// An image that this machine's driver loads for such a device: a CUBIN, or PTX if the device is
/// newer than NVRTC. Its source follows it too.
std::string compile_for_driver(const std::string& source, int architecture);

/// Such as "NVRTC 13.0". Raises if it is missing.
std::string nvrtc_version();

/// Adds a folder under which NVIDIA's wheels may be installed, such as Python's site-packages.
void add_package_folder(std::string folder);

}  // namespace indexjit::cuda
