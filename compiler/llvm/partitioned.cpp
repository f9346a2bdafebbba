// The parts that deal updates to buckets, and that apply a bucket's updates.
#include "compiler/llvm/buckets.h"
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

constexpr int kUnroll = 4;
/// Updates that pass while one line of the destination arrives.
constexpr int kEntriesAhead = 32;

/// Twins are dealt one by one.
bool deals_rows(const Nest& nest) { return nest.program.has_row && !nest.program.has_twins(); }

std::int64_t row_width(const Nest& nest) {
  return deals_rows(nest) ? nest.statement.extents.back().value : 1;
}

std::int64_t dealt_bytes(const Nest& nest) {
  return entry_bytes(row_width(nest) * nest.statement.destination.dtype.size);
}

/// The items from `column` on, in an entry or in a slot of totals. Null stands for 0.
Place after_key(Builder& b, Value* entry, Value* column, int lanes, DType dtype) {
  Value* first = b.at(entry, b.word(kEntryKeyBytes));
  return {column == nullptr ? first : b.at(first, b.CreateMul(column, b.word(dtype.size))), lanes,
          dtype};
}

/// Keeps a float32 total for each key in a hash table, and stores each total as it grows. Only the
/// last store counts, so the sum is rounded once.
void add_halves(Nest& nest, Value* entry, Value* key, Value* row) {
  Builder& b = nest.b;
  const DType dtype = nest.statement.destination.dtype;
  Value* table = nest.frame.piece_pointer(offsetof(ApplyPiece, totals));
  Value* shift = b.CreateSub(b.word(64), nest.frame.piece_word(offsetof(ApplyPiece, slot_bits)));
  Value* last_slot = b.CreateLShr(b.word(-1), shift);
  Value* hashed = b.CreateMul(b.CreateZExt(key, b.getInt64Ty()),
                              nest.frame.piece_word(offsetof(ApplyPiece, multiplier)));
  llvm::AllocaInst* number = b.variable(b.CreateLShr(hashed, shift));
  const std::int64_t slot_bytes = kEntryKeyBytes + row_width(nest) * f32.size;
  const auto slot = [&] { return b.at(table, b.CreateMul(b.get(number), b.word(slot_bytes))); };
  const auto holder = [&] { return b.CreateLoad(b.getInt32Ty(), slot()); };
  static_assert(kNoEntryKey == ~0U);
  b.while_loop(
      [&] {  // One branch, since whether the key is new can't be predicted.
        return b.CreateIsNotNull(b.CreateBinaryIntrinsic(
            llvm::Intrinsic::umin, b.CreateXor(holder(), key), b.CreateNot(holder())));
      },
      [&] { b.set(number, b.CreateAnd(b.CreateAdd(b.get(number), b.word(1)), last_slot)); });
  Value* found = slot();
  Value* is_new = b.CreateAShr(holder(), 31);
  b.CreateStore(key, found);
  // A known key reads the entry instead, and so doesn't wait for the last store to its row.
  const auto& to = nest.statement.destination;
  const bool dense =
      !nest.program.has_row || to.form.coefficient(nest.program.row_axis()).is(dtype.size);
  Value* first_row =
      dense ? b.unpredictable(b.CreateIsNull(is_new), b.at(entry, b.word(kEntryKeyBytes)), row)
            : row;
  nest.for_each_row_chunk([&](Value* column, int lanes, Value* /*active*/) {
    const Place place = place_in_row(nest, row, column, lanes);
    const Place kept = after_key(b, found, column, lanes, f32);
    // A new slot is all ones, so this picks the destination's value for it without a branch.
    Value* first = cast(b, load(b, place_in_row(nest, first_row, column, lanes)), dtype, f32).real;
    llvm::Type* words = Builder::widened(b.getInt32Ty(), lanes);
    Value* bits = b.CreateAnd(
        b.CreateBitCast(load(b, kept).real, words),
        b.CreateOr(b.CreateBitCast(first, words), b.spread(b.CreateNot(is_new), lanes)));
    const Number value =
        cast(b, load(b, after_key(b, entry, column, lanes, native(dtype))), dtype, f32);
    const Number total =
        combine(b, nest.statement.combine, f32, {b.CreateBitCast(bits, first->getType())}, value);
    store(b, kept, total);
    store(b, place, cast(b, total, f32, dtype));
  });
}

void prefetch_row(Nest& nest, Value* row) {
  nest.b.prefetch(row);
  if (may_straddle(row_width(nest) * nest.statement.destination.dtype.size))
    nest.b.prefetch(place_in_row(nest, row, nest.b.word(row_width(nest) - 1), 1).pointer);
}

