// What the command line asks of the exporter, beyond the public `export_plan`.
#pragma once

#include "indexjit/export.h"

namespace indexjit {

/// As `Plan::explain`, from argument types. Without a CPU or a triple it describes the JIT's CPU.
std::string explain_types(std::string_view text, const std::vector<std::string>& argument_types,
                          Stage stage, const ExportOptions& options);

}  // namespace indexjit
