// Puts numbers, or other formulas, in the place of variables.
#pragma once

#include <unordered_map>

#include "compiler/ir/pipeline.h"

namespace indexjit {

class Binding {
 public:
  /// `variable` is a bare one. All are defined before anything is bound.
  void define(const Int& variable, Int value);

  // Each of these changes its argument. Terms whose coefficient becomes 0 are dropped.
  void bind(Int& number);
  void bind(Form& form);
  void bind(Node& node);
  void bind(Statement& statement);
  void bind(Check& check) { bind(check.statement); }
  void bind(Requirement& requirement);
  void bind(Store& store);
  void bind(Buffer& buffer);
  void bind(Pipeline::Stage& stage);
  template <class T>
  void bind(std::vector<T>& items) {
    for (T& item : items) bind(item);
  }

 private:
  std::unordered_map<int, Int> values_;
  /// Formulas share their parts. Each entry keeps its own alive, so that no other takes its
  /// address.
  std::unordered_map<const Formula*, std::pair<Int, Int>> bound_;
};

}  // namespace indexjit
