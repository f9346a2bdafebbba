// Folds reads: where a result goes, and the masks that decide how large it is.
#include <numeric>

#include "compiler/frontend/evaluate.h"
#include "compiler/frontend/partition.h"
#include "compiler/frontend/records.h"
#include "compiler/frontend/stores.h"
#include "compiler/ir/open_strides.h"

namespace indexjit {
namespace {

using Use = Buffer::Use;

/// Adds the stage that stores `lazy` in a buffer. With a mask, whose count is the last one, it
/// stores only the parts that the mask selects.
void store_whole(Folding& folding, Lazy lazy, std::optional<Lazy> mask, int buffer) {
  const OperandType& type = folding.type_of(buffer);
  Store store{.destination = {.operand = buffer, .dtype = type.dtype},
              .aliased = inspect_destination(type)};
  store.value = lazy.converted(lazy.root, type.dtype);
  adapt_to_traits(lazy, store, type.traits);
  if (mask) {
    store.count = static_cast<int>(folding.pipeline.counts.size()) - 1;
    store.mask_rank = mask->rank();
    store.compact_stride = type.strides[0];
    store.condition = absorb_mask(lazy, std::move(*mask));
  }
  const int dropped = std::max(store.mask_rank - 1, 0);
  for (int axis = store.mask_rank; axis < lazy.rank(); ++axis) {
    add_term(store.destination.form.axes, axis, type.strides[axis - dropped]);
  }
  folding.add_stage(std::move(lazy), std::move(store));
}

/// A mask's truths, without what tells one mention of it from another.
Lazy meaning_of(const Lazy& mask) {
  Lazy meaning{.shape = mask.shape};
  meaning.root = absorb_mask(meaning, mask);
  forget_checks(meaning.nodes);
  for (Node& node : meaning.nodes) node.operand = node.op == Op::Constant ? 0 : node.operand;
  return meaning;
}

/// Compaction handles rows of one axis; an item that is moved in pieces takes that axis.
bool can_compact(const Lazy& lazy, const Lazy& mask) {
  const auto row_axes = std::count_if(lazy.shape.begin() + mask.rank(), lazy.shape.end(),
                                      [](const Int& extent) { return !extent.is(1); });
  return row_axes <= (lazy.dtype().kind == Kind::Opaque ? 0 : 1) && lazy.dtype().size > 0;
}

/// The scratch buffer that `lazy` is the whole of, if that can be the result as it is; or -1.
int whole_scratch(const Folding& folding, const Lazy& lazy) {
  const Node& load = lazy.nodes[lazy.root];
  if (load.op != Op::Load || folding.source.out || !folding.checks.empty() ||
      !folding.requirements.empty())
    return -1;
  const auto buffer = static_cast<int>(load.operand.value());
  const OperandType& type = folding.type_of(buffer);
  const bool same = folding.pipeline.buffers[buffer].use == Use::Scratch &&
                    type.shape == lazy.shape && load.form == identity_form(type) &&
                    folding.source.dtype.value_or(type.dtype) == type.dtype;
  // A count is found as its step runs, also where only the result's type is asked for.
  const auto finds_count = [&](const Pipeline::Stage& stage) {
    return stage.stores[0].buffer() == buffer &&
           (stage.stores[0].count >= 0 || stage.stores[0].measures);
  };
  return same && std::ranges::none_of(folding.pipeline.stages, finds_count) ? buffer : -1;
}

/// Dense strides in the order of those of the first of the largest arrays that the value reads. An
/// axis that an index drives has the stride of the axis that it indexes.
Shape strides_like_source(const Lazy& lazy, std::int64_t item_size) {
  const std::vector<AxisSet> axes = dependencies(lazy.nodes);
  std::vector<bool> is_value(lazy.nodes.size());
  is_value[lazy.root] = true;
  int source = -1;
  for (int id = lazy.root; id >= 0; --id) {
    const Node& node = lazy.nodes[id];
    if (!is_value[id] || node.op == Op::Lookup) continue;
    node.for_each_input([&](int input) { is_value[input] = true; });
    if (node.op == Op::Load &&
        (source < 0 || std::popcount(axes[id]) >= std::popcount(axes[source])))
      source = id;
  }
  const auto stride = [&](int axis) {
    if (source < 0) return std::int64_t{0};
    const Form& form = lazy.nodes[source].form;
    std::int64_t bytes = std::abs(form.coefficient(axis).value_or(0));
    for (const Term& term : form.lookups) {
      if ((axes[term.id] & axis_bit(axis)) != 0)
        bytes = std::max(bytes, std::abs(term.coefficient.value_or(0)));
    }
    return bytes != 0 ? bytes : INT64_MAX;
  };
  std::vector<int> order(lazy.rank());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, stride);
  Shape strides(lazy.rank());
  Int bytes = item_size;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
    strides[*axis] = std::exchange(bytes, bytes * max(lazy.shape[*axis], 1));
  return strides;
}

/// A destination's axis of more than one element. The stride is in bytes, and positive.
struct Run {
  std::int64_t stride, extent;
  std::int64_t reach = 0;  ///< From the first element to the last, with the axes of lower strides.
};

/// Whether steps along `runs`, which are in ascending order, can take `distance` to less than one
/// element without taking it to 0. The search gives up when it has spent `budget`.
bool can_straddle(std::span<const Run> runs, __int128 distance, std::int64_t size, int& budget) {
  distance = distance < 0 ? -distance : distance;
  if (runs.empty()) return distance > 0 && distance < size;
  const Run& run = runs.back();
  runs = runs.first(runs.size() - 1);
  const __int128 slack = __int128{runs.empty() ? 0 : runs.back().reach} + size;
  const __int128 last = std::min<__int128>((distance + slack) / run.stride, run.extent - 1);
  for (__int128 steps = std::max<__int128>((distance - slack) / run.stride, 1 - run.extent);
       steps <= last && --budget > 0; ++steps) {
    if (can_straddle(runs, distance - steps * run.stride, size, budget)) return true;
  }
  return false;
}

/// Elements may coincide, as those of sliding windows do. But if two share only some of their
/// bytes, writing one corrupts the other.
void refuse_straddling(const OperandType& type, std::span<const Run> runs) {
  const std::int64_t size = type.dtype.size;
  std::int64_t grid = 0;
  for (const Run& run : runs) grid = std::gcd(grid, run.stride);
  if (grid >= size) return;
  int budget = 1 << 16;  // A full search can take exponential time.
  if (runs[0].stride >= size && !can_straddle(runs, 0, size, budget)) return;
  fail(ErrorKind::Value,
       "the destination's elements partly overlap: strides are in bytes, but they are ",
       type.strides, " for elements of ", size, " bytes");
}

}  // namespace

