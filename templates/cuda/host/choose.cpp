#include "templates/cuda/host/choose.h"

#include "templates/cuda/launch.h"

namespace indexjit::cuda {
namespace {

/// Items in a tile of a sorted reduction. Longer tiles log less, and shorter ones give more
/// threads.
constexpr int64_t kWideTile = 32;
constexpr int64_t kNarrowRounds = 8;
/// Blocks that fill private bins take at least this many points, and there are at most so many.
constexpr int64_t kMinBinTile = 4096;
constexpr int64_t kMaxBinBlocks = 1024;
/// A table of winners may have this many keys for each element that is written.
constexpr int64_t kKeysPerElement = 4;

int64_t common_divisor(int64_t a, int64_t b) {
  while (b != 0) {
    const int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

Alignment alignment_of(const Layout& layout, char* const* arrays) {
  const Facts& facts = layout.facts;
  bool vectors = facts.lanes > 1 && facts.width % facts.lanes == 0 && facts.serial == 0;
  const AccessFacts* access = layout.accesses;
  for (int64_t at = 0; at < facts.accesses; ++at, access = Layout::next(access)) {
    const uint64_t base =
        arrays != nullptr ? reinterpret_cast<uintptr_t>(arrays[access->array]) : 0;
    uint64_t bits = (base + access->constant) | access->compact_stride;
    const int64_t* terms = Layout::terms(access);
    for (int64_t term = 0; term < access->terms; ++term) {
      if (terms[2 * term + 1] > 1) bits |= terms[2 * term];
    }
    if (((bits | access->column_stride) & (access->alignment - 1)) != 0) return Alignment::Bytes;
    vectors = vectors && (bits & (access->vector_alignment - 1)) == 0;
  }
  return vectors ? Alignment::Vectors : Alignment::Elements;
}

/// A count of 0 means that an indexed axis is empty, so that no point has a place.
Keys keys_of(const AccessFacts* destination) {
  int64_t low = destination->constant;
  int64_t unit = 0;
  int64_t span = 0;
  const int64_t* terms = Layout::terms(destination);
  for (int64_t term = 0; term < destination->terms; ++term) {
    const int64_t stride = terms[2 * term];
    const int64_t steps = terms[2 * term + 1] - 1;
    if (steps < 0) return {low, 1, 0};
    if (steps == 0) continue;
    const int64_t size = stride < 0 ? -stride : stride;
    unit = common_divisor(size, unit);
    span += size * steps;
    if (stride < 0) low += stride * steps;
  }
  return unit == 0 ? Keys{low, 1, 1} : Keys{low, unit, span / unit + 1};
}

void choose_scatter(const Facts& facts, int64_t warp, Choice& choice) {
  const auto allows = [&](Part part) { return (facts.parts & bit(part)) != 0; };
  const auto take = [&](Part part, const char* reason, int64_t tile = 0) {
    choice.variant.part = part;
    choice.reason = reason;
    choice.tile = tile;
  };
  const int64_t points = facts.positions * facts.width;
  const int64_t cells = choice.keys.count <= kMaxBins ? choice.keys.count * facts.width : INT64_MAX;
  if (allows(Part::Bins) && cells <= kMaxBins && cells * facts.accumulator_size <= kBinBytes) {
    const int64_t share = divide_up(points, kMaxBinBlocks);
    return take(Part::Bins, "each thread can have its own copy of the destination",
                share > kMinBinTile ? share : kMinBinTile);
  }
  if (allows(Part::Atomic) && facts.crowded == 0 && choice.variant.alignment != Alignment::Bytes) {
    return take(Part::Atomic, "the order of integers can't matter");
  }
  if (allows(Part::Claim) && choice.keys.count / kKeysPerElement <= points) {
    return take(Part::Claim, "a table of the last positions is about as small as the update");
  }
  choice.key_bits = bits_below(choice.keys.count + facts.skips);
  choice.position_bits = bits_below(facts.positions);
  if (!allows(Part::Narrow)) return take(Part::Ordered, "duplicates must keep their order");
  if (facts.width >= warp) return take(Part::Wide, "a row fills a warp", kWideTile);
  const int64_t tile = kNarrowRounds * (warp >> bits_below(facts.width));
  take(Part::Narrow,
       facts.width == 1 ? "single elements are combined" : "rows are narrower than a warp",
       tile > kWideTile ? tile : kWideTile);
}

}  // namespace

Layout::Layout(const Job& job)
    : facts(job.facts()),
      extents(reinterpret_cast<const int64_t*>(&facts + 1)),
      arguments(extents + facts.rank),
      accesses(reinterpret_cast<const AccessFacts*>(arguments + facts.arguments)) {}

Choice choose(const Job& job, char* const* arrays, int64_t warp) {
  const Layout layout(job);
  const Facts& facts = layout.facts;
  Choice choice;
  choice.variant.alignment = alignment_of(layout, arrays);
  choice.empty = facts.positions == 0 || facts.width == 0;
  if (facts.parts == bit(Part::Check) || facts.parts == bit(Part::Count)) {
    choice.variant.part = facts.parts == bit(Part::Check) ? Part::Check : Part::Count;
  } else if (facts.parts == bit(Part::Compact)) {
    choice.variant.part = Part::Compact;
    choice.reason = "the last subscript is a mask";
  } else {
    choice.keys = keys_of(layout.accesses);
    choice.empty = choice.empty || choice.keys.count == 0;
    choice.reason = choice.empty        ? "there is nothing to do but the checks"
                    : facts.serial != 0 ? "elements of the destination share memory"
                                        : "no two points meet";
    if (!choice.empty && facts.serial == 0 && facts.repeats > 1)
      choose_scatter(facts, warp, choice);
  }
  if (choice.variant.alignment == Alignment::Vectors && !has_vector_variant(choice.variant.part)) {
    choice.variant.alignment = Alignment::Elements;
  }
  return choice;
}

Choice largest_choice(const Facts& facts, Part part) {
  return {.variant = {part, Alignment::Elements},
          .keys = {.count = (facts.positions * facts.width + 1) * kKeysPerElement},
          .tile = part == Part::Bins ? kMinBinTile : kWideTile};
}

}  // namespace indexjit::cuda
