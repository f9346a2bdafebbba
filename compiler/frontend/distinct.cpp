#include "compiler/frontend/distinct.h"

#include <bit>
#include <utility>

#include "compiler/frontend/lists.h"
#include "compiler/frontend/partition.h"

namespace indexjit {
namespace {

constexpr const char* kDistinct = "unique finds its size in the labels: use groups with a size";

/// Fewer labels are sorted sooner than the stages of a hash table are run.
constexpr std::int64_t kMinHashed = 1 << 15;
/// The table is small beside the labels, since it is filled and scanned whole.
constexpr std::uint64_t kLabelsPerSlot = 4;
constexpr int kMostSlotBits = 21;
constexpr std::int64_t kGoldenRatio = -0x61C8864680B583EB;  // 2^64 divided by it, as an int64.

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

/// Sorts the values at `positions`.
Distinct by_sorting(Folding& folding, int values, Lazy positions) {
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

  const Int size = starts.shape[0];
  const Node& listed = positions.nodes[positions.root];  // No load if there are no labels.
  const int order = listed.op == Op::Load ? static_cast<int>(listed.operand.value()) : -1;
  const int offsets = folding.add_scratch(i64, {size + 1}, "offsets");
  Lazy ends = constant(members, {});
  ends.shape = {size + 1};
  folding.store(std::move(ends), offsets);
  folding.store(starts, offsets);
  const int numbers = folding.add_scratch(i64, folding.type_of(values).shape, "labels");
  folding.fill(numbers, {~std::uint64_t{0}});
  scatter(folding, numbers, std::move(positions),
          folding.filled(segment_numbers(offsets, size, members)));
  return {.keys = gathered(folding, in_order, starts),
          .numbers = numbers,
          .offsets = offsets,
          .order = order};
}

/// Each value's slot in a table of 2^bits. Those that differ only in their lowest `bits` bits never
/// share one, and the values 0 and 1 have the slots 0 and 1.
Lazy slots_of(Lazy values, int bits) {
  NodeList nodes = values.list();
  const Wire value = Wire{&nodes, values.root}.as(u64);
  const Wire turn = ((value >> bits) * kGoldenRatio) >> (64 - bits);
  return std::move(values).computed(((value + turn) & ((1 << bits) - 1)).as(i64).id);
}

Lazy are_equal(Folding& folding, Lazy a, Lazy b, bool wanted = true) {
  Joint joint(folding, {});
  const Wire first = joint.add(std::move(a));
  const Wire equal = first.is(joint.add(std::move(b)));
  return std::move(joint).finish(wanted ? equal : !equal);
}

/// The numbers from `first` up to below `first + count`.
Lazy counting(const Int& first, const Int& count) {
  Lazy lazy{.shape = {count}};
  Form form = flat_form({count});
  form.constant = first;
  lazy.list().coordinate(std::move(form));
  return lazy;
}

/// Each value is written to its slot of a table, where one of those that share a slot stays. Only
/// these residents are sorted, together with the strays: the labels whose slot another has kept.
Distinct by_hashing(Folding& folding, int values, int bits) {
  const OperandType type = folding.type_of(values);
  const Lazy all = stretch_of(values, type.dtype, 0, {product(type.shape)});
  const Lazy every_slot = flat_positions({std::int64_t{1} << bits});
  // An empty slot holds a value that belongs elsewhere: the first a 1, and the others a 0.
  const int table = folding.add_scratch(type.dtype, every_slot.shape, "table");
  folding.store(are_equal(folding, every_slot, constant(0, {})), table);
  scatter(folding, table, slots_of(all, bits), all);
  const Lazy taken = list_positions(
      folding, are_equal(folding, slots_of(folding.load(table, {}), bits), every_slot), kDistinct);
  const Lazy strays = list_positions(
      folding, are_equal(folding, gathered(folding, table, slots_of(all, bits)), all, false),
      kDistinct);

  const Lazy of_residents = counting(0, taken.shape[0]);
  const Lazy of_strays = counting(taken.shape[0], strays.shape[0]);
  const Shape both{taken.shape[0] + strays.shape[0]};
  const int candidates = folding.add_scratch(type.dtype, both, "labels");
  folding.store(gathered(folding, table, taken), candidates);
  scatter(folding, candidates, of_strays, gathered(folding, values, strays));
  Distinct sorted = by_sorting(folding, candidates, flat_positions(both));

  const DType narrow = type_below(all.shape[0]);
  const int by_slot = folding.add_scratch(narrow, every_slot.shape, "table");
  scatter(folding, by_slot, taken, gathered(folding, sorted.numbers, of_residents));
  const int numbers = folding.add_scratch(narrow, type.shape, "labels");
  folding.store(gathered(folding, by_slot, slots_of(folding.load(values, {}), bits)), numbers);
  scatter(folding, numbers, strays, gathered(folding, sorted.numbers, of_strays));
  return {.keys = std::move(sorted.keys), .numbers = numbers};
}

}  // namespace

Distinct find_distinct(Folding& folding, Lazy labels) {
  Lazy positions = flat_positions({product(labels.shape)});
  if (labels.present >= 0) {
    Lazy mask = labels;
    mask.root = std::exchange(mask.present, -1);
    positions = list_positions(folding, std::move(mask), kDistinct);
    labels.void_fill = -1;
  }
  const std::int64_t count = positions.shape[0].value_or(0);
  const int values = stored(folding, folding.filled(std::move(labels)), "labels");
  const int label_bits = 8 * static_cast<int>(folding.type_of(values).dtype.size);
  // Labels of 32 bits take a single sort. Hashing would halve that time where few are distinct, but
  // double it where most are.
  if (count < kMinHashed || label_bits == 32)
    return by_sorting(folding, values, std::move(positions));
  const int bits = static_cast<int>(std::bit_width(count / kLabelsPerSlot));
  return by_hashing(folding, values, std::min({bits, kMostSlotBits, label_bits}));
}

}  // namespace indexjit
