// Finds, compiles and loads the modules of CUDA kernels, through the kernel cache.
#pragma once

#include <array>

#include "compiler/cuda/print.h"
#include "runtime/call/routine.h"
#include "runtime/cuda/device.h"
#include "templates/cuda/host/job.h"

namespace indexjit::cuda {

/// What `KernelEntry::code` points at.
struct Module {
  void* handle = nullptr;
  std::array<void*, kMaxEntries> functions{};
  /// A CUDA graph may refer to its kernels for ever, so it is never unloaded.
  std::atomic<bool> captured{false};
};

/// The entry for a variant of `programs` on one device. It may not be built yet.
std::shared_ptr<KernelEntry> find_module(Programs programs, Variant variant, const Gpu& gpu);

/// The device's context is current.
Module& build_module(KernelEntry& entry, Programs programs, Variant variant, const Gpu& gpu);

}  // namespace indexjit::cuda
