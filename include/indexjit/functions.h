// Elementwise functions, groupings and reductions. Each is lazy, and means what Python's does.
#pragma once

#include <concepts>

#include "indexjit/view.h"

namespace indexjit {

/// Assigns elements to numbered groups. Like a view it is immutable, cheap to copy, and reads its
/// arrays only when a verb runs. As an index it stands for each element's group.
class INDEXJIT_API Grouping {
 public:
  /// The same grouping with a checked, sorted copy of its own.
  [[nodiscard]] Grouping prepare() const;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] View counts() const;
  [[nodiscard]] View offsets() const;
  /// Each element's rank within its group.
  [[nodiscard]] View positions() const;
  /// The flat positions of the elements that are in a group, stably sorted by group.
  [[nodiscard]] View order() const;
  /// Each group's label.
  [[nodiscard]] View keys() const;

 private:
  friend class Expression;
  friend struct Internals;
  explicit Grouping(Expression expression) : expression_(std::move(expression)) {}

  Expression expression_;
};

/// A negative label is in no group. One of `size` or more is an error, or with `Mode::Fill` in no
/// group. The default size is the largest label plus one.
INDEXJIT_API Grouping groups(const Expression& labels, std::optional<std::int64_t> size = {},
                             Mode mode = Mode::Raise);
/// Group k holds the elements from `offsets[k]` up to `offsets[k + 1]`.
INDEXJIT_API Grouping segments(const Expression& offsets, std::optional<std::int64_t> total = {});
INDEXJIT_API Grouping segments_of_lengths(const Expression& lengths,
                                          std::optional<std::int64_t> total = {});
/// One group for each distinct label, in ascending order. It comes prepared.
INDEXJIT_API Grouping unique(const Expression& labels);

struct ReduceOptions {
  std::vector<int>
      axis{};  ///< None stands for all. With `by`, the one where the grouping's axes start.
  std::optional<Grouping> by{};
  std::optional<Expression> where{};
  bool keepdims = false;
  std::optional<Scalar> empty{};       ///< The result for no elements.
  std::optional<DType> dtype{};        ///< For `sum` and `mean`.
  std::optional<double> correction{};  ///< For `var`.
};

INDEXJIT_API View sum(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View mean(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View var(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View min(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View max(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View argmin(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View argmax(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View logsumexp(const Expression& v, const ReduceOptions& options = {});
INDEXJIT_API View softmax(const Expression& v, const ReduceOptions& options = {});

INDEXJIT_API View where(const Expression& condition, const Expression& x, const Expression& y);
INDEXJIT_API View minimum(const Expression& x, const Expression& y);
INDEXJIT_API View maximum(const Expression& x, const Expression& y);
INDEXJIT_API View clip(const Expression& x, const std::optional<Expression>& low,
                       const std::optional<Expression>& high);
INDEXJIT_API View power(const Expression& x, std::int64_t k);
INDEXJIT_API View arange(std::int64_t n);

// These take only views, so that they never compete with the standard library's for a number.
INDEXJIT_API View abs(const View& x);
INDEXJIT_API View floor(const View& x);
INDEXJIT_API View ceil(const View& x);
INDEXJIT_API View round(const View& x);
INDEXJIT_API View isnan(const View& x);
INDEXJIT_API View sqrt(const View& x);
INDEXJIT_API View exp(const View& x);
INDEXJIT_API View log(const View& x);
INDEXJIT_API View operator~(const View& x);

/// Evaluates views together, sharing their work.
INDEXJIT_API std::vector<Array> get(const std::vector<View>& views);

namespace detail {
INDEXJIT_API View operate(const char* symbol, const Expression& a, const Expression& b);

template <class A, class B>
concept Operands =
    (std::same_as<std::remove_cvref_t<A>, View> && std::convertible_to<B, Expression>) ||
    (std::same_as<std::remove_cvref_t<B>, View> && std::convertible_to<A, Expression>);
}  // namespace detail

// Lazy comparisons and operations on bits, for a view on either side.
#define INDEXJIT_OPERATOR(symbol)                                            \
  template <class A, class B>                                                \
    requires detail::Operands<A, B>                                          \
  View operator symbol(A&& a, B&& b) {                                       \
    return detail::operate(#symbol, std::forward<A>(a), std::forward<B>(b)); \
  }
INDEXJIT_OPERATOR(<)
INDEXJIT_OPERATOR(<=)
INDEXJIT_OPERATOR(>)
INDEXJIT_OPERATOR(>=)
INDEXJIT_OPERATOR(==)
INDEXJIT_OPERATOR(!=)
INDEXJIT_OPERATOR(&)
INDEXJIT_OPERATOR(|)
INDEXJIT_OPERATOR(^)
INDEXJIT_OPERATOR(<<)
INDEXJIT_OPERATOR(>>)
#undef INDEXJIT_OPERATOR

}  // namespace indexjit
