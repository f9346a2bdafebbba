#include "compiler/frontend/reducer.h"

#include "compiler/frontend/lists.h"

namespace indexjit {
namespace {

/// Totals of up to so many elements stay in most caches. It is then faster to add narrow rows to
/// them as they come than to fetch those in sorted order.
constexpr std::int64_t kFewTotals = 1 << 15;
constexpr std::int64_t kNarrowRow = 8;
/// So many scalars would each come from memory in sorted order. Far more totals are then nearer,
/// if each has a few of them.
constexpr std::int64_t kManyScalars = 1 << 22, kMostTotalsOfMany = 1 << 20, kScalarsPerTotal = 8;
/// Wider rows are fetched nearly as fast by an index as from a copy.
constexpr std::int64_t kMostGatheredRow = 16;

bool goes_faster_by_labels(const Int& elements, const Int& groups, const Int& row) {
  const std::int64_t totals = (groups * row).value_or(INT64_MAX);
  const std::int64_t count = elements.value_or(0);
  if (row.is(1) && count >= kManyScalars)
    return totals <= std::min(kMostTotalsOfMany, count / kScalarsPerTotal);
  return row.value_or(kNarrowRow) < kNarrowRow && totals < kFewTotals;
}

int axis_number(std::int64_t given, int rank) {
  const std::optional<std::int64_t> axis = resolve_index(given, rank, Mode::Raise, true);
  if (!axis) fail(ErrorKind::Value, "axis ", given, " is out of bounds for rank ", rank);
  return static_cast<int>(*axis);
}

std::vector<Form> same_axes(int rank) {
  std::vector<Form> images;
  for (int axis = 0; axis < rank; ++axis) images.push_back({.axes = {{axis, 1}}});
  return images;
}

}  // namespace

Reducer::Reducer(Folding& folding, const Shape& shape, const Item& axis, const Item& by,
                 bool keepdims, const Lineage& lineage)
    : folding_(folding), lineage_(lineage) {
  if (is_absent(by)) {
    over_axes(shape, axis, keepdims);
    return;
  }
  const auto* grouped = std::get_if<Grouped>(&by);
  if (grouped == nullptr)
    fail(ErrorKind::Type,
         "by= needs a grouping, such as groups(labels) or segments(offsets), but got ",
         describe(by));
  if (keepdims)
    fail(ErrorKind::Type, "keepdims can't be used with by=, which keeps one axis anyway");
  partition_ = grouped->partition;
  by_groups(shape, axis);
}

void Reducer::over_axes(const Shape& shape, const Item& axis, bool keepdims) {
  const auto rank = static_cast<int>(shape.size());
  const auto* tuple = std::get_if<Axes>(&axis);
  std::vector<std::int64_t> numbers =
      tuple != nullptr ? tuple->numbers : std::vector<std::int64_t>();
  if (tuple == nullptr && !is_absent(axis)) numbers = {whole_number(axis, "axis")};
  // PyTorch takes an empty tuple for all axes, and lets a scalar have the axes 0 and -1.
  const bool all = is_absent(axis) || (lineage_.torch() && numbers.empty());
  if (all) reduced_ = ~AxisSet{0};
  for (const std::int64_t each : numbers) {
    const AxisSet bit = axis_bit(axis_number(each, std::max(rank, lineage_.torch() ? 1 : 0)));
    if ((reduced_ & bit) != 0) fail(ErrorKind::Value, "axis ", each, " is repeated");
    reduced_ |= bit;
  }
  given_.keys.shape = shape;
  given_.keys.list().whole(1, boolean);
  for (int at = 0; at < rank; ++at) {
    const bool kept = (reduced_ & axis_bit(at)) == 0;
    if (!kept && !keepdims) continue;
    totals_shape_.push_back(kept ? shape[at] : 1);
    given_.images.push_back(kept ? Form{.axes = {{at, 1}}} : Form{});
  }
  working_ = given_;
}

void Reducer::by_groups(const Shape& shape, const Item& axis) {
  if (std::holds_alternative<Axes>(axis))
    fail(ErrorKind::Type, "with by=, axis must be one integer: where the grouping's axes start");
  first_ =
      is_absent(axis) ? 0 : axis_number(whole_number(axis, "axis"), static_cast<int>(shape.size()));
  Lazy numbers = partition_->numbers_for(folding_, std::span(shape).subspan(first_));
  rank_ = numbers.rank();
  for (int at = first_; at < first_ + rank_; ++at) reduced_ |= axis_bit(at);
  totals_shape_.assign(shape.begin(), shape.begin() + first_);
  totals_shape_.push_back(partition_->size);
  totals_shape_.insert(totals_shape_.end(), shape.begin() + first_ + rank_, shape.end());
  check_rank(totals_shape_.size());
  working_ = given_ = placed(std::move(numbers), shape);

  row_ = product(std::span(shape).subspan(first_ + rank_));
  const bool few = goes_faster_by_labels(product(std::span(shape).subspan(first_, rank_)),
                                         partition_->size, row_);
  const bool in_place = rank_ == 1 && !partition_->is_permuted();
  if (!partition_->is_sorted() || (few && !in_place)) return;
  rearranges_ = !in_place;
  Shape sorted = totals_shape_;
  sorted[first_] = in_place ? shape[first_] : partition_->sorted_positions(folding_).shape[0];
  working_ = placed(partition_->segment_numbers(sorted[first_]), sorted);
}

Reducer::Placement Reducer::placed(Lazy numbers, const Shape& shape) const {
  const int rank = numbers.rank();
  Placement placement{.keys = std::move(numbers)};
  Lazy& keys = placement.keys;
  folding_.place(keys, shape, first_);
  if (keys.nodes[keys.root].op != Op::Lookup)
    keys.root = keys.list().proven_lookup(keys.root, partition_->size);
  for (int at = 0; at < std::ssize(totals_shape_); ++at) {
    placement.images.push_back(at == first_
                                   ? Form{.lookups = {{keys.root, 1}}}
                                   : Form{.axes = {{at < first_ ? at : at + rank - 1, 1}}});
  }
  return placement;
}

Lazy Reducer::Placement::spread(Lazy totals) const {
  Lazy lazy = keys;
  lazy.lineage = totals.lineage;
  lazy.void_fill = -1;
  const int root = lazy.absorb_at(std::move(totals), images);
  return std::move(lazy).computed(root);
}

bool Reducer::gathers_narrow_rows(const Lazy& lazy) const {
  if (!partition_ || row_.value_or(INT64_MAX) > kMostGatheredRow) return false;
  const std::vector<AxisSet> axes = dependencies(lazy.nodes);
  std::vector<bool> needed(lazy.nodes.size());
  needed[lazy.root] = true;
  needed = with_inputs(lazy.nodes, std::move(needed));
  const Lazy& keys = working_.keys;
  const bool walks_scalars =
      lazy.rank() == 1 && keys.nodes[keys.nodes[keys.root].a].op == Op::Segment;
  const auto gathers = [&](const Term& term) {
    const Node& index = lazy.nodes[lazy.nodes[term.id].a];
    return (axes[term.id] & reduced_) != 0 && index.op != Op::Segment;
  };
  for (std::size_t id = 0; id < needed.size(); ++id) {
    const Node& node = lazy.nodes[id];
    if (!needed[id] || node.op != Op::Load) continue;
    // A loop over segments takes scalars with a step one by one too.
    const std::int64_t step = node.form.coefficient(first_).value_or(0);
    const bool skips = walks_scalars && std::abs(step) > node.dtype.size;
    if (skips || std::ranges::any_of(node.form.lookups, gathers)) return true;
  }
  return false;
}

Lazy Reducer::arrange(Lazy lazy) {
  if (!rearranges_) return lazy;
  return take_flat(folding_, std::move(lazy), first_, rank_,
                   partition_->sorted_positions(folding_));
}

Lazy Reducer::total(Combine how, Lazy arranged, Element start) {
  const DType dtype = native(arranged.dtype());
  const int buffer = folding_.add_scratch(dtype, totals_shape_, "totals");
  folding_.pipeline.buffers[buffer].totals = true;
  folding_.fill(buffer, start);
  Lazy stage = working_.keys;
  Store store{
      .combine = how,
      .destination = {.operand = buffer,
                      .dtype = dtype,
                      .form = substitute(identity_form(folding_.type_of(buffer)), working_.images)},
      .value = stage.absorb_at(std::move(arranged), same_axes(stage.rank()))};
  store.condition = stage.present;
  require_addressable(stage.shape, dtype);
  folding_.add_stage(std::move(stage), std::move(store));
  return folding_.load(buffer, lineage_);
}

Lazy Reducer::stored(Lazy totals) {
  const int buffer = folding_.add_scratch(totals.dtype(), totals_shape_, "totals");
  folding_.store(std::move(totals), buffer);
  return folding_.load(buffer, lineage_);
}

Lazy Reducer::count(Lazy arranged) {
  Int elements = 1;
  for (int at = 0; at < given_.keys.rank(); ++at)
    elements = (reduced_ & axis_bit(at)) != 0 ? elements * given_.keys.shape[at] : elements;
  if (arranged.present >= 0) {
    // Narrow counts halve the memory that a table of them takes. A list is left to `pack_counts`.
    const bool narrow = totals_shape_.size() > 1 && elements.value_or(INT64_MAX) <= INT32_MAX;
    arranged.root = arranged.list().whole(1, narrow ? i32 : i64);
    return converted(total(Combine::Add, std::move(arranged), {}), i64);
  }
  Lazy counts = partition_ ? partition_->counts(folding_, lineage_) : constant(elements, lineage_);
  folding_.place(counts, totals_shape_, first_);
  return converted(std::move(counts), i64);
}

Lazy Reducer::position() {
  Shape extents = given_.keys.shape;
  for (int at = 0; at < std::ssize(extents); ++at)
    extents[at] = (reduced_ & axis_bit(at)) != 0 ? extents[at] : 1;
  Lazy positions = flat_positions(std::move(extents));
  positions.shape = given_.keys.shape;
  return arrange(std::move(positions));
}

}  // namespace indexjit
