#include "runtime/api/recipe.h"

#include <algorithm>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

using From = Recipe::Slot::From;

Recipe::Slot constant_slot(const Operand& operand) {
  Recipe::Slot slot{.from = From::Constant,
                    .traits = operand.traits,
                    .dtype = operand.dtype,
                    .bits = {operand.bits[0], operand.bits[1]},
                    .shape = {operand.shape, operand.shape + operand.rank},
                    .strides = Extents(operand.rank)};
  std::int64_t bytes = operand.dtype.size;
  for (int axis = operand.rank; axis-- > 0;)
    slot.strides[axis] = std::exchange(bytes, bytes * slot.shape[axis]);
  if (operand.traits.role == Role::Array && operand.data != nullptr)
    slot.bytes.assign(operand.data, operand.data + bytes);
  return slot;
}

void add_transform(Recipe& recipe, Transform::Kind kind, std::span<const int> wanted) {
  const std::vector<int> slots = recipe.argument_slots();
  Transform transform{
      .kind = kind, .arguments = static_cast<int>(recipe.slots.size()), .wanted = {}};
  for (const int argument : wanted) {
    if (argument < 0 || argument >= std::ssize(slots))
      fail(ErrorKind::Value, "the call has no argument ", argument);
    transform.wanted.push_back(slots[argument]);
  }
  if (wanted.empty()) fail(ErrorKind::Value, "a transform needs at least one argument");
  recipe.transforms.push_back(std::move(transform));
}

}  // namespace

std::vector<int> Recipe::argument_slots() const {
  std::vector<int> found;
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    if (slots[slot].from != From::Constant) found.push_back(slot);
  }
  return found;
}

std::vector<int> Recipe::written() const {
  std::vector<int> found;
  if (differentiates(transforms) || verb == Verb::Grad) return found;
  if (has_lines(postfix)) found = written_operands(postfix);
  if (verb != Verb::Get && postfix[0].type == Token::Type::Operand)
    found = {static_cast<int>(postfix[0].value)};
  const std::vector<int> arguments = argument_slots();
  for (int& each : found) {
    const auto argument = std::ranges::find(arguments, each);
    if (argument == arguments.end()) fail(ErrorKind::Type, "the destination must be an array");
    each = static_cast<int>(argument - arguments.begin());
  }
  return found;
}

[[gnu::hot]] void Recipe::lay_out(std::span<const Operand> arguments,
                                  InlineVector<Operand, 8>& operands) const {
  const auto expected = std::ssize(slots) - std::ranges::count(slots, From::Constant, &Slot::from);
  if (std::ssize(arguments) != expected)
    fail(ErrorKind::Type, "the call takes ", expected, " arguments, but got ", arguments.size());
  auto next = arguments.begin();
  for (const Slot& slot : slots) {
    if (slot.from != From::Constant) {
      Operand operand = *next++;
      operand.traits = traits_in(slot, operand.traits);
      operands.push_back(operand);
      continue;
    }
    operands.push_back({.data = const_cast<char*>(slot.bytes.data()),
                        .shape = slot.shape.data(),
                        .strides = slot.strides.data(),
                        .dtype = slot.dtype,
                        .rank = static_cast<std::uint16_t>(slot.shape.size()),
                        .traits = slot.traits,
                        .bits = {slot.bits[0], slot.bits[1]}});
  }
}

[[gnu::hot]] Request Recipe::request(std::span<const Operand> operands, bool copy) const {
  return {.postfix = postfix,
          .operands = operands,
          .names = names,
          .verb = verb,
          .ordered = writing.ordered,
          .duplicates = writing.duplicates,
          .copy = copy && verb != Verb::Grad && (verb != Verb::Get || has_lines(postfix)),
          .all_results = true,
          .dtype = dtype,
          .transforms = transforms};
}

Recipe recipe_of(const Request& request, std::span<const From> from) {
  Recipe recipe{.postfix = {request.postfix.begin(), request.postfix.end()},
                .verb = request.verb,
                .writing = {.ordered = request.ordered, .duplicates = request.duplicates},
                .dtype = request.dtype,
                .names = {request.names.begin(), request.names.end()},
                .transforms = {request.transforms.begin(), request.transforms.end()}};
  for (std::size_t slot = 0; slot < from.size(); ++slot) {
    const Operand& operand = request.operands[slot];
    recipe.slots.push_back(
        from[slot] == From::Constant
            ? constant_slot(operand)
            : Recipe::Slot{.from = from[slot], .traits = {.literal = operand.traits.literal}});
  }
  return recipe;
}

Traits traits_in(const Recipe::Slot& slot, Traits argument) {
  argument.literal = argument.literal || slot.traits.literal;
  if (slot.from == From::Foreign) {
    argument.torch = false;
    argument.jax = Jax::No;
  }
  return argument;
}

Recipe with_gradient(Recipe recipe, std::span<const int> wanted, const std::vector<bool>& used) {
  add_transform(recipe, Transform::Kind::Gradient, wanted);
  const Recipe::Slot absent{
      .from = From::Constant, .traits = {.role = Role::Weak}, .dtype = boolean};
  for (const bool each : used) recipe.slots.push_back(each ? Recipe::Slot{} : absent);
  return recipe;
}

Recipe with_tangent(Recipe recipe, std::span<const int> wanted) {
  add_transform(recipe, Transform::Kind::Tangent, wanted);
  recipe.slots.resize(recipe.slots.size() + wanted.size());
  return recipe;
}

Recipe with_batch(Recipe recipe, std::span<const int> wanted) {
  add_transform(recipe, Transform::Kind::Batch, wanted);
  return recipe;
}

}  // namespace indexjit