/// Dealing is bound by its stores.
void store_as_one_word(Builder& b, Value* entry, Value* key, Value* value) {
  Value* bits = b.CreateBitCast(value, b.getIntNTy(value->getType()->getPrimitiveSizeInBits()));
  Value* high = b.CreateShl(b.CreateZExt(bits, b.getInt64Ty()), 8 * kEntryKeyBytes);
  b.CreateAlignedStore(b.CreateOr(high, b.CreateZExt(key, b.getInt64Ty())), entry, llvm::Align(4));
}

/// The single floats of so many entries.
Value* values_of(Builder& b, Value* first, int count, DType dtype) {
  const auto words = static_cast<int>(entry_bytes(dtype.size) / kEntryKeyBytes);
  Value* all =
      b.CreateAlignedLoad(Builder::widened(b.getInt32Ty(), count * words), first, llvm::Align(4));
  std::vector<int> not_keys;
  for (int word = 0; word < count * words; ++word) {
    if (word % words != 0) not_keys.push_back(word);
  }
  return b.CreateBitCast(b.CreateShuffleVector(all, not_keys),
                         Builder::widened(part_type(b, dtype), count));
}

void apply_entry(Nest& nest, Page& page, Value* entry, bool ordinary) {
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = nest.statement.destination.dtype;
  Value* row = page.row(entry);
  if (rounds_once(how, dtype)) return add_halves(nest, entry, page.key(entry), row);
  const auto apply = [&](Value* column, int lanes, Value* /*active*/) {
    const Place place = place_in_row(nest, row, column, lanes);
    const Number value = load(b, after_key(b, entry, column, lanes, native(dtype)));
    ordinary ? update_ordinary(b, how, place, value.real, nullptr) : update(b, how, place, value);
  };
  nest.program.has_twins() ? apply(b.word(0), 1, nullptr) : nest.for_each_row_chunk(apply);
}

}  // namespace

Value* emit_deal(Nest& nest) {
  Builder& b = nest.b;
  const DType dtype = native(nest.statement.destination.dtype);
  Prefetcher prefetcher(nest.frame, false, nest.program.position_axis());
  deal_entries(nest, dealt_bytes(nest), prefetcher,
               [&](const Scope& position, Value* entry, Value* key) {
                 if (!deals_rows(nest) && dtype.size <= kEntryKeyBytes)
                   return store_as_one_word(b, entry, key, position.value().real);
                 b.CreateStore(key, entry);
                 if (!deals_rows(nest))
                   return store(b, after_key(b, entry, nullptr, 1, dtype), position.value());
                 nest.for_each_in_row(position, [&](const Scope& point) {
                   Value* column = point.coordinate(nest.program.row_axis());
                   store(b, after_key(b, entry, column, point.lanes(), dtype), point.value());
                 });
               });
  return b.word(0);
}

Value* emit_apply(Nest& nest) {
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = nest.statement.destination.dtype;
  const bool of_halves = rounds_once(how, dtype);
  Page page(nest.frame, dealt_bytes(nest));
  const auto apply = [&](Value* index, int group, bool prefetches) {
    Value* later = prefetches ? page.later(index, group, b.word(kEntriesAhead)) : nullptr;
    page.prefetch_following(index, group);
    const auto entry = [&](int step) { return page.after(page.entry(index), b.word(step)); };
    const auto write = [&](bool ordinary) {
      for (int step = 0; step < group; ++step) {
        if (prefetches) prefetch_row(nest, page.row(page.after(later, b.word(step))));
        apply_entry(nest, page, entry(step), ordinary);
      }
    };
    if (group == 1 || !nest.tests_values_together()) return write(false);
    nest.by_ordinariness(values_of(b, entry(0), group, native(dtype)), write);
  };
  const int group = of_halves ? 1 : kUnroll;
  const auto in_groups = [&](bool prefetches) {
    nest.sweep(b.word(0), page.count, {group},
               [&](Value* index, int count) { apply(index, count, prefetches); });
  };
  const bool far = nest.program.fetches.back().type != Fetch::Type::Demand;
  if (far && !of_halves) {
    b.either(
        nest.has_traffic(Traffic::Cached), [&] { in_groups(false); }, [&] { in_groups(true); });
  } else {
    in_groups(far);
  }
  if (group > 1)
    b.loop(b.CreateAnd(page.count, -group), page.count, 1,
           [&](Value* index) { apply(index, 1, false); });
  return b.word(0);
}

}  // namespace indexjit::cpu
