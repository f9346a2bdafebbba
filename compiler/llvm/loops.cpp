// The members of `Nest` that cover a span one position at a time.
#include <llvm/Support/SaveAndRestore.h>

#include <algorithm>

#include "compiler/llvm/gathered.h"
#include "compiler/llvm/nest.h"

namespace indexjit::cpu {
namespace {

/// A body this short is unrolled twice as far, so that more copies share their prefetches.
constexpr int kMaxTwiceUnrolledNodes = 6;
/// The indices that a lean loop can hold between their checks and their uses.
constexpr int kIndexRegisters = 4;
/// Positions that the general loop keeps: enough to repay the mispredicted jump into it.
constexpr int kGeneralStretch = 128;

}  // namespace

void Nest::for_each_position(const Span& span, bool fetch_destination, Body body) {
  Prefetcher prefetcher(frame, fetch_destination, program.position_axis());
  if (block || !prefetcher.has_narrow_rows()) return general_loop(span, prefetcher, body);
  if (!has_short_passes()) return scalar_loop(span, prefetcher, body);
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  in_short_pass(span, [&](Value* at) {
    if (prefetcher.looks_ahead())
      b.when(b.CreateNot(has_traffic(Traffic::Cached)),
             [&] { prefetcher.ahead_of(outlook, at, true); });
    body(span.outer.bind(prefetcher.axis, at));
  });
}

bool Nest::has_short_passes() const {
  const Argument& extent = statement.extents.back();
  return !program.has_row && statement.rank() > 1 && extent.baked() && extent.value <= kUnroll &&
         !is_long(statement);
}

void Nest::in_short_pass(const Span& span, llvm::function_ref<void(Value*)> body) {
  const std::int64_t extent = statement.extents.back().value;
  const auto unrolled = [&] {
    for (std::int64_t at = 0; at < extent; ++at) body(b.word(at));
  };
  b.either(
      b.CreateICmpEQ(b.CreateSub(span.last, span.first), b.word(extent)), unrolled,
      [&] { b.loop(span.first, span.last, 1, body); }, Odds::Likely);
}

/// LLVM's strength reduction takes a quarter of a short kernel's compile time, and finds nothing
/// where x86 can scale the coordinate within each address. So it isn't shown such a loop's counter.
/// Nor is it with hoisted columns, each of which it would give a counter of its own.
Value* Nest::for_addressing(int axis, Value* coordinate) {
  if (!columns_.empty()) return b.opaque(coordinate);
  const auto scales = [&](const Address& form) {
    const Argument stride = form.coefficient(axis);
    return stride.is(0) || stride.is(1) || stride.is(2) || stride.is(4) || stride.is(8);
  };
  const bool all_scale = b.features.x86 && scales(statement.destination.form) &&
                         std::ranges::all_of(statement.nodes, scales, &Instruction::form);
  return all_scale ? b.opaque(coordinate) : coordinate;
}

void Nest::general_loop(const Span& span, Prefetcher& prefetcher, Body body) {
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  // Anything narrower gets here only once the lean loop has met an index that isn't plain.
  const bool wide_rows = prefetcher.axis != program.row_axis() && !prefetcher.has_narrow_rows();
  const auto each = [&](Value* at) {
    if (prefetcher.axis == program.row_axis()) prefetch_columns(b, span.outer, at, 1);
    if (program.tiled && prefetcher.axis != program.row_axis()) {
      prefetcher.tile_streams(span.outer, at);
    } else if (!block && wide_rows) {
      prefetcher.wide_streams(span.outer, at);
    }
    Scope point = (wide_rows ? span.outer.seldom_negative() : span.outer).bind(prefetcher.axis, at);
    point.later_rows = prefetcher.take_later_rows();
    body(point);
  };
  if (wide_rows && prefetcher.looks_ahead() && !is_long(statement))
    return prefetcher.along(outlook, span.first, span.last, false, each);
  b.loop(span.first, span.last, 1, [&](Value* counter) {
    Value* at = for_addressing(prefetcher.axis, counter);
    prefetcher.ahead_of(outlook, at);
    each(at);
  });
}

/// Short bodies are bound by instructions, so they get lean, unrolled loops for plain indices: one
/// that prefetches, and one for the last points and for jobs that stay in the cache. The general
/// loop takes over for a stretch at any other index.
void Nest::scalar_loop(const Span& span, Prefetcher& prefetcher, Body body) {
  if (is_long(statement)) return general_loop(span, prefetcher, body);
  // Such a kernel has only one lean loop, and its span is long.
  const bool twice = !prefetcher.looks_ahead() && statement.rank() == 1 && program.walked < 0 &&
                     statement.nodes.size() <= kMaxTwiceUnrolledNodes;
  std::optional<Gathered> gathered;
  if (span.takes_vectors && !span.outer.has_table())
    gathered = Gathered::of(frame, prefetcher.axis);
  if (gathered && unroll() == 1 && !gathered->has_short_lookups()) gathered.reset();
  const int repeats = gathered ? kUnroll : unroll();
  const int group = twice && repeats > 1 ? 2 * repeats : repeats;
  const int batch = gathered ? kUnroll : batch_size(prefetcher.axis);
  const Scope outer = gathered ? gathered->for_points(span.outer) : span.outer;
  llvm::AllocaInst* next = b.variable(span.first);
  llvm::AllocaInst* passed = b.variable(b.word(0));  // Points of the group at `next`.
  llvm::BasicBlock* general = nullptr;
  const auto lean_group = [&](const Outlook* ahead) {
    Value* at = for_addressing(prefetcher.axis, b.get(next));
    if (ahead != nullptr || !prefetcher.looks_ahead() || span.local != nullptr) {
      const bool always = ahead != nullptr || prefetcher.axis == program.row_axis();
      b.when(always ? nullptr : b.CreateNot(has_traffic(Traffic::Cached)),
             [&] { prefetcher.streams(span.outer, at, group); });
    }
    if (prefetcher.axis == program.row_axis()) prefetch_columns(b, span.outer, at, group);
    if (ahead != nullptr)
      prefetcher.later_links(*ahead, b.CreateNSWAdd(at, ahead->distance), group, true);
    // All of a batch's indices pass before any of it is written, so it can be started over.
    for (int first = 0; first < group; first += batch) {
      b.set(passed, b.word(first));
      std::vector<Scope> points;
      for (int k = first; k < first + batch; ++k) {
        Value* own = b.CreateNSWAdd(at, b.word(k));
        if (ahead != nullptr)
          prefetcher.looked_up(ahead->outers[0], b.CreateNSWAdd(own, ahead->distance), 0, true);
        points.push_back(outer.bind_plain(prefetcher.axis, own, general));
        points.back().later_rows = prefetcher.take_later_rows();
      }
      gathered ? body(gathered->joined(b, span.outer, points, b.CreateNSWAdd(at, b.word(first))))
               : for_each_of(points, body);
    }
    b.set(passed, b.word(0));
    b.set(next, b.CreateNSWAdd(at, b.word(group)));
  };
  const auto lean_loop = [&](Value* stop, const Outlook* ahead) {
    Value* limit = b.CreateSub(stop, b.word(group));
    b.while_loop([&] { return b.CreateICmpSLE(b.get(next), limit); }, [&] { lean_group(ahead); });
  };
  b.while_loop(
      [&] { return b.CreateICmpSLT(b.get(next), span.last); },
      [&] {
        general = b.new_block("general");
        if (prefetcher.looks_ahead()) {
          const Outlook ahead = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
          Value* stop = b.smaller(span.last, b.CreateSub(ahead.horizon, ahead.distance));
          Value* cached = has_traffic(Traffic::Cached);
          if (span.local != nullptr) cached = b.CreateOr(cached, span.local);
          lean_loop(b.CreateSelect(cached, b.word(0), stop), &ahead);
        }
        lean_loop(span.last, nullptr);
        b.CreateBr(general);
        b.SetInsertPoint(general);
        b.increase(next, b.get(passed));
        b.set(passed, b.word(0));
        Value* stop = b.smaller(b.CreateAdd(b.get(next), b.word(kGeneralStretch)), span.last);
        general_loop({span.outer, b.get(next), stop, span.origin}, prefetcher, body);
        b.set(next, stop);
      });
}

bool Nest::tests_values_together() const {
  const DType dtype = statement.destination.dtype;
  return !program.has_row && row_of(statement.combine).compares && is_real(dtype) &&
         !is_half(dtype) && !statement.destination.form.lookups.empty() && program.walked < 0;
}

int Nest::batch_size(int axis) const {
  if (tests_values_together()) return unroll();
  int lookups = 0;
  for (std::size_t id = 0; id < statement.nodes.size(); ++id)
    lookups += statement.nodes[id].op == Op::Lookup && (frame.axes[id] & axis_bit(axis)) != 0;
  return std::clamp(kIndexRegisters / std::max(lookups, 1), 1, unroll());
}

/// An extreme that heeds NaNs and the signs of zeros takes twice the instructions of a plain one.
/// So one vector tells whether any of the values needs that care.
void Nest::for_each_of(std::span<Scope> points, Body body) {
  const auto all = [&](bool ordinary) {
    for (Scope& point : points) {
      point.ordinary = ordinary;
      body(point);
    }
  };
  const bool has_values = statement.writes() && points[0].value().real != nullptr;
  if (points.size() == 1 || !has_values || !tests_values_together()) return all(false);
  const DType dtype = statement.destination.dtype;
  const int lanes = static_cast<int>(points.size());
  const Instruction& node = statement.nodes[statement.value];
  Value* values = b.spread(points[0].value().real, lanes);
  if (node.op == Op::Load && node.form.lookups.empty() &&
      node.form.coefficient(program.position_axis()).is(dtype.size)) {
    const Place first = points[0].place(frame.array(node.operand), node.form, node.dtype);
    values = load(b, {first.pointer, lanes, node.dtype}).real;
  } else {
    for (int lane = 1; lane < lanes; ++lane)
      values = b.CreateInsertElement(values, points[lane].value().real, lane);
  }
  by_ordinariness(values, all);
}

void Nest::by_ordinariness(Value* values, llvm::function_ref<void(bool)> body) {
  Value* watched = watched_ == nullptr ? nullptr : b.get(watched_);
  // Frozen, since a point that is skipped may have no value.
  Value* special = b.CreateNot(are_ordinary(b, statement.combine, b.CreateFreeze(values), watched));
  // A bit for each of the last eight groups. Where zeros are common, the branch then stays one way.
  llvm::AllocaInst* history = frame.lasting(0);
  b.set(history, b.CreateOr(b.CreateShl(b.get(history), 1), b.CreateZExt(special, b.getInt64Ty())));
  const auto carefully = [&] {
    look_for_minus_zero(values);
    const llvm::SaveAndRestore<llvm::AllocaInst*> looked(watched_, nullptr);
    body(false);
  };
  b.either(
      b.CreateIsNull(b.CreateAnd(b.get(history), 0xff)), [&] { body(true); }, carefully,
      Odds::Likely);
}

void Nest::watch_for_minus_zero(Value* met) {
  llvm::Type* type = Builder::widened(part_type(b, statement.destination.dtype), kUnroll);
  watched_ = b.variable(b.CreateSelect(b.CreateIsNull(met), llvm::ConstantFP::getInfinity(type),
                                       llvm::ConstantFP::getZero(type)));
}

Value* Nest::met_minus_zero() {
  if (watched_ == nullptr) return b.word(0);
  Value* lane = b.some_lanes(b.get(watched_), 0, 1);
  return b.CreateZExt(b.CreateFCmpOEQ(lane, llvm::ConstantFP::getZero(lane->getType())),
                      b.getInt64Ty());
}

void Nest::look_for_minus_zero(Value* floats) {
  if (watched_ == nullptr) return;
  Value* zero = llvm::ConstantFP::getNegativeZero(floats->getType());
  Value* found = b.any(same_bits(b, {b.CreateFreeze(floats)}, {zero}));
  // By their bits, since x86 would branch to choose between vectors.
  llvm::Type* word = b.getIntNTy(floats->getType()->getScalarSizeInBits());
  Value* kept = b.opaque(b.CreateSExt(b.CreateNot(found), b.getInt64Ty()));
  Value* bits = b.CreateAnd(b.CreateBitCast(b.get(watched_), Builder::widened(word, kUnroll)),
                            b.spread(b.CreateTrunc(kept, word), kUnroll));
  b.set(watched_, b.CreateBitCast(bits, watched_->getAllocatedType()));
}

void Nest::for_each_hopefully(const Span& span, int group, Prefetcher& prefetcher, Hopeful fast,
                              Body slow) {
  const int axis = program.position_axis();
  prefetcher.later_spans(span.outer);
  Value* limit = b.CreateSub(span.last, b.word(group));
  const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
  Value* farthest = b.CreateSub(outlook.horizon, b.word(group));
  llvm::AllocaInst* next = b.variable(span.first);
  const auto more = [&] { return b.CreateICmpSLT(b.get(next), span.last); };
  const auto fast_group = [&](llvm::BasicBlock* otherwise) {
    Value* at = b.get(next);
    b.when(b.CreateNot(has_traffic(Traffic::Cached)),
           [&] { prefetcher.streams(span.outer, at, group); });
    Value* later = b.smaller(b.CreateAdd(at, outlook.distance), farthest);
    prefetcher.later_links(outlook, later, group, true);
    for (int k = 0; k < group; ++k) {
      // Each way out says where it leaves, which keeps that work off the path that stays.
      llvm::BasicBlock* leave = b.new_block("leave");
      Value* own = b.CreateNSWAdd(at, b.word(k));
      prefetcher.looked_up(outlook.outers[0], b.CreateNSWAdd(later, b.word(k)), 0, true);
      Scope position = span.outer.bind_plain(axis, own, leave);
      position.later_rows = prefetcher.take_later_rows();
      b.when(position.enabled(), [&] { fast(position, k, leave); });
      const Builder::InsertPointGuard staying(b);
      b.SetInsertPoint(leave);
      b.set(next, b.CreateNSWAdd(at, b.word(k)));
      b.CreateBr(otherwise);
    }
    b.set(next, b.CreateNSWAdd(at, b.word(group)));
  };
  b.while_loop(more, [&] {
    llvm::BasicBlock* otherwise = b.new_block("otherwise");
    b.when(
        b.CreateIsNull(b.CreateAnd(b.get(next), group - 1)),
        [&] {
          b.while_loop([&] { return b.CreateICmpSLE(b.get(next), limit); },
                       [&] { fast_group(otherwise); }, Odds::Likely);
        },
        Odds::Likely);
    b.CreateBr(otherwise);
    b.SetInsertPoint(otherwise);
    b.when(more(), [&] {
      // The groups may leave out much of a short axis.
      if (program.runs_on != 0 || program.short_axes != 0)
        prefetcher.ahead_of(outlook, b.get(next), true);
      Scope position = span.outer.bind(axis, b.get(next));
      position.later_rows = prefetcher.take_later_rows();
      b.when(position.enabled(), [&] { slow(position); });
      b.increase(next, b.word(1));
    });
  });
}

}  // namespace indexjit::cpu
