#include "compiler/passes/lower.h"

#include <algorithm>
#include <map>

#include "compiler/passes/heads.h"
#include "compiler/passes/segments.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/tiles.h"

namespace indexjit {
namespace {

using Shared = std::map<std::int64_t, Argument>;

class Lowering {
 public:
  /// Along `stepped_axis`, strides of a few items, or of one backwards, are baked too.
  Lowering(bool bake_all, std::int64_t baked_width, int stepped_axis)
      : bake_all_(bake_all), width_(baked_width), stepped_axis_(stepped_axis) {
    arguments_.reserve(16);
  }

  Argument pass(const Int& number, bool bake = false) {
    if (number.known() && (bake || bake_all_)) return {.value = number.value()};
    arguments_.push_back(number);
    return {.index = static_cast<std::int32_t>(arguments_.size()) - 1};
  }

  /// As `pass`, but equal numbers get one argument among those that are `shared`. That spares
  /// registers and products, and shows the back end which loads are neighbours.
  Argument pass_among(Shared& shared, const Int& number, bool bake) {
    if (!number.known() || bake) return pass(number, bake);
    const auto [place, is_new] = shared.try_emplace(number.value());
    return is_new ? place->second = pass(number) : place->second;
  }

  /// Strides of one item, and of one baked row, are baked; all others are arguments.
  Address lower(const Form& form, std::int64_t item_size, bool loads = false, bool woven = false) {
    const auto is_baked = [&](const Int& stride) {
      return stride.is(item_size) || stride.is(item_size * width_);
    };
    Address lowered{pass(form.constant)};
    lowered.axes.reserve(form.axes.size());
    for (const auto& [id, stride] : form.axes) {
      const std::int64_t bytes = stride.value_or(0);
      const bool small_step = id == stepped_axis_ && (bytes > 0 || bytes == -item_size) &&
                              bytes % item_size == 0 &&
                              (woven || bytes <= kMaxVectorStep * item_size);
      lowered.axes.push_back({id, pass(stride, small_step || is_baked(stride))});
    }
    lowered.lookups.reserve(form.lookups.size());
    for (const auto& [id, stride] : form.lookups) {
      lowered.lookups.push_back({id, loads ? pass_among(strides_, stride, is_baked(stride))
                                           : pass(stride, is_baked(stride))});
    }
    return lowered;
  }

  Instruction lower(const Node& node) {
    Instruction lowered{.op = node.op,
                        .dtype = node.dtype,
                        .a = node.a,
                        .b = node.b,
                        .c = node.c,
                        .mode = node.mode,
                        .wrap_negative = node.wrap_negative,
                        .proven = node.proven};
    if (node.op != Op::Load) lowered.dtype = native(node.dtype);
    if (node.op == Op::Load) lowered.operand = pass_among(operands_, node.operand, false);
    if (node.op == Op::Load) lowered.form = lower(node.form, node.dtype.size, true);
    if (node.op == Op::Coordinate) lowered.form = lower(node.form, 1);
    // So that the coordinates of an unrolled row are constants.
    if (node.op == Op::Coordinate && node.form.constant.is(0)) lowered.form.constant = {};
    if (node.op == Op::Lookup || node.op == Op::Segment) lowered.bound = pass(node.bound);
    if (node.op == Op::Constant) {
      // A bool has only two values, and a destination's guards start from a constant true.
      lowered.bits = {pass(node.bits[0], node.proven || node.dtype == boolean),
                      pass(node.bits[1], node.proven || node.dtype.size <= 8)};
    }
    return lowered;
  }

  std::vector<Int> take() { return std::move(arguments_); }

