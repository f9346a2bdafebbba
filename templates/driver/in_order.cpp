// The strategies that apply each destination element's updates in the order of the view. However
// they share out the work, their results have the same bits.
#include "templates/driver/choose.h"
#include "templates/driver/support.h"

namespace indexjit::driver {
namespace {

void insertion_sort(int64_t* keys, int64_t* payload, int64_t count) {
  for (int64_t next = 1; next < count; ++next) {
    const int64_t key = keys[next];
    const int64_t carried = payload[next];
    int64_t at = next;
    for (; at > 0 && keys[at - 1] > key; --at) {
      keys[at] = keys[at - 1];
      payload[at] = payload[at - 1];
    }
    keys[at] = key;
    payload[at] = carried;
  }
}

/// Drops the keys of skipped positions, and notes where each of the others was.
int64_t keep_written(int64_t* keys, int64_t* positions, int64_t count) {
  int64_t kept = 0;
  for (int64_t at = 0; at < count; ++at) {
    keys[kept] = keys[at];
    positions[kept] = at;
    kept += keys[at] != kNoKey ? 1 : 0;
  }
  return kept;
}

/// Runs `kernel` on the piece's positions, once for each of the tiles [first, last).
int64_t run_tiles(Kernel kernel, const Job& job, const Context& context, Piece piece, int64_t first,
                  int64_t last) {
  for (int64_t tile = first; tile < last; ++tile) {
    piece.first_column = tile * job.facts.tile;
    piece.last_column = piece.first_column + job.facts.tile;
    if (kernel(&job, context.arrays, &piece) < 0) return kFailed;
  }
  return 0;
}

/// Shares out the tiles, and where they are too few, also the `most_shares` into which
/// `positions(shares, index)` can cut the positions.
template <class Positions>
Status run_tiled(Kernel kernel, const Job& job, const Context& context, int64_t most_shares,
                 Positions positions) {
  const Facts& facts = job.facts;
  const int64_t pieces = useful_pieces(facts.cost, context.threads);
  const int64_t tiles = (facts.width + facts.tile - 1) / facts.tile;
  const int64_t bands = min(pieces, tiles);
  const int64_t shares = min(pieces / bands, most_shares);
  return status_of(for_each(context, bands * shares, [&](int64_t index) {
    const int64_t band = index % bands;
    return run_tiles(kernel, job, context, positions(shares, index / bands), tiles * band / bands,
                     tiles * (band + 1) / bands);
  }));
}

}  // namespace

void sort_by_key(int64_t* keys, int64_t* payload, int64_t count, int64_t low, int64_t span) {
  if (count <= 48) return insertion_sort(keys, payload, count);
  constexpr int kDigitBits = 8;
  constexpr int64_t kDigits = 1 << kDigitBits;
  int64_t varying = 0;
  bool sorted = true;
  for (int64_t at = 1; at < count; ++at) {
    varying |= (keys[at] - low) ^ (keys[0] - low);
    sorted &= keys[at - 1] <= keys[at];
  }
  if (sorted) return;
  int64_t from = 0;
  for (int shift = __builtin_ctzll(varying); shift < 63 && span >> shift != 0;
       shift += kDigitBits) {
    if ((varying >> shift & (kDigits - 1)) == 0) continue;
    const auto digit = [&](int64_t at) { return (keys[at] - low) >> shift & (kDigits - 1); };
    int64_t starts[kDigits + 1] = {};
    for (int64_t at = from; at < from + count; ++at) ++starts[digit(at) + 1];
    starts[0] = count - from;
    for (int64_t d = 0; d < kDigits; ++d) starts[d + 1] += starts[d];
    for (int64_t at = from; at < from + count; ++at) {
      const int64_t to = starts[digit(at)]++;
      keys[to] = keys[at];
      payload[to] = payload[at];
    }
    from = count - from;
  }
  for (int64_t at = 0; at < from; ++at) {
    keys[at] = keys[from + at];
    payload[at] = payload[from + at];
  }
}

Status run_direct(const Job& job, const Context& context) {
  const Facts& facts = job.facts;
  if (facts.positions == 0) return Status::Ok;
  const Kernel direct = kernel(job, context, Part::Direct);
  if (facts.tile != 0) {
    return run_tiled(direct, job, context, facts.positions / facts.slice,
                     [&](int64_t shares, int64_t index) {
                       return cut(facts.positions, shares, index, facts.slice);
                     });
  }
  const Traffic traffic = traffic_of(facts, facts.slice == 1);
  int64_t pieces = useful_pieces(facts.cost, context.threads);
  if (pieces > 1) pieces = min(pieces, facts.positions / facts.slice);
  if (pieces == 1) {
    Piece whole{.end = facts.positions, .traffic = traffic};
    return status_of(direct(&job, context.arrays, &whole));
  }
  const int64_t unit = facts.slice == 1 && facts.width < kCacheLine ? kCacheLine : facts.slice;
  return status_of(for_each(context, pieces, [&](int64_t index) {
    Piece piece = cut(facts.positions, pieces, index, unit);
    piece.traffic = traffic;
    return direct(&job, context.arrays, &piece);
  }));
}

Status run_owned(const Job& job, const Context& context) {
  const Facts& facts = job.facts;
  const int64_t owners = useful_owners(facts, context.threads);
  if (owners == 1) return run_direct(job, context);

  // Quantiles of a sample give each owner a like share of the updates, however they are skewed.
  Sample sample;
  if (!take_sample(job, context, sample)) return Status::Failed;
  int64_t keys[2 * Sample::kMaxKeys];
  int64_t unused[2 * Sample::kMaxKeys];
  for (int at = 0; at < sample.size; ++at) keys[at] = sample.keys[at];
  const int64_t sampled = keep_written(keys, unused, sample.size);
  sort_by_key(keys, unused, sampled, facts.low, facts.span);
  const auto boundary = [&](int64_t owner) {
    if (owner == 0 || owner == owners || sampled == 0) {
      return facts.low + (owner == owners ? facts.span : facts.span / owners * owner);
    }
    return keys[sampled * owner / owners];
  };
  int64_t repeated = 0;
  for (int64_t at = 1; at < sampled; ++at) repeated += keys[at] == keys[at - 1] ? 1 : 0;
  // Narrow rows that keep returning are in the cache, where finding their owner costs more.
  if (repeated * 2 > sampled && facts.width * facts.item_size < kCacheLine) {
    return run_direct(job, context);
  }
  const Traffic traffic = traffic_of(facts, repeated * 8 < sampled);
  const Kernel owned = kernel(job, context, Part::Owned);
  return status_of(for_each(context, owners, [&](int64_t owner) -> int64_t {
    Piece piece{.end = facts.positions,
                .low = boundary(owner),
                .high = boundary(owner + 1),
                .traffic = traffic};
    return piece.low == piece.high ? 0 : owned(&job, context.arrays, &piece);
  }));
}

Status run_grouped(const Job& job, const Context& context) {
  const Facts& facts = job.facts;
  const Kernel list_keys = kernel(job, context, Part::Keys);
  const Kernel grouped = kernel(job, context, Part::Grouped);
  if (facts.positions > INT64_MAX / 32) return Status::NoMemory;
  const Scratch scratch(context, grouped_bytes(facts));
  if (scratch.data() == nullptr) return Status::NoMemory;
  auto* keys = reinterpret_cast<int64_t*>(scratch.data());
  int64_t* positions = keys + 2 * facts.positions;

  Piece all{.end = facts.positions, .keys = keys};
  if (list_keys(&job, context.arrays, &all) < 0) return Status::Failed;
  const int64_t count = keep_written(keys, positions, facts.positions);
  sort_by_key(keys, positions, count, facts.low, facts.span);

  const auto group_start = [&](int64_t at) {
    while (at > 0 && at < count && keys[at] == keys[at - 1]) ++at;
    return at;
  };
  const auto groups = [&](int64_t shares, int64_t index) {
    const Piece even = cut(count, shares, index, 1);
    return Piece{.begin = group_start(even.begin),
                 .end = group_start(even.end),
                 .keys = keys,
                 .positions = positions};
  };
  if (facts.tile != 0) return run_tiled(grouped, job, context, facts.positions, groups);
  const int64_t pieces = useful_pieces(facts.cost, context.threads);
  return status_of(for_each(context, pieces, [&](int64_t index) {
    Piece piece = groups(pieces, index);
    return grouped(&job, context.arrays, &piece);
  }));
}

}  // namespace indexjit::driver
