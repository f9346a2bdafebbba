#include "compiler/frontend/joint.h"

#include <utility>

namespace indexjit {

std::string describe(const Item& item) {
  constexpr std::array kNames{"an array",    "a scalar", "a slice", "None",
                              "an ellipsis", "a tuple",  "a dtype", "a grouping"};
  static_assert(kNames.size() == std::variant_size_v<Item>);
  return kNames[item.index()];
}

Promotable promotable(const Item& item, bool torch) {
  if (const auto* literal = std::get_if<Literal>(&item))
    return {literal->default_dtype(), Strength::Weak};
  const auto* lazy = std::get_if<Lazy>(&item);
  if (lazy == nullptr)
    fail(ErrorKind::Type, "arithmetic needs arrays or numbers, but got ", describe(item));
  if (torch && lazy->scalar) return {lazy->dtype(), Strength::Weak};
  return {native(lazy->dtype()), lazy->rank() == 0 ? Strength::ZeroRank : Strength::Array};
}

Lineage lineage_of(std::span<const Item> items) {
  const Lineage* leader = nullptr;
  for (const Item& item : items) {
    const auto* lazy = std::get_if<Lazy>(&item);
    if (lazy != nullptr && (leader == nullptr || lazy->lineage.priority > leader->priority))
      leader = &lazy->lineage;
  }
  return leader != nullptr ? *leader : Lineage{.priority = kLeastPriority};
}

Lazy as_array(Folding& folding, Item item, std::string_view what, bool in_index) {
  if (const auto* literal = std::get_if<Literal>(&item)) {
    Lazy lazy = constant(*literal, literal->default_dtype());
    lazy.lineage.priority = kLeastPriority;
    return lazy;
  }
  if (!std::holds_alternative<Lazy>(item))
    fail(ErrorKind::Type, what, " must be an array or a number, but got ", describe(item));
  return folding.settle(std::get<Lazy>(std::move(item)), in_index);
}

std::int64_t whole_number(const Item& item, std::string_view what) {
  const auto* literal = std::get_if<Literal>(&item);
  if (literal != nullptr && literal->is_whole()) return literal->saturated();
  const auto* lazy = std::get_if<Lazy>(&item);
  if (lazy != nullptr && lazy->known && lazy->known->known()) return lazy->known->value();
  fail(ErrorKind::Type, what, " must be a Python integer, but got ",
       literal != nullptr ? "a float" : describe(item));
}

std::pair<Wire, int> Joint::add_apart(Item item, DType dtype) {
  const auto* literal = std::get_if<Literal>(&item);
  Lazy other = literal != nullptr ? constant(*literal, dtype, lineage_.torch())
                                  : folding_.settle(std::get<Lazy>(std::move(item)), in_index_);
  other.scalar = other.scalar || literal != nullptr;
  int value = other.root;
  int present = std::exchange(other.present, -1);
  if (present < 0) other.void_fill = -1;
  if (lazy.nodes.empty()) {
    lazy = std::move(other);
    lazy.lineage = lineage_;
    return {{&nodes, lazy.converted(value, dtype)}, present};
  }
  const Shape shape = folding_.broadcast(
      lazy.shape, other.shape, ErrorKind::Value,
      "operands could not be broadcast together with shapes ", "", [&] {
        return folding_.origins(folding_.parameters_of(lazy), folding_.parameters_of(other));
      });
  folding_.place(lazy, shape, static_cast<int>(shape.size()) - lazy.rank());
  folding_.place(other, shape, static_cast<int>(shape.size()) - other.rank());
  lazy.terms += other.terms;
  lazy.links = std::max(lazy.links, other.links);
  lazy.scalar = lazy.scalar && other.scalar;
  if (lazy.void_fill < 0) lazy.void_fill = other.void_fill;
  const auto shift = static_cast<int>(lazy.nodes.size());
  const int excess = other.excess;
  value = lazy.absorb(std::move(other));
  if (excess >= 0) {
    lazy.excess = lazy.excess < 0
                      ? excess + shift
                      : nodes.select(nodes.cast(lazy.excess, boolean), lazy.excess, excess + shift);
  }
  return {{&nodes, lazy.converted(value, dtype)}, present < 0 ? -1 : present + shift};
}

Wire Joint::add(Item item, DType dtype) {
  const auto [value, present] = add_apart(std::move(item), dtype);
  lazy.present = nodes.both(lazy.present, present);
  return value;
}

Wire Joint::add(Lazy other) {
  const DType dtype = other.dtype();
  return add(std::move(other), dtype);
}

}  // namespace indexjit