 private:
  bool bake_all_;
  std::int64_t width_;
  int stepped_axis_;
  std::vector<Int> arguments_;
  Shared operands_, strides_;
};

}  // namespace

Lowered lower(const Statement& s, const Preferences& preferences) {
  Specialisation plan = specialise(s, preferences);
  Lowering lowering(preferences.bake_all, plan.bake_width ? s.extents.back().value() : 1,
                    plan.bake_steps ? s.rank() - 1 : -1);
  const cpu::Tuning& tuning = preferences.tuning;
  const std::int64_t tile = plan.facts.tile.value();
  const bool is_short_tile = preferences.for_cpu && tile <= kMostUnrolledTile;
  Program program{.statement = {.combine = s.combine,
                                .value = s.value,
                                .condition = s.condition,
                                .compacts = s.compacts,
                                .mask_rank = s.mask_rank,
                                .listing = s.listing,
                                .start = plan.starts ? s.start : Start::Given,
                                .finish = s.finish,
                                .empty_bits = lowering.pass(s.empty_bits, s.finish == Finish::None),
                                .rounded = s.rounded,
                                .twins = s.twins,
                                .head = s.head},
                  .has_row = plan.has_row,
                  .reduces_row = plan.reduces_row,
                  .banded = plan.banded,
                  .banded_lists = plan.facts.banded.is(1),
                  .tiled = tile != 0,
                  .short_tile = is_short_tile ? static_cast<int>(tile) : 0,
                  .rewritable = s.combine == Combine::Set && !reads_destination(s),
                  .copy_route = plan.fetches.back().type == Fetch::Type::Crosswise ? copy_route(s)
                                                                                   : CopyRoute{},
                  .tickets = plan.tickets,
                  .abreast = static_cast<int>(plan.facts.abreast.value()),
                  .walked = plan.walked,
                  .spreads = plan.spreads,
                  .stretches = plan.stretches,
                  .numbered = plan.numbered,
                  .summing = plan.summing,
                  .short_rows = plan.short_rows,
                  .uneven_segments = plan.uneven_segments,
                  .ahead = {.elements = tuning.elements_ahead,
                            .narrow_rows = tuning.narrow_rows_ahead,
                            .row_bytes = tuning.row_bytes_ahead,
                            .stream_bytes = tuning.stream_bytes_ahead,
                            .style = tuning.prefetch_style},
                  .runs_on = plan.runs_on,
                  .short_axes = plan.short_axes};
  auto& lowered = program.statement;
  lowered.extents.reserve(s.rank());
  for (int axis = 0; axis < s.rank(); ++axis) {
    lowered.extents.push_back(
        lowering.pass(s.extents[axis], plan.bake_width && axis + 1 == s.rank()));
  }
  lowered.nodes.reserve(s.nodes.size());
  for (const Node& node : s.nodes) lowered.nodes.push_back(lowering.lower(node));
  if (s.writes()) {
    const Access& to = s.destination;
    const bool woven = plan.fetches.back().type == Fetch::Type::Crosswise && weaves(s);
    lowered.destination = {lowering.pass(to.operand), to.dtype,
                           lowering.lower(to.form, to.dtype.size, false, woven)};
    lowered.compact_stride =
        lowering.pass(s.compact_stride, !s.compacts || s.compact_stride.is(to.dtype.size));
  }
  program.fetches.reserve(plan.fetches.size());
  for (const FetchPlan& fetch : plan.fetches) {
    const bool unused = fetch.type != Fetch::Type::Window && fetch.type != Fetch::Type::Stacks;
    program.fetches.push_back({fetch.type, lowering.pass(fetch.low, unused),
                               lowering.pass(fetch.step, unused), fetch.most_step, fetch.by_segment,
                               fetch.rises});
  }
  return {std::move(program), lowering.take(), std::move(plan.facts), plan.cover};
}

Lowered lower_for_cpu(const Statement& s, Preferences preferences) {
  preferences.for_cpu = true;
  if (const std::optional<Statement> reals =
          preferences.aliased ? std::nullopt : with_parts_as_reals(s))
    return lower_for_cpu(*reals, preferences);
  if (const std::vector<int> order = segmented_order(s); !order.empty() && !preferences.aliased) {
    if (const std::optional<Statement> joined = join_heads(s)) {
      Lowered lowered = lower(with_axes(*joined, segmented_order(*joined)), preferences);
      // No other loop knows heads.
      if (lowered.program.has_row && lowered.facts.strategies.is(bit(cpu::Strategy::Segmented)))
        return lowered;
    }
    const Statement ordered = with_axes(s, order);
    if (const std::optional<Statement> parts = with_parts_as_row(ordered)) {
      Lowered lowered = lower(*parts, preferences);
      if (lowered.facts.strategies.is(bit(cpu::Strategy::Segmented))) return lowered;
    }
    return lower(ordered, preferences);
  }
  if (preferences.aliased || s.listing != Listing::None) return lower(s, preferences);
  if (const std::vector<int> order = order_for_blocks(s); !order.empty())
    return lower(with_axes(s, order), preferences);
  if (const std::vector<int> order = order_for_short_row(s); !order.empty())
    return lower(with_axes(s, order), preferences);
  const int row = better_row(s);
  return row < 0 ? lower(s, preferences) : lower(with_last_axis(s, row), preferences);
}

cpu::Cover cover_of(const Check& check, cpu::Cover of_statement) {
  return check.covered ? cpu::Cover::All : check.within ? of_statement : cpu::Cover::None;
}

Program program_for(cpu::Part part, const Program& program) {
  using cpu::Part;
  const auto& s = program.statement;
  if (part == Part::Merge || part == Part::Widen || part == Part::Narrow) {
    return {.statement = {.combine = s.combine, .destination = {.dtype = s.destination.dtype}}};
  }
  if (part == Part::Round)
    return {.statement = {.combine = Combine::Set, .destination = {.dtype = s.rounded}}};
  Program own = program;
  if (part == Part::Listed || part == Part::Grouped) own.banded = program.banded_lists;
  // These add to a log, which stays in the cache.
  if (part == Part::Hot || (part == Part::Held && is_half(s.destination.dtype)))
    own.fetches.back() = {};
  if (part != Part::Redeem && part != Part::Listed && part != Part::Grouped)
    std::ranges::replace_if(own.fetches, &Fetch::rises, Fetch{});
  if (part != Part::Direct) own.abreast = 1;
  own.stacks_rows = program.tickets.stacked && (part == Part::Issue || part == Part::Redeem);
  if (own.stacks_rows) own.numbered = -1;  // Its positions are along another axis.
  return own;
}

}  // namespace indexjit