bool inspect_destination(const OperandType& type) {
  if (type.traits.role != Role::Array) fail(ErrorKind::Type, "the destination must be an array");
  if (type.traits.read_only) {
    fail(ErrorKind::Value, "the destination is read-only; a write with copy=True updates a copy");
  }
  if (hides_fields(type.dtype) && !type.traits.literal) {
    fail(ErrorKind::Type,
         "the destination's records have gaps, which may hold other fields: write each field by "
         "itself, or use copy=True");
  }
  if (product(type.shape).is(0) || type.dtype.size == 0) return false;
  std::vector<Run> runs;
  for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis].is(1)) continue;
    if (type.strides[axis].is(0)) {
      fail(ErrorKind::Value, "the destination has a zero stride on axis ", axis, " with size ",
           type.shape[axis], ", so its elements share memory");
    }
    if (!type.strides[axis].known() || !type.shape[axis].known()) return false;  // It is dense.
    runs.push_back(
        {.stride = std::abs(type.strides[axis].value()), .extent = type.shape[axis].value()});
  }
  std::ranges::sort(runs, {}, &Run::stride);
  bool aliased = false;
  std::int64_t reach = 0;
  for (Run& run : runs) {
    aliased = aliased || run.stride < reach + type.dtype.size;
    run.reach = reach += run.stride * (run.extent - 1);
  }
  if (aliased) refuse_straddling(type, runs);
  return aliased;
}

