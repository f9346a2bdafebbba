// The ways to make a grouping: from labels, from their distinct values, from offsets or lengths,
// and from what a prepared one keeps.
#include <utility>

#include "compiler/frontend/lists.h"
#include "compiler/frontend/partition.h"
#include "compiler/passes/arrange.h"

namespace indexjit {
namespace {

constexpr const char* kNoSize = "groups without a size take it from the largest label: give size";
constexpr const char* kGivenByData = "a size or total is read from an array: give it as a scalar";
constexpr const char* kDistinct = "unique finds its size in the labels: use groups with a size";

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

/// A scalar buffer with the lowest or highest of the elements that are present, and of `start`.
int extreme_of(Folding& folding, Lazy lazy, Combine how, Element start, bool measures) {
  const int buffer = folding.add_scratch(lazy.dtype(), {}, "extreme");
  folding.fill(buffer, start);
  Store store{.combine = how,
              .destination = {.operand = buffer, .dtype = native(lazy.dtype())},
              .value = lazy.root,
              .condition = lazy.present,
              .measures = measures};
  folding.add_stage(std::move(lazy), std::move(store));
  return buffer;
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

/// buffer[positions], as a list.
Lazy gathered(const Folding& folding, int buffer, Lazy positions) {
  NodeList nodes = positions.list();
  const int element = element_at(folding, nodes, buffer, positions.root);
  return std::move(positions).computed(element);
}

int stored(Folding& folding, Lazy lazy, const char* purpose) {
  const int buffer = folding.add_scratch(lazy.dtype(), lazy.shape, purpose);
  folding.store(std::move(lazy), buffer);
  return buffer;
}

/// `positions`, stably sorted by the `values` there. A sort takes 32 bits at a time.
Lazy sorted_by_value(Folding& folding, int values, Lazy positions) {
  constexpr int kBits = 32;
  const DType dtype = folding.type_of(values).dtype;
  const int lowest = extreme_of(folding, gathered(folding, values, positions), Combine::Min,
                                identity(Combine::Min, dtype), false);
  const int width = static_cast<int>(dtype.size) * 8;
  for (int shift = 0; shift < width; shift += kBits) {
    Lazy keys = gathered(folding, values, positions);
    NodeList nodes = keys.list();
    const Wire least = Wire{&nodes, keys.absorb(folding.load(lowest))}.as(u64);
    const std::int64_t bound = std::int64_t{1} << std::min(width, kBits);
    keys.root = (((least.with(keys.root).as(u64) - least) >> shift) & (bound - 1)).id;
    const int order = sort_positions(folding, std::move(keys), bound);
    Lazy moved = take_flat(folding, std::move(positions), 0, 1, folding.load(order));
    positions = folding.load(stored(folding, std::move(moved), "order"), {});
  }
  return positions;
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
  const Shape shape = labels.shape;
  Lazy positions = flat_positions({product(shape)});
  if (labels.present >= 0) {
    Lazy mask = labels;
    mask.root = std::exchange(mask.present, -1);
    positions = list_positions(folding, std::move(mask), kDistinct);
    labels.void_fill = -1;
  }
  const int values = stored(folding, folding.filled(std::move(labels)), "labels");
  positions = sorted_by_value(folding, values, std::move(positions));
  const Int members = positions.shape[0];
  const int in_order = stored(folding, gathered(folding, values, positions), "labels");

  Lazy begins = folding.load(in_order);
  NodeList nodes = begins.list();
  const Wire place{&nodes, nodes.coordinate(flat_form({members}))};
  const Wire previous = place.with(element_at(folding, nodes, in_order, (place - 1).id));
  const Wire differs = !previous.is(place.with(begins.root));
  const Lazy starts =
      list_positions(folding, std::move(begins).computed((differs | place.is(0)).id), kDistinct);

  auto self = std::make_shared<Partition>();
  self->size = starts.shape[0];
  self->order_ = static_cast<int>(positions.nodes[positions.root].operand.value());
  if (positions.nodes[positions.root].op != Op::Load) self->order_ = -1;  // There are no labels.
  self->offsets_ = folding.add_scratch(i64, {self->size + 1}, "offsets");
  Lazy ends = constant(members, {});
  ends.shape = {self->size + 1};
  folding.store(std::move(ends), self->offsets_);
  folding.store(starts, self->offsets_);
  self->keys_ = gathered(folding, in_order, starts);
  if (truths) self->keys_->root = self->keys_->converted(self->keys_->root, boolean);
  const int numbers = folding.add_scratch(i64, shape, "labels");
  folding.fill(numbers, {~std::uint64_t{0}});
  scatter(folding, numbers, std::move(positions), folding.filled(self->segment_numbers(members)));
  self->take_labels(folding.load(numbers, lineage));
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
