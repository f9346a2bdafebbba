// Cuts a pipeline into the steps that the executor runs, one for each store, and works out how long
// each buffer lives.
#pragma once

#include "compiler/ir/binding.h"

namespace indexjit {

struct Step {
  Statement statement;
  std::vector<Check> checks{};  ///< A stage's, if this is its first store.
  std::vector<Requirement> requirements{};
  bool aliased = false;   ///< As in `Store`.
  int count = -1;         ///< Likewise.
  bool measures = false;  ///< Likewise.

  bool creates = false;       ///< The destination is new, and this step is the first to write it.
  bool fresh = false;         ///< An error may leave the destination half written.
  std::vector<int> loaded{};  ///< The buffers that it or its checks read.
  /// The buffers that this or a later step reads once it has begun to write what the caller can
  /// see. The checks of a fresh destination may look at their indices that late.
  std::vector<int> exposed{};
  std::vector<int> released{};  ///< The scratch that no later step uses.

  [[nodiscard]] int destination() const {
    return static_cast<int>(statement.destination.operand.value());
  }
  [[nodiscard]] bool finds_count() const { return count >= 0 || measures; }
  /// For a step that compacts, the statement that finds its count.
  [[nodiscard]] Statement counter() const;

  void bind(Binding& binding);
};

/// For `explain`: the destination, of which `shape` is the largest, and the statement.
std::string describe_step(const Step& step, const Pipeline& pipeline, const Shape& shape,
                          std::span<const std::string> names);

/// Takes the pipeline's stages.
std::vector<Step> take_steps(Pipeline& pipeline);

}  // namespace indexjit
