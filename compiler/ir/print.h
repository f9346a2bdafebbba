// Statements and pipelines as text, for `explain` and for tests.
#pragma once

#include <span>
#include <string>

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// One indented line per node. Offsets are in bytes, and `names` holds a name for each buffer.
std::string print(const Statement& statement, std::span<const std::string> names);

/// A name for each buffer; the first are `given`.
std::vector<std::string> buffer_names(const Pipeline& pipeline, std::span<const std::string> given);
/// Each stage after the buffers that it creates, without the nodes that nothing needs.
std::string print(const Pipeline& pipeline, std::span<const std::string> given);

std::string_view to_text(Mode mode);

}  // namespace indexjit
