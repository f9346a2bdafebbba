// Lazy views: chains of subscripts and arithmetic, and the verbs that run them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "indexjit/array.h"

namespace indexjit {

struct Slice {
  std::optional<std::int64_t> start, stop, step;
};

/// `start:stop:step`; `{}` leaves a bound out.
constexpr Slice slice(std::optional<std::int64_t> start, std::optional<std::int64_t> stop,
                      std::optional<std::int64_t> step = {}) {
  return {start, stop, step};
}

enum class Marker : std::uint8_t { Ellipsis, NewAxis };

inline constexpr Slice all{};
inline constexpr Marker ellipsis = Marker::Ellipsis;
inline constexpr Marker newaxis = Marker::NewAxis;

struct ViewOptions {
  Mode mode = Mode::Raise;
  Scalar fill_value = 0;
  bool wrap_negative = true;
  Dialect dialect = Dialect::Auto;
  std::optional<std::int64_t> padding{};  ///< An index that equals it makes its element void.
};

struct WriteOptions {
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
};

struct ExplainOptions {
  Stage stage = Stage::Plan;
  std::optional<DeviceType> target{};  ///< By default, the arrays' device.
};

class Grouping;
class View;

namespace detail {
template <class T>
std::int64_t list_integer(T number) {
  if (std::is_unsigned_v<T> && static_cast<std::uint64_t>(number) > INT64_MAX) {
    throw Error(ErrorKind::Overflow, "the integers of a braced list must fit in an int64");
  }
  return static_cast<std::int64_t>(number);
}

/// The elements of a braced list: int64s for any integers, and otherwise of the common type.
template <class... T>
auto listed(T... items) {
  using Common = std::common_type_t<T...>;
  if constexpr (std::is_integral_v<Common> && !std::is_same_v<Common, bool>) {
    return std::array{list_integer(items)...};
  } else {
    return std::array{static_cast<Common>(items)...};
  }
}
}  // namespace detail

/// Anything that can be an index or a value. Made implicitly, and rarely named.
class INDEXJIT_API Expression {
 public:
  Expression(const View& view);
  Expression(const Grouping& grouping);
  Expression(const ArrayRef& array);
  Expression(Scalar scalar);
  Expression(const Slice& slice);
  Expression(Marker marker);
  template <NumberType T>
  Expression(T number) : Expression(Scalar(number)) {}
  template <class T>
    requires(!std::is_base_of_v<ArrayRef, std::remove_cvref_t<T>> &&
             std::is_convertible_v<T, ArrayRef>)
  Expression(T&& array) : Expression(ArrayRef(std::forward<T>(array))) {}

 private:
  friend struct Internals;
  struct Recorded;
  explicit Expression(std::shared_ptr<const Recorded> recorded) : recorded_(std::move(recorded)) {}

  std::shared_ptr<const Recorded> recorded_;
};

namespace detail {
/// A braced list, such as `{2, 0, 2}`. An `Expression` can't be made of one, since `{{1, 2}}` is a
/// vector of two of those.
struct List : Expression {
  template <NumberType... T>
    requires(sizeof...(T) > 1)
  List(T... items) : Expression(ArrayRef(listed(items...))) {}
};

/// Either of the two. One number in braces is still that number.
struct ListOrExpression : Expression {
  template <std::convertible_to<Expression> T>
  ListOrExpression(T&& item) : Expression(std::forward<T>(item)) {}
  template <NumberType... T>
    requires(sizeof...(T) > 1)
  ListOrExpression(T... items) : Expression(List(items...)) {}
};
}  // namespace detail

/// Immutable and cheap to copy. It reads its arrays only when a verb runs.
class INDEXJIT_API View {
  using Item = const detail::ListOrExpression&;

 public:
  View(const View&) = default;
  View(View&&) = default;
  /// A named view becomes another view.
  View& operator=(const View&) & = default;
  View& operator=(View&&) & = default;

