#include "compiler/frontend/evaluate.h"

#include <algorithm>
#include <numeric>

namespace indexjit {
namespace {

using Type = Token::Type;

Lazy as_view(Item item) {
  if (!std::holds_alternative<Lazy>(item)) {
    fail(ErrorKind::Type, "only arrays can be subscripted or transposed, but got a scalar");
  }
  return std::get<Lazy>(std::move(item));
}

std::optional<Int> slice_bound(const Item& item) {
  if (std::holds_alternative<NewAxis>(item)) return std::nullopt;
  const auto* literal = std::get_if<Literal>(&item);
  if (literal != nullptr && literal->is_whole()) return literal->saturated();
  const auto* lazy = std::get_if<Lazy>(&item);
  if (lazy != nullptr && lazy->known) return lazy->known;
  fail(ErrorKind::Type, "slice bounds must be integer scalars or None");
}

Lazy permute(Lazy lazy, const std::vector<std::int64_t>& order) {
  const int rank = lazy.rank();
  if (std::ssize(order) != rank) {
    fail(ErrorKind::Value, "permute needs ", rank, " axes, but got ", order.size());
  }
  std::vector<Form> images(rank);
  Shape shape(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const std::optional<std::int64_t> from = resolve_index(order[axis], rank, Mode::Raise, true);
    if (!from) fail(ErrorKind::Value, "axis ", order[axis], " is out of bounds for rank ", rank);
    if (!images[*from].axes.empty()) fail(ErrorKind::Value, "axis ", *from, " is repeated");
    images[*from].axes = {{axis, 1}};
    shape[axis] = lazy.shape[*from];
  }
  lazy.remap(images, std::move(shape));
  lazy.plain = false;
  check_links(++lazy.links);
  return lazy;
}

Item permute(const Token& token, std::span<Item> inputs) {
  Lazy lazy = as_view(std::move(inputs[0]));
  std::vector<std::int64_t> order;
  if (token.type == Type::Transpose) {
    order.resize(lazy.rank());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  for (const Item& axis : inputs.subspan(1)) order.push_back(std::get<Literal>(axis).saturated());
  return permute(std::move(lazy), order);
}

Item attach_rules(const Token& token, std::size_t at, Item item) {
  auto* lazy = std::get_if<Lazy>(&item);
  if (lazy == nullptr) return item;
  Rules rules = token.rules();
  if (rules.dialect == Dialect::Auto) rules.dialect = lazy->lineage.rules.dialect;
  lazy->lineage.rules = rules;
  lazy->lineage.priority = rules.implicit ? 1 : 2;
  if (token.count == 2) lazy->lineage.fill = static_cast<int>(at) - 1;
  return item;
}

/// Whether the key is `mask`, `mask, ...` or `mask, :, :`, for a mask that fits the base.
bool is_lone_mask(const Lazy& base, std::span<const Item> key) {
  if (key.empty() || !std::holds_alternative<Lazy>(key[0]) || !is_mask(key[0], base)) return false;
  const Shape& shape = std::get<Lazy>(key[0]).shape;
  if (shape.empty() || product(shape).is(0) || shape.size() + key.size() - 1 > base.shape.size()) {
    return false;
  }
  if (key.size() == 2 && std::holds_alternative<Ellipsis>(key[1])) return true;
  return std::ranges::all_of(key.subspan(1), [](const Item& item) {
    const auto* slice = std::get_if<Slice>(&item);
    return slice != nullptr && !slice->start && !slice->stop && !slice->step;
  });
}

Item step(Folding& folding, std::size_t at, std::span<Item> inputs, bool in_index) {
  const Token& token = folding.source.postfix[at];
  switch (token.type) {
    case Type::Operand:
    case Type::Integer: return leaf(folding, at);
    case Type::None: return NewAxis{};
    case Type::Ellipsis: return Ellipsis{};
    case Type::Colon: return Slice{};
    case Type::Slice:
      return Slice{slice_bound(inputs[0]), slice_bound(inputs[1]), slice_bound(inputs[2])};
    case Type::At: return attach_rules(token, at, std::move(inputs[0]));
    case Type::Subscript:
      return subscript(folding, as_view(std::move(inputs[0])),
                       {std::move_iterator(inputs.begin() + 1), std::move_iterator(inputs.end())},
                       static_cast<Indexing>(token.detail));
    case Type::Permute:
    case Type::Transpose: return permute(token, inputs);
    case Type::Arithmetic:
      return arithmetic(folding, static_cast<Op>(token.detail), std::move(inputs[0]),
                        inputs.size() == 2 ? std::optional(std::move(inputs[1])) : std::nullopt,
                        in_index);
  }
  internal_error("unknown token");
}

}  // namespace

Item Evaluated::applied(Folding& folding) && {
  if (!mask) return std::move(item);
  return subscript(folding, std::get<Lazy>(std::move(item)), {std::move(*mask)}, Indexing::Plain);
}

Evaluated evaluate(Folding& folding, std::size_t begin, std::size_t end, std::optional<Lazy> base) {
  const std::span<const Token> postfix = folding.source.postfix;
  const std::vector<bool> in_index = find_indices(postfix.subspan(begin, end - begin));
  std::vector<Item> stack;
  stack.reserve(6);
  if (base) stack.emplace_back(std::move(*base));
  for (std::size_t at = begin + stack.size(); at < end; ++at) {
    const std::span<Item> inputs = std::span(stack).last(postfix[at].count);
    if (at + 1 == end && postfix[at].type == Type::Subscript) {
      const auto* view = std::get_if<Lazy>(inputs.data());
      if (view != nullptr && is_lone_mask(*view, inputs.subspan(1))) {
        check_links(view->links + 1);
        match_mask(folding, std::get<Lazy>(inputs[1]), *view, 0);
        return {std::move(inputs[0]), std::get<Lazy>(std::move(inputs[1]))};
      }
    }
    Item result = step(folding, at, inputs, in_index[at - begin]);
    stack.resize(stack.size() - inputs.size());
    stack.push_back(std::move(result));
  }
  return {std::move(stack.back())};
}

}  // namespace indexjit