int result_buffer(Folding& folding, DType dtype, const Shape& shape, int origin, int first_axis) {
  const Source& source = folding.source;
  if (!source.out) {
    OperandType type = dense(dtype, shape);
    if (source.open_strides != nullptr) type = source.open_strides->open(std::move(type));
    return folding.pipeline.add({.type = std::move(type), .use = Use::Result, .origin = origin});
  }
  const OperandType& out = *source.out;
  if (native(out.dtype) != native(dtype)) {
    fail(ErrorKind::Type, "out has dtype ", out.dtype, ", but the result has ", dtype);
  }
  if (out.shape.size() != shape.size()) {
    fail(ErrorKind::Value, "out has shape ", out.shape, ", but the result has ",
         std::ranges::all_of(shape, &Int::known) ? to_text(shape) : text(shape.size(), " axes"));
  }
  Int matches = 1;
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    matches = matches * equal(out.shape[axis], shape[axis]);
  }
  folding.require(matches, ErrorKind::Value, "out has shape ", out.shape, ", but the result has ",
                  shape);
  const auto buffer = std::ranges::find(folding.pipeline.buffers, Use::Out, &Buffer::use);
  buffer->origin = origin;
  return static_cast<int>(buffer - folding.pipeline.buffers.begin());
}

void adapt_to_traits(Lazy& lazy, Store& store, Traits traits) {
  const std::optional<Combine> negated = row_of(store.combine).negated;
  traits.negated = traits.negated && negated.has_value();
  if (traits.negated) store.combine = negated.value_or(store.combine);
  NodeList nodes = lazy.list();
  store.value = apply_traits(nodes, store.value, traits);
}

int absorb_mask(Lazy& lazy, Lazy mask) {
  mask.root = mask.guarded(mask.converted(mask.root, boolean));
  mask.root = mask.list().both(mask.root, mask.present);
  return lazy.absorb(std::move(mask));
}

Lazy list_positions(Folding& folding, Lazy mask, const char* unbounded) {
  if (mask.rank() == 0) mask.shape = {1};
  Lazy meaning = meaning_of(mask);
  for (const auto& [known, buffer] : folding.listed) {
    if (known.shape == meaning.shape && known.root == meaning.root && known.nodes == meaning.nodes)
      return folding.load(buffer);
  }
  Lazy positions = flat_positions(mask.shape);
  const Int count = folding.pipeline.add_count(product(mask.shape), unbounded);
  const int buffer = folding.add_scratch(i64, {count}, "positions");
  store_whole(folding, std::move(positions), std::move(mask), buffer);
  if (unbounded == nullptr) folding.listed.emplace_back(std::move(meaning), buffer);
  return folding.load(buffer);
}

int fold_result(Folding& folding, Phrase phrase) {
  const Source& source = folding.source;
  Evaluated evaluated = evaluate(folding, phrase);
  // A backward pass needs the positions, which compaction never lists.
  if (evaluated.mask && (source.open_strides != nullptr ||
                         !can_compact(std::get<Lazy>(evaluated.item), *evaluated.mask))) {
    evaluated = {std::move(evaluated).applied(folding)};
  }
  const Token& root = source.postfix[phrase.end - 1];
  if (std::holds_alternative<Literal>(evaluated.item) && !has_lines(source.postfix) &&
      root.type != Token::Type::Call)
    fail(ErrorKind::Type, "the expression needs at least one array");
  Lazy lazy = folding.filled(as_array(folding, std::move(evaluated.item), "a result"));
  if (const int scratch = evaluated.mask ? -1 : whole_scratch(folding, lazy); scratch >= 0) {
    Buffer& buffer = folding.pipeline.buffers[scratch];
    buffer.use = Use::Result;
    buffer.purpose = "";
    buffer.origin = lazy.lineage.origin;
    return scratch;
  }
  const DType dtype = source.dtype.value_or(lazy.dtype());
  Shape shape = lazy.shape;
  if (evaluated.mask) {
    shape.erase(shape.begin(), shape.begin() + evaluated.mask->rank() - 1);
    shape[0] = product(evaluated.mask->shape);
    require_addressable(shape, dtype);
    const Int count = folding.pipeline.add_count(shape[0]);
    if (!source.out) shape[0] = count;
  }
  const int result =
      result_buffer(folding, dtype, shape, lazy.lineage.origin, evaluated.mask ? 1 : 0);
  if (source.any_order && !source.out && !evaluated.mask)
    folding.pipeline.buffers[result].type.strides = strides_like_source(lazy, dtype.size);
  store_whole(folding, std::move(lazy), std::move(evaluated.mask), result);
  return result;
}

}  // namespace indexjit
