// The ways to make a grouping: from labels, from their distinct values, from offsets or lengths,
// and from what a prepared one keeps.
#include <utility>

#include "compiler/frontend/distinct.h"
#include "compiler/frontend/lists.h"
#include "compiler/frontend/partition.h"
#include "compiler/passes/arrange.h"

namespace indexjit {
namespace {

constexpr const char* kNoSize = "groups without a size take it from the largest label: give size";
constexpr const char* kGivenByData = "a size or total is read from an array: give it as a scalar";

Lazy integers(Folding& folding, Item item, const char* name, bool in_index) {
  Lazy lazy = as_array(folding, std::move(item), name, in_index);
  if (lazy.dtype() == boolean) lazy.root = lazy.converted(lazy.root, u8);
  if (!is_integer(lazy.dtype()))
    fail(ErrorKind::Type, name, " must be integers, but got ", lazy.dtype());
  return lazy;
}

int operand_of(const Lazy& lazy) { return lazy.plain ? lazy.lineage.origin : -1; }

/// Labels whose every void is in `present`.
Lazy given_labels(Folding& folding, Item item) {
  Lazy labels = integers(folding, std::move(item), "labels", true);
  const int present = std::exchange(labels.present, -1);
  labels.root = as_index(labels, Mode::Clip);
  NodeList nodes = labels.list();
  labels.present = nodes.both(
      present, voidable(labels.nodes, true)[labels.root] ? nodes.exists(labels.root) : -1);
  return labels;
}

Int size_argument(Folding& folding, Item item, const char* name) {
  Int size = extent_of(folding, std::move(item), name, kGivenByData);
  folding.require(1 - less(size, 0), ErrorKind::Value, name, " can't be negative, but is ", size);
  return max(size, 0);
}

/// Adds a check that the root of `lazy` is from 0 up to below `bound`.
void check_below(Folding& folding, Lazy& lazy, const Int& bound, int operand,
                 Check::Subject subject) {
  lazy.root = lazy.add(
      {.op = Op::Lookup, .dtype = i64, .a = lazy.root, .bound = bound, .mode = Mode::Raise});
  folding.add_check(lazy, lazy.shape, 0, operand, subject);
}

}  // namespace

Grouped Partition::of_labels(Folding& folding, std::span<Item> inputs) {
  Lazy labels = given_labels(folding, std::move(inputs[0]));
  const int operand = operand_of(labels);
  const auto mode =
      is_absent(inputs[2]) ? Mode::Raise : static_cast<Mode>(whole_number(inputs[2], "mode"));
  if (mode != Mode::Raise && mode != Mode::Fill)
    fail(ErrorKind::Value, "the mode of groups must be 'raise' or 'fill'");
  auto self = std::make_shared<Partition>();
  if (is_absent(inputs[1])) {
    Lazy wide = labels;
    wide.root = wide.converted(wide.root, i64);
    extreme_of(folding, std::move(wide), Combine::Max, {~std::uint64_t{0}}, true);
    self->size = min(folding.pipeline.add_count(0, kNoSize), INT64_MAX - 1) + 1;
  } else {
    self->size = size_argument(folding, std::move(inputs[1]), "size");
  }
  require_addressable({self->size}, i64);

  NodeList nodes = labels.list();
  const Wire label{&nodes, labels.root};
  const int inside = mode == Mode::Fill
                         ? (label.as(u64) < label.with(nodes.number(self->size)).as(u64)).id
                     : label.dtype().kind == Kind::Int ? (label >= 0).id
                                                       : -1;
  labels.present = nodes.both(labels.present, labels.present >= 0 ? nodes.settled(inside) : inside);
  labels.root = nodes.when(labels.root, labels.present);
  if (mode == Mode::Fill) {
    labels.root = nodes.proven_lookup(labels.root, self->size);
  } else {
    check_below(folding, labels, self->size, operand, Check::Subject::Label);
  }
  const Lineage lineage = labels.lineage;
  self->labels_ = converted(std::move(labels), i64);
  self->labels_->limit = self->size;
  return {std::move(self), lineage};
}

Lazy Partition::checked_labels(Lazy stored) const {
  NodeList nodes = stored.list();
  stored.present = (Wire{&nodes, stored.root} >= 0).id;
  const int number = nodes.trusted_lookup(nodes.when(stored.root, stored.present), size);
  Lazy labels = std::move(stored).computed(number);
  labels.limit = size;
  return labels;
}

void Partition::take_labels(Lazy stored) {
  labels_ = checked_labels(std::move(stored));
  sorted_ = true;
}

Grouped Partition::of_distinct_labels(Folding& folding, std::span<Item> inputs) {
  const bool truths = promotable(inputs[0], false).dtype == boolean;
  Lazy labels = given_labels(folding, std::move(inputs[0]));
  const Lineage lineage = labels.lineage;
  Distinct distinct = find_distinct(folding, std::move(labels));
  auto self = std::make_shared<Partition>();
  self->size = distinct.keys.shape[0];
  self->keys_ = std::move(distinct.keys);
  if (truths) self->keys_->root = self->keys_->converted(self->keys_->root, boolean);
  self->take_labels(folding.load(distinct.numbers, lineage));
  self->offsets_ = distinct.offsets;
  self->order_ = distinct.order;
  if (distinct.offsets < 0) {
    self->sorted_ = false;
    self->prepare(folding);
  }
  return {std::move(self), lineage};
}

Grouped Partition::of_segments(Folding& folding, std::span<Item> inputs) {
  const bool by_lengths = is_absent(inputs[0]);
  if (by_lengths == is_absent(inputs[1]))
    fail(ErrorKind::Type, "segments() needs either offsets or lengths");
  const char* name = by_lengths ? "lengths" : "offsets";
  Lazy given =
      folding.filled(integers(folding, std::move(inputs[by_lengths ? 1 : 0]), name, false));
  if (given.rank() != 1)
    fail(ErrorKind::Value, name, " must have one axis, but have shape ", given.shape);
  const Lineage lineage = given.lineage;
  const int operand = operand_of(given);
  // Sums of narrow lengths can't overflow, which is all that would make them decrease.
  const bool may_decrease = !by_lengths || given.dtype().size == 8;

  // The offsets are copied, so that no other thread can change them once they are checked.
  auto self = std::make_shared<Partition>();
  if (by_lengths) {
    self->size = given.shape[0];
    check_below(folding, given, INT64_MAX, operand, Check::Subject::Length);
    self->offsets_ = running_totals(folding, std::move(given));
  } else {
    folding.require(less(0, given.shape[0]), ErrorKind::Value,
                    "offsets need at least one entry, where the first group starts");
    self->size = given.shape[0] - 1;
    self->offsets_ = folding.add_scratch(i64, given.shape, "offsets");
    // The checks so far are left for the stage that reads those indices anyway.
    std::vector<Check> waiting;
    if (std::ranges::all_of(given.nodes, [](const Node& node) { return node.check < 0; }))
      waiting.swap(folding.checks);
    folding.store(std::move(given), self->offsets_);
    folding.checks = std::move(waiting);
    Lazy first = self->offset_at(0, {});
    check_below(folding, first, INT64_MAX, operand, Check::Subject::Offset);
  }
  if (may_decrease) {
    Lazy falls = self->offset_at(1, {self->size});
    const int before = falls.absorb(self->offset_at(0, {self->size}));
    falls.root = falls.converted(falls.list().apply(Op::Less, falls.root, before), u8);
    check_below(folding, falls, 1, operand,
                by_lengths ? Check::Subject::Sum : Check::Subject::Step);
  }
  if (!is_absent(inputs[2])) {
    self->total_ = size_argument(folding, std::move(inputs[2]), "total");
    self->require_within(folding, *self->total_);
  }
  return {std::move(self), lineage};
}

Grouped Partition::restore(Folding& folding, std::span<Item> inputs) {
  const auto list = [&](const Item& item, DType other_type = i64) {
    const int buffer = operand_of(as_array(folding, item, "a grouping's part"));
    const OperandType* type = buffer >= 0 ? &folding.type_of(buffer) : nullptr;
    if (type == nullptr || (type->dtype != i64 && type->dtype != other_type) ||
        type->shape.size() != 1 ||
        (type->shape[0].value_or(2) > 1 && !type->strides[0].is(type->dtype.size))) {
      fail(ErrorKind::Value, "a prepared grouping's arrays have been changed");
    }
    return buffer;
  };
  auto self = std::make_shared<Partition>();
  self->offsets_ = list(inputs[0]);
  self->size = folding.type_of(self->offsets_).shape[0] - 1;
  if (self->size.is(-1)) fail(ErrorKind::Value, "a prepared grouping has no offsets");
  const Lineage lineage = std::get<Lazy>(inputs[0]).lineage;
  Lazy labels = as_array(folding, std::move(inputs[1]), "labels");
  if (labels.dtype() == boolean) {
    if (labels.rank() == 2) self->extents_checked_ = {self->total_.emplace(labels.shape[0])};
    return {std::move(self), lineage};
  }
  const int labels_buffer = operand_of(labels);
  self->take_labels(integers(folding, std::move(labels), "labels", true));
  if (const int order = list(inputs[2], i32); !folding.type_of(order).shape[0].is(0))
    self->order_ = order;
  if (folding.source.prepared != nullptr && labels_buffer >= 0) {
    folding.source.prepared->push_back({labels_buffer, self->offsets_, self->order_});
    self->arranged_later_ = true;
  }
  if (Lazy keys = as_array(folding, std::move(inputs[3]), "keys"); keys.rank() == 1)
    self->keys_ = std::move(keys);
  return {std::move(self), lineage};
}

}  // namespace indexjit
