#include "compiler/frontend/evaluate.h"

#include <algorithm>
#include <numeric>

#include "compiler/frontend/arithmetic.h"
#include "compiler/frontend/calls.h"

namespace indexjit {
namespace {

using Type = Token::Type;

Lazy as_view(Item item) {
  if (!std::holds_alternative<Lazy>(item)) {
    fail(ErrorKind::Type, "only arrays can be subscripted or transposed, but got ", describe(item));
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

Item attach_rules(Folding& folding, const Token& token, std::size_t at, Item item) {
  auto* lazy = std::get_if<Lazy>(&item);
  auto* grouped = std::get_if<Grouped>(&item);
  if (lazy == nullptr && grouped == nullptr) return item;
  Lineage& lineage = lazy != nullptr ? lazy->lineage : grouped->lineage;
  Rules rules = token.rules();
  if (rules.dialect != Dialect::Auto) lineage.jax = Jax::No;
  if (rules.dialect == Dialect::Auto) rules.dialect = lineage.rules.dialect;
  lineage.rules = rules;
  if (lineage.priority != kLeastPriority) lineage.priority = rules.implicit ? 1 : 2;
  if (token.count == 2) lineage.fill = static_cast<int>(at) - 1;
  if (rules.sparse_gradient && lazy != nullptr && lazy->plain)
    folding.pipeline.buffers[lineage.origin].sparse = true;
  return item;
}

Axes axes_of(std::span<const Item> items) {
  Axes axes;
  for (const Item& item : items) axes.numbers.push_back(whole_number(item, "an axis"));
  return axes;
}

/// Each name is evaluated once for values, and once for indices.
Item recall(Folding& folding, std::int64_t name, bool in_index) {
  if (const auto found = folding.recalled.find({name, in_index}); found != folding.recalled.end())
    return found->second;
  Item item = evaluate(folding, folding.definitions[name], {}, in_index).applied(folding);
  if (auto* lazy = std::get_if<Lazy>(&item)) {
    lazy->tidy();
    check_tokens(lazy->nodes.size());
    lazy->writable = false;
  }
  return folding.recalled[{name, in_index}] = std::move(item);
}

/// The latest call whose tokens are repeated from `at` on, or null.
const Folding::Called* repeated_call(const Folding& folding, std::size_t at, std::size_t end) {
  const std::span<const Token> postfix = folding.source.postfix;
  for (auto called = folding.called.rbegin(); called != folding.called.rend(); ++called) {
    const auto tokens =
        postfix.subspan(called->phrase.begin, called->phrase.end - called->phrase.begin);
    if (at + tokens.size() <= end && tokens.back() == postfix[at + tokens.size() - 1] &&
        std::ranges::equal(tokens, postfix.subspan(at, tokens.size()))) {
      return &*called;
    }
  }
  return nullptr;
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
    const auto* slice = std::get_if<SliceBounds>(&item);
    return slice != nullptr && !slice->start && !slice->stop && !slice->step;
  });
}

Item step(Folding& folding, std::size_t at, std::span<Item> inputs, bool in_index) {
  const Token& token = folding.source.postfix[at];
  switch (token.type) {
    case Type::Operand:
    case Type::Integer: return folding.leaf(at);
    case Type::None: return NewAxis{};
    case Type::Ellipsis: return Ellipsis{};
    case Type::Colon: return SliceBounds{};
    case Type::Slice:
      return SliceBounds{slice_bound(inputs[0]), slice_bound(inputs[1]), slice_bound(inputs[2])};
    case Type::At: return attach_rules(folding, token, at, std::move(inputs[0]));
    case Type::Subscript:
      return subscript(folding, as_view(std::move(inputs[0])),
                       {std::move_iterator(inputs.begin() + 1), std::move_iterator(inputs.end())},
                       static_cast<Indexing>(token.detail));
    case Type::Permute:
    case Type::Transpose: return permute(token, inputs);
    case Type::Arithmetic:
      return arithmetic(folding, static_cast<Op>(token.detail), inputs, in_index);
    case Type::Tuple: return axes_of(inputs);
    case Type::ElementType: return std::bit_cast<DType>(token.value);
    case Type::Recall: return recall(folding, token.value, in_index);
    case Type::Call: {
      Item result = call(folding, token.function(), inputs, in_index);
      if (row_of(token.function()).family != Family::Elementwise)
        folding.called.push_back(
            {{expression_start(folding.source.postfix, at + 1), at + 1}, result});
      return result;
    }
    case Type::Define:
    case Type::Write:
    case Type::Lines: break;
  }
  internal_error("the token is not part of an expression");
}

}  // namespace

Item Evaluated::applied(Folding& folding) && {
  if (!mask) return std::move(item);
  return subscript(folding, std::get<Lazy>(std::move(item)), {std::move(*mask)}, Indexing::Plain);
}

Evaluated evaluate(Folding& folding, Phrase phrase, std::optional<Lazy> base, bool in_index) {
  const auto [begin, end] = phrase;
  const std::span<const Token> postfix = folding.source.postfix;
  const std::vector<bool> indices = find_indices(postfix.subspan(begin, end - begin), in_index);
  std::vector<Item> stack;
  stack.reserve(6);
  if (base) stack.emplace_back(std::move(*base));
  for (std::size_t at = begin + stack.size(); at < end; ++at) {
    if (const Folding::Called* called = repeated_call(folding, at, end)) {
      stack.push_back(called->item);
      at += called->phrase.end - called->phrase.begin - 1;
      continue;
    }
    const std::span<Item> inputs = std::span(stack).last(postfix[at].count);
    if (at + 1 == end && postfix[at].type == Type::Subscript) {
      const auto* view = std::get_if<Lazy>(inputs.data());
      if (view != nullptr && is_lone_mask(*view, inputs.subspan(1))) {
        check_links(view->links + 1);
        match_mask(folding, std::get<Lazy>(inputs[1]), *view, 0);
        return {std::move(inputs[0]), std::get<Lazy>(std::move(inputs[1]))};
      }
    }
    Item result = step(folding, at, inputs, indices[at - begin]);
    stack.resize(stack.size() - inputs.size());
    stack.push_back(std::move(result));
  }
  return {std::move(stack.back())};
}

}  // namespace indexjit
