// The private side of the C++ API's classes, and their translation into requests.
#pragma once

#include "indexjit/indexjit.h"
#include "runtime/api/recording.h"
#include "runtime/api/text_plan.h"

namespace indexjit {

/// An operand that a view holds on to.
struct Held {
  std::variant<ArrayRef, Scalar> value;

  /// Scalars are never equal; arrays are if they describe the same elements.
  bool operator==(const Held& other) const;
};

struct Expression::Recorded : Recording<std::vector<Held>> {
  std::optional<Resources> resources;  ///< Those of the first view in it that has any.

  void push(const Recorded& other) {
    Recording::push(other);
    if (!resources) resources = other.resources;
  }
};

struct Plan::Compiled {
  TextPlan plan;
  std::optional<Scalar> fill;
};

struct Internals {
  using Recorded = Expression::Recorded;

  static const Recorded& recorded(const Expression& expression) { return *expression.recorded_; }
  static const std::shared_ptr<const Recorded>& shared(const Expression& expression) {
    return expression.recorded_;
  }
  /// The same as `recorded`, but raises for what can only be an index.
  static const Recorded& value(const Expression& expression);
  static Grouping grouping(std::shared_ptr<const Recorded> recorded) {
    return Grouping(Expression(std::move(recorded)));
  }
  static Rules rules(const auto& options) {
    return {.mode = options.mode,
            .wrap_negative = options.wrap_negative,
            .dialect = options.dialect,
            .padding = options.padding};
  }
  static const Plan::Compiled& compiled(const Plan& plan) { return *plan.compiled_; }
  static View view(std::shared_ptr<const Recorded> recorded) {
    return View(Expression(std::move(recorded)));
  }
  /// Whether a plan needs an operand for its fill value.
  static bool has_fill(const PlanOptions& options) {
    return options.fill_value.dtype_ != i64 || options.fill_value.bits_[0] != 0;
  }
  static Plan plan(Parsed parsed, const PlanOptions& options);

  static Operand operand(const ArrayRef& array) {
    return {.data = static_cast<char*>(array.data()),
            .shape = array.shape().data(),
            .strides = array.strides().data(),
            .dtype = array.dtype(),
            .rank = static_cast<std::uint16_t>(array.shape().size()),
            .traits = Traits{.read_only = array.read_only()},
            .device = array.device()};
  }
  static Operand operand(const Scalar& scalar) {
    return {.dtype = scalar.dtype_,
            .traits = Traits{.role = Role::Weak},
            .bits = {scalar.bits_[0], scalar.bits_[1]}};
  }
  static Operand operand(const ArrayRef* array) { return operand(*array); }
  static Operand operand(const Held& held) {
    return std::visit([](const auto& value) { return operand(value); }, held.value);
  }
  /// A grouping's own operands follow all others, and a number holds its place.
  static Operand operand(const Grouping* /*grouping*/) { return operand(Scalar(0)); }
  static const Recorded* grouping_in(const PlanArgument& argument) {
    const auto* grouping = std::get_if<const Grouping*>(&argument.value_);
    return grouping != nullptr ? (*grouping)->expression_.recorded_.get() : nullptr;
  }
  static Operand operand(const PlanArgument& argument) {
    const auto* array = std::get_if<const ArrayRef*>(&argument.value_);
    if (array != nullptr) return operand(**array);
    return std::visit([](const auto& value) { return operand(value); }, argument.value_);
  }
};

/// Raises unless there is such a type.
DType checked(DType dtype);

/// Keeps a call's results as `Array`s.
class ArrayHost final : public Host {
 public:
  explicit ArrayHost(const Resources& own) { resources = &own; }
  char* allocate_result(const NewArray& array) override;
  /// Those that an executed request returns.
  std::vector<Array> results(const Request& request);

  std::optional<Array> result;  ///< The latest.

 private:
  int buffer_ = -1;
  std::vector<std::pair<int, Array>> earlier_;
};

}  // namespace indexjit
