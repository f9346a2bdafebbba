// The members of a grouping. groupings.cpp has the ways to make one.
#include "compiler/frontend/partition.h"

#include "compiler/frontend/lists.h"

namespace indexjit {
namespace {

constexpr const char* kNoTotal =
    "segments without a total take their extent from the last offset: give total=";
constexpr const char* kNoLength =
    "the length of a grouping's order depends on its labels or offsets";

Lazy with_lineage(Lazy lazy, const Lineage& lineage) {
  lazy.lineage = lineage;
  lazy.void_fill = lineage.fill;
  lazy.plain = lazy.writable = false;
  return lazy;
}

Lazy difference(Folding& folding, Lazy a, Lazy b, const Lineage& lineage) {
  Joint joint(folding, lineage);
  const Wire first = joint.add(std::move(a));
  const Wire second = joint.add(std::move(b));
  return std::move(joint).finish(first - second);
}

Lazy nothing(Shape shape, DType dtype, const Lineage& lineage) {
  Lazy lazy{.shape = std::move(shape), .lineage = lineage};
  lazy.list().constant({}, dtype);
  return lazy;
}

/// The first `length` entries of a list.
Lazy shortened(Lazy list, const Int& length) {
  if (list.shape[0].is(1) || length.is(1)) list.remap(std::array{Form{}}, {});
  list.shape = {length};
  return list;
}

/// 1 if any of the labels in a buffer is below the one before it, and otherwise 0. A negative one
/// counts as the highest.
Int measure_disorder(Folding& folding, int labels) {
  const OperandType type = folding.type_of(labels);
  const Shape pairs{max(product(type.shape) - 1, 0)};
  Lazy falls = stretch_of(labels, type.dtype, 1, pairs);
  const int before = falls.absorb(stretch_of(labels, type.dtype, 0, pairs));
  NodeList nodes = falls.list();
  const DType rank(Kind::UInt, type.dtype.size);
  const Wire label{&nodes, falls.root};
  const int fell = (label.as(rank) < label.with(before).as(rank)).as(i64).id;
  const int flag = folding.add_scratch(i64, {}, "disorder");
  folding.fill(flag, {});
  folding.add_stage(std::move(falls), {.combine = Combine::Max,
                                       .destination = {.operand = flag, .dtype = i64},
                                       .value = fell,
                                       .measures = true});
  return folding.pipeline.add_count(0, kNoLength);
}

}  // namespace

Lazy flat_positions(Shape shape, const Lineage& lineage) {
  require_addressable(shape, i64);
  Lazy lazy{.shape = std::move(shape), .lineage = lineage};
  lazy.limit = product(lazy.shape);
  lazy.list().coordinate(flat_form(lazy.shape));
  return lazy;
}

Int extent_of(Folding& folding, Item item, const char* name, const char* unbounded) {
  const auto* literal = std::get_if<Literal>(&item);
  const auto* lazy = std::get_if<Lazy>(&item);
  if (literal != nullptr ? literal->kind != Kind::Int
                         : lazy == nullptr || lazy->rank() != 0 || !is_integer(lazy->dtype())) {
    fail(ErrorKind::Type, name, " must be an integer, but got ",
         literal != nullptr ? to_text(literal->default_dtype())
         : lazy != nullptr  ? text("an array of ", lazy->dtype(), " with shape ", lazy->shape)
                            : describe(item));
  }
  return literal != nullptr ? literal->saturated()
                            : folding.measure(std::get<Lazy>(std::move(item)), unbounded);
}

/// The offsets from number `first` on.
Lazy Partition::offset_at(const Int& first, Shape shape) const {
  return stretch_of(offsets_, i64, first, std::move(shape));
}

Lazy segment_numbers(int offsets, const Int& size, const Int& extent) {
  Lazy lazy = flat_positions({extent});
  NodeList nodes = lazy.list();
  const int first = lazy.absorb(stretch_of(offsets, i64, 0, {}));
  lazy.root =
      nodes.add({.op = Op::Segment, .dtype = i64, .a = lazy.root, .b = first, .bound = size});
  lazy.present = nodes.exists(lazy.root);
  lazy.limit = size;
  return lazy;
}

Lazy Partition::segment_numbers(const Int& extent) const {
  return indexjit::segment_numbers(offsets_, size, extent);
}

void Partition::require_within(Folding& folding, const Int& extent) {
  if (std::ranges::count(extents_checked_, extent) > 0) return;
  extents_checked_.push_back(extent);
  Lazy last = offset_at(size, {});
  last.add({.op = Op::Lookup,
            .dtype = i64,
            .a = last.root,
            .bound = min(extent, INT64_MAX - 1) + 1,
            .mode = Mode::Raise});
  folding.add_check(last, {}, 0, -1, Check::Subject::Offset);
}

Lazy Partition::numbers(Folding& folding, const Lineage& lineage) {
  if (labels_) return with_lineage(*labels_, lineage);
  if (!total_ && !last_offset_) last_offset_ = folding.measure(offset_at(size, {}), kNoTotal);
  return with_lineage(segment_numbers(total_ ? *total_ : *last_offset_), lineage);
}

Lazy Partition::numbers_for(Folding& folding, std::span<const Int> shape) {
  const Shape own = labels_ ? labels_->shape
                            : Shape{total_          ? *total_
                                    : shape.empty() ? 0
                                                    : shape[0]};
  const Shape theirs(shape.begin(), shape.begin() + std::min(std::ssize(shape), std::ssize(own)));
  if (own.size() != theirs.size()) {
    fail(ErrorKind::Value, "the grouping in by= has ", own.size(),
         own.size() == 1 ? " axis" : " axes", ", but the data has ", theirs.size(),
         " from that axis on");
  }
  Int same = 1;
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    same = same * equal(own[axis], theirs[axis]);
  folding.require(same, ErrorKind::Value, "the grouping in by= has shape ", own,
                  ", but the data has ", theirs, " from that axis on");
  if (!labels_) require_within(folding, theirs[0]);
  Lazy lazy = labels_ ? *labels_ : segment_numbers(theirs[0]);
  lazy.shape = theirs;
  return lazy;
}

Lazy Partition::counts(Folding& folding, const Lineage& lineage) {
  if (offsets_ >= 0 && counts_ < 0)
    return difference(folding, offset_at(1, {size}), offset_at(0, {size}), lineage);
  if (counts_ < 0) {
    counts_ = folding.add_scratch(i64, {size}, "counts");
    folding.fill(counts_, {});
    Lazy labels = labels_.value();
    Store store{.combine = Combine::Add,
                .destination = {.operand = counts_,
                                .dtype = i64,
                                .form = {.lookups = {{labels.root, i64.size}}}},
                .value = labels.list().whole(1, i64),
                .condition = labels.present};
    folding.add_stage(std::move(labels), std::move(store));
  }
  return folding.load(counts_, lineage);
}

void Partition::find_offsets(Folding& folding) {
  if (offsets_ < 0) offsets_ = running_totals(folding, counts(folding, {}));
}

int Partition::sort_labels(Folding& folding, Lazy labels) const {
  NodeList nodes = labels.list();
  labels.root = nodes.apply(Op::Fill, labels.root, nodes.number(size));
  return sort_positions(folding, std::move(labels), size + 1);
}

void Partition::find_order(Folding& folding) {
  find_offsets(folding);
  if (labels_ && !sorted_ && order_ < 0) order_ = sort_labels(folding, *labels_);
}

void Partition::prepare(Folding& folding) {
  find_order(folding);
  sorted_ = labels_.has_value();
}

Lazy Partition::offsets(Folding& folding, const Lineage& lineage) {
  find_offsets(folding);
  if (labels_) return folding.load(offsets_, lineage);
  return difference(folding, offset_at(0, {size + 1}), offset_at(0, {}), lineage);
}

Lazy Partition::sorted_positions(Folding& folding) const {
  if (order_ < 0) return flat_positions({product(labels_.value().shape)});
  return converted(folding.load(order_, {}), i64);
}

Lazy Partition::positions(Folding& folding, const Lineage& lineage) {
  find_order(folding);
  Lazy lazy = numbers(folding, lineage);
  if (order_ >= 0 && ranks_ < 0) {
    ranks_ = folding.add_scratch(i64, lazy.shape, "ranks");
    scatter(folding, ranks_, sorted_positions(folding),
            flat_positions(folding.type_of(order_).shape));
  }
  NodeList nodes = lazy.list();
  const int start =
      nodes.load({.operand = offsets_,
                  .dtype = i64,
                  .form = {.lookups = {{nodes.proven_lookup(lazy.root, size), i64.size}}}});
  const int rank = lazy.absorb(ranks_ >= 0 ? folding.load(ranks_) : flat_positions(lazy.shape));
  return std::move(lazy).computed(nodes.apply(Op::Subtract, rank, start));
}

Lazy Partition::order(Folding& folding, const Lineage& lineage) {
  find_order(folding);
  if (!members_)
    members_ =
        folding.measure(difference(folding, offset_at(size, {}), offset_at(0, {}), {}), kNoLength);
  if (labels_) {
    Lazy all = sorted_positions(folding);
    const Int length = max(min(*members_, all.shape[0]), 0);
    return with_lineage(shortened(std::move(all), length), lineage);
  }
  Joint joint(folding, lineage);
  const Wire place = joint.add(flat_positions({max(*members_, 0)}));
  const Wire first = joint.add(offset_at(0, {}));
  return std::move(joint).finish(first + place);
}

Lazy Partition::keys(const Lineage& lineage) const {
  return with_lineage(keys_ ? *keys_ : flat_positions({size}), lineage);
}

int Partition::keep_labels(Folding& folding) {
  if (kept_labels_ >= 0) return kept_labels_;
  Lazy labels = numbers(folding, {});
  NodeList nodes = labels.list();
  labels.present = -1;
  const int filled = nodes.apply(Op::Fill, labels.root, nodes.whole(-1, i64));
  kept_labels_ = folding.add_scratch(type_below(size), labels.shape, "labels");
  folding.store(std::move(labels).computed(filled), kept_labels_);
  labels_ = checked_labels(folding.load(kept_labels_, {}));
  return kept_labels_;
}

/// Labels that are in order already are not sorted at all.
Lazy Partition::kept_order(Folding& folding, const Lineage& lineage) {
  const int labels = keep_labels(folding);
  const Int disorder = measure_disorder(folding, labels);
  const OperandType type = folding.type_of(labels);
  const Int count = product(type.shape);
  const auto sorted = [&] {
    Lazy moved = checked_labels(stretch_of(labels, type.dtype, 0, {count * disorder}));
    return folding.load(sort_labels(folding, std::move(moved)), {});
  };
  Lazy order = order_ < 0 ? sorted()
                          : shortened(sorted_positions(folding),
                                      folding.type_of(order_).shape[0] * disorder);
  return with_lineage(converted(std::move(order), type_below(count)), lineage);
}

Lazy Partition::part(Folding& folding, Function which, const Lineage& lineage) {
  if (labels_) keep_labels(folding);  // First, since all the rest is read from those.
  find_offsets(folding);
  if (which == Function::OwnOffsets) return folding.load(offsets_, lineage);
  if (which == Function::OwnKeys) return keys_ ? keys(lineage) : nothing({0, 0}, boolean, lineage);
  if (which == Function::OwnLabels) {
    return labels_ ? folding.load(kept_labels_, lineage)
                   : nothing(total_ ? Shape{*total_, 0} : Shape{0}, boolean, lineage);
  }
  return labels_ ? kept_order(folding, lineage) : nothing({0}, i64, lineage);
}

}  // namespace indexjit
