// Compiles a plan ahead of time, into a C header and a static library that need no indexjit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "indexjit/plan.h"

namespace indexjit {

struct ExportOptions {
  PlanOptions plan{};  ///< As for `compile`.
  DeviceType target = DeviceType::Cpu;
  std::string cpu{};     ///< Such as "x86-64-v3" or "native"; by default, the portable level.
  std::string triple{};  ///< Such as "aarch64-linux-gnu"; by default, the host's.
  std::string arch{};    ///< The GPU of a CUDA export, such as "sm_90"; by default, "sm_80".
};

/// Writes `folder/name.h` and `folder/libname.a`, and creates the folder if it is missing.
/// `argument_types` has one entry for each name in `text`, such as "x:f32[rows,256]" or "k:i64".
INDEXJIT_API void export_plan(std::string_view text, std::string_view name,
                              const std::vector<std::string>& argument_types,
                              const std::string& folder, const ExportOptions& options = {});

}  // namespace indexjit
