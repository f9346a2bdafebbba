// Lets the API take and give other libraries' types, without including those libraries. Programs
// use all of this implicitly, and never need to name it.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace indexjit {

using Extents = std::vector<std::int64_t>;

class ArrayRef;
class Expression;
class PlanArgument;

namespace detail {

template <class T>
concept Whole = std::is_convertible_v<const T&, std::int64_t> && !std::is_floating_point_v<T>;

/// A shape or strides, from a braced list or a container of any integers.
struct Sizes {
  struct Item {
    template <Whole T>
    Item(const T& number) : value(static_cast<std::int64_t>(number)) {}
    std::int64_t value;
  };

  Sizes() = default;
  Sizes(Extents given) : values(std::move(given)) {}
  Sizes(std::initializer_list<Item> items) {
    values.reserve(items.size());
    for (const Item item : items) values.push_back(item.value);
  }
  template <std::input_iterator Iterator>
  Sizes(Iterator first, Iterator last) : values(first, last) {}
  template <class Container>
    requires std::is_convertible_v<const Container&, Extents> ||
             requires(const Container& items) { Item(*std::begin(items)); }
  Sizes(const Container& items) {
    if constexpr (std::is_convertible_v<const Container&, Extents>) {
      values = [](Extents converted) { return converted; }(items);
    } else {
      for (const auto& item : items) values.push_back(Item(item).value);
    }
  }

  Extents values;
};

/// Where the elements of another library's array are. The strides count elements.
template <class T>
struct Layout {
  T* data;
  Extents shape, strides;
};

template <class T>
concept HasMdspanMembers = requires(T& array) {
  array.data_handle(), array.rank(), array.extent(0), array.stride(0);
  requires std::is_pointer_v<std::remove_cvref_t<decltype(array.data_handle())>>;
  // An accessor that gives values computes them, so they are not what the memory holds.
  requires(!requires { typename T::reference; } || std::is_reference_v<typename T::reference>);
};

template <class T>
concept HasRowStrides = requires(T& matrix) { matrix.rowStride(), matrix.colStride(); };

template <class T>
concept HasEigenMembers = requires(T& matrix) {
  matrix.rows(), matrix.cols();
  requires std::is_pointer_v<decltype(matrix.data())>;
  requires HasRowStrides<T> || requires {
    matrix.innerStride(), matrix.outerStride();
    static_cast<bool>(T::IsRowMajor);
  };
};

template <HasMdspanMembers T>
auto layout_of(T& array) {
  Layout<std::remove_reference_t<decltype(*array.data_handle())>> layout{
      .data = array.data_handle(), .shape = {}, .strides = {}};
  if constexpr (!requires { requires T::rank() == 0; }) {  // Otherwise `stride` doesn't compile.
    for (std::size_t axis = 0; axis < static_cast<std::size_t>(array.rank()); ++axis) {
      layout.shape.push_back(static_cast<std::int64_t>(array.extent(axis)));
      layout.strides.push_back(static_cast<std::int64_t>(array.stride(axis)));
    }
  }
  return layout;
}

/// A type that can only be a row or a column has one axis.
template <HasEigenMembers T>
  requires(!HasMdspanMembers<T>)
auto layout_of(T& matrix) {
  Layout<std::remove_pointer_t<decltype(matrix.data())>> layout{
      .data = matrix.data(), .shape = Sizes{matrix.rows(), matrix.cols()}.values, .strides = {}};
  if constexpr (HasRowStrides<T>) {
    layout.strides = Sizes{matrix.rowStride(), matrix.colStride()}.values;
  } else {
    layout.strides = Sizes{matrix.innerStride(), matrix.outerStride()}.values;
    if (static_cast<bool>(T::IsRowMajor)) std::swap(layout.strides[0], layout.strides[1]);
  }
  if constexpr (requires { requires static_cast<bool>(T::IsVectorAtCompileTime); }) {
    const std::size_t axis = layout.shape[0] == 1 ? 1 : 0;
    layout.shape = {layout.shape[axis]};
    layout.strides = {layout.strides[axis]};
  }
  return layout;
}

template <class T, std::size_t N>
Layout<T> layout_of(std::array<T, N>& items) {
  return {.data = items.data(), .shape = {std::ssize(items)}, .strides = {1}};
}

template <class T, std::size_t N>
Layout<const T> layout_of(const std::array<T, N>& items) {
  return {.data = items.data(), .shape = {std::ssize(items)}, .strides = {1}};
}

/// A type that has a conversion of its own keeps it, which a second one would make ambiguous.
template <class T>
concept ConvertsItself = requires(T& array) { array.operator ArrayRef(); } || requires(T& array) {
  array.operator Expression();
} || requires(T& array) { array.operator PlanArgument(); };

/// A span that keeps its elements alive, so that it may outlive the array that it came from.
template <class T>
class SharedSpan : public std::span<T> {
  using Span = std::span<T>;

 public:
  SharedSpan(Span items, std::shared_ptr<void> owner) : Span(items), owner_(std::move(owner)) {}

  using Span::operator=;
  using Span::first;
  using Span::last;
  using Span::subspan;
  // NOLINTBEGIN(*-shadowing-base-method): the parts must keep the elements alive too.
  [[nodiscard]] SharedSpan first(std::size_t count) const { return {Span::first(count), owner_}; }
  [[nodiscard]] SharedSpan last(std::size_t count) const { return {Span::last(count), owner_}; }
  [[nodiscard]] SharedSpan subspan(std::size_t start,
                                   std::size_t count = std::dynamic_extent) const {
    return {Span::subspan(start, count), owner_};
  }
  // NOLINTEND(*-shadowing-base-method)

 private:
  std::shared_ptr<void> owner_;
};

}  // namespace detail
}  // namespace indexjit

// As for `std::span`, so that the algorithms and adaptors of ranges take one that is a temporary.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<indexjit::detail::SharedSpan<T>> = true;
template <class T>
inline constexpr bool std::ranges::enable_view<indexjit::detail::SharedSpan<T>> = true;
