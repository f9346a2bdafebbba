#include "runtime/api/text_plan.h"

#include <atomic>

#include "compiler/ir/error.h"

namespace indexjit {

TextPlan::TextPlan(Parsed statement, WriteOptions options)
    : parsed(std::move(statement)), options(options), layouts_(parsed.constants.size()) {
  static std::atomic<std::uint64_t> plans{0};
  identity_ = ++plans;
  for (const auto& [type, bytes] : parsed.constants) {
    Extents& layout = layouts_[constants_.size()];
    for (const Int& extent : type.shape) layout.push_back(extent.value());
    for (const Int& stride : type.strides) layout.push_back(stride.value());
    constants_.push_back({.data = const_cast<char*>(bytes.data()),
                          .shape = layout.data(),
                          .strides = layout.data() + type.shape.size(),
                          .dtype = type.dtype,
                          .rank = static_cast<std::uint16_t>(type.shape.size()),
                          .traits = type.traits,
                          .bits = {type.bits[0].value(), type.bits[1].value()}});
  }
}

void TextPlan::fail_argument_count(std::size_t given) const {
  std::string names;
  for (const std::string& name : parsed.parameters) names += text(names.empty() ? "" : ", ", name);
  fail(ErrorKind::Type, "the plan takes ", parsed.parameters.size(), " arguments (", names,
       "), but got ", given);
}

}  // namespace indexjit
