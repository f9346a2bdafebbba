// Plans: statements compiled from text, to be called with any arrays.
#pragma once

#include <array>
#include <string_view>
#include <variant>

#include "indexjit/functions.h"

namespace indexjit {

struct PlanOptions {
  Mode mode = Mode::Raise;
  Scalar fill_value = 0;
  bool wrap_negative = true;
  Dialect dialect = Dialect::Auto;
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
  std::optional<std::int64_t> padding{};
  bool copy = false;  ///< Writes go to new copies, which are the results.
  Order order = Order::C;
};

/// An array, a grouping or a scalar for one parameter. It must not outlive what it refers to.
class PlanArgument {
 public:
  PlanArgument(const ArrayRef& array) : value_(&array) {}
  PlanArgument(const Grouping& grouping) : value_(&grouping) {}
  PlanArgument(Scalar scalar) : value_(scalar) {}
  template <NumberType T>
  PlanArgument(T number) : value_(Scalar(number)) {}
  template <class T>
    requires(!std::is_base_of_v<ArrayRef, std::remove_cvref_t<T>> &&
             std::is_convertible_v<T, ArrayRef>)
  PlanArgument(T&& array) : value_(std::in_place_type<ArrayRef>, std::forward<T>(array)) {}

 private:
  friend struct Internals;
  std::variant<const ArrayRef*, ArrayRef, Scalar, const Grouping*> value_;
};

using PlanArguments = std::span<const PlanArgument>;

/// Reusable, cheap to copy, and safe to call from many threads.
class INDEXJIT_API Plan {
 public:
  /// Arguments come in the order of `parameters()`. An expression gives its result; a statement
  /// writes in place and gives nothing.
  template <class... Arguments>
  std::optional<Array> operator()(Arguments&&... arguments) const {
    return run(
        std::initializer_list<PlanArgument>{PlanArgument(std::forward<Arguments>(arguments))...});
  }
  /// The same for a plan with any number of results.
  template <class... Arguments>
  [[nodiscard]] std::vector<Array> all(Arguments&&... arguments) const {
    return run_all(
        std::initializer_list<PlanArgument>{PlanArgument(std::forward<Arguments>(arguments))...});
  }
  /// Evaluates an expression into `out`.
  template <class... Arguments>
  void into(const ArrayRef& out, Arguments&&... arguments) const {
    run(std::initializer_list<PlanArgument>{PlanArgument(std::forward<Arguments>(arguments))...},
        &out);
  }
  std::optional<Array> run(PlanArguments arguments, const ArrayRef* out = nullptr) const;
  [[nodiscard]] std::vector<Array> run_all(PlanArguments arguments) const;

  /// Compiles what these arguments need, without running.
  void prepare(const std::vector<PlanArgument>& arguments) const;
  [[nodiscard]] std::string explain(const std::vector<PlanArgument>& arguments,
                                    ExplainOptions options = {}) const;
  /// Of the first result, or of a statement's destination. Runs only what the shape depends on.
  [[nodiscard]] Extents shape(const std::vector<PlanArgument>& arguments) const;
  [[nodiscard]] DType dtype(const std::vector<PlanArgument>& arguments) const;

  /// The names in the text, in order of first appearance. They outlive the plan.
  [[nodiscard]] const std::vector<std::string>& parameters() const;
  /// The same plan, using a host's resources.
  [[nodiscard]] Plan with(const Resources& resources) const;

 private:
  friend struct Internals;
  struct Compiled;
  explicit Plan(std::shared_ptr<const Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<const Compiled> compiled_;
  Resources resources_;
};

INDEXJIT_API Plan compile(std::string_view text, const PlanOptions& options = {});

}  // namespace indexjit