  /// `x[key...]`
  template <class... Key>
  [[nodiscard]] View operator()(Key&&... key) const {
    return index(std::initializer_list<Expression>{Expression(std::forward<Key>(key))...});
  }
  // The same with braced lists among the items, which a template can't deduce.
  [[nodiscard]] View operator()(Item a) const { return index(std::array<Expression, 1>{a}); }
  [[nodiscard]] View operator()(Item a, Item b) const {
    return index(std::array<Expression, 2>{a, b});
  }
  [[nodiscard]] View operator()(Item a, Item b, Item c) const {
    return index(std::array<Expression, 3>{a, b, c});
  }
  [[nodiscard]] View operator()(Item a, Item b, Item c, Item d) const {
    return index(std::array<Expression, 4>{a, b, c, d});
  }
  [[nodiscard]] View operator[](const detail::List& list) const { return (*this)(list); }
  [[nodiscard]] View operator[](const Expression& item) const { return index({&item, 1}); }
  [[nodiscard]] View index(std::span<const Expression> key) const;
  /// Outer and vectorised indexing, as in NEP 21.
  [[nodiscard]] View oindex(const std::vector<Expression>& key) const;
  [[nodiscard]] View vindex(const std::vector<Expression>& key) const;
  [[nodiscard]] View permute(const std::vector<int>& axes) const;
  [[nodiscard]] View transpose() const;
  [[nodiscard]] View astype(DType dtype) const;
  /// The same view, using a host's resources, as do the views that are made from it.
  [[nodiscard]] View with(const Resources& resources) const;

  /// Runs only what the shape depends on, such as the count of a mask.
  [[nodiscard]] Extents shape() const;
  [[nodiscard]] DType dtype() const;

  [[nodiscard]] Array get(std::optional<DType> dtype = {}) const;
  [[nodiscard]] Array get(Order order, std::optional<DType> dtype = {}) const;
  void get(const ArrayRef& out, std::optional<DType> dtype = {}) const;

  void set(const Expression& values, WriteOptions options = {}) const;
  void add(const Expression& values, WriteOptions options = {}) const;
  void multiply(const Expression& values, WriteOptions options = {}) const;
  void min(const Expression& values, WriteOptions options = {}) const;
  void max(const Expression& values, WriteOptions options = {}) const;
  /// `x[i] = values` is `set`.
  void operator=(Item values) && { set(values); }
  // These write through the view, and duplicates accumulate. They are templates so that a program's
  // own operators win over them.
  template <class = void>
  void operator+=(Item values) const {
    add(values);
  }
  template <class = void>
  void operator-=(Item values) const {
    subtract(values);
  }
  template <class = void>
  void operator*=(Item values) const {
    multiply(values);
  }
  /// Applies a write to a new copy of the array, as Python's `copy=True` does.
  [[nodiscard]] Array updated(Verb verb, const Expression& values, WriteOptions options = {}) const;

  [[nodiscard]] Array grad(const Expression& upstream, WriteOptions options = {}) const;
  void grad(const Expression& upstream, const ArrayRef& out, WriteOptions options = {}) const;

  /// `values` default to a dense array of the view's shape.
  [[nodiscard]] std::string explain(Verb verb = Verb::Get,
                                    const std::optional<Expression>& values = {},
                                    ExplainOptions options = {}) const;

 private:
  friend class Expression;
  friend struct Internals;
  explicit View(Expression expression) : expression_(std::move(expression)) {}
  void subtract(const Expression& values) const;

  Expression expression_;
};

INDEXJIT_API View at(const ArrayRef& array, const ViewOptions& options = {});

// Lazy arithmetic. `/` is true division; `floor_divide` and `%` round as Python does.
INDEXJIT_API View operator+(const Expression& a, const Expression& b);
INDEXJIT_API View operator-(const Expression& a, const Expression& b);
INDEXJIT_API View operator*(const Expression& a, const Expression& b);
INDEXJIT_API View operator/(const Expression& a, const Expression& b);
INDEXJIT_API View operator%(const Expression& a, const Expression& b);
INDEXJIT_API View floor_divide(const Expression& a, const Expression& b);
INDEXJIT_API View operator-(const View& a);

}  // namespace indexjit
