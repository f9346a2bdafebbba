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
  Lazy lazy{.shape = std::move(shape)};
  Form form = identity_form({.shape = lazy.shape, .strides = {i64.size}});
  form.constant = first * i64.size;
  lazy.list().load({.operand = offsets_, .dtype = i64, .form = std::move(form)});
  return lazy;
}

Lazy Partition::segment_numbers(const Int& extent) const {
  Lazy lazy = flat_positions({extent});
  NodeList nodes = lazy.list();
  const int first = lazy.absorb(offset_at(0, {}));
  lazy.root =
      nodes.add({.op = Op::Segment, .dtype = i64, .a = lazy.root, .b = first, .bound = size});
  lazy.present = nodes.exists(lazy.root);
  lazy.limit = size;
  return lazy;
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

void Partition::find_order(Folding& folding) {
  find_offsets(folding);
  if (!labels_ || sorted_ || order_ >= 0) return;
  Lazy keys = *labels_;
  NodeList nodes = keys.list();
  keys.root = nodes.apply(Op::Fill, keys.root, nodes.number(size));
  order_ = sort_positions(folding, std::move(keys), size + 1);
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
  return order_ >= 0 ? folding.load(order_, {}) : flat_positions({product(labels_.value().shape)});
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

Lazy Partition::part(Folding& folding, Function which, const Lineage& lineage) {
  prepare(folding);
  if (which == Function::OwnOffsets) return folding.load(offsets_, lineage);
  if (which == Function::OwnKeys) return keys_ ? keys(lineage) : nothing({0, 0}, boolean, lineage);
  if (which == Function::OwnLabels) {
    if (!labels_) return nothing(total_ ? Shape{*total_, 0} : Shape{0}, boolean, lineage);
    Lazy labels = numbers(folding, lineage);
    NodeList nodes = labels.list();
    labels.present = -1;
    return std::move(labels).computed(nodes.apply(Op::Fill, labels.root, nodes.whole(-1, i64)));
  }
  if (order_ < 0) return nothing({0}, i64, lineage);
  Lazy moved = sorted_positions(folding);
  const Int length = moved.shape[0];
  NodeList nodes = moved.list();
  const int flag = folding.add_scratch(i64, {}, "moved");
  folding.fill(flag, {});
  const int differs = nodes.cast(
      nodes.apply(Op::NotEqual, moved.root, nodes.coordinate(flat_form(moved.shape))), i64);
  folding.add_stage(std::move(moved), {.combine = Combine::Max,
                                       .destination = {.operand = flag, .dtype = i64},
                                       .value = differs,
                                       .measures = true});
  return with_lineage(
      shortened(sorted_positions(folding), length * folding.pipeline.add_count(0, kNoLength)),
      lineage);
}

}  // namespace indexjit
