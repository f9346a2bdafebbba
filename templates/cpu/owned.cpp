// The strategies in which each thread owns a range of keys, and looks for its own among the
// positions. They take no scratch memory.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kMaxBlocks = 512;
constexpr int64_t kMinBlockPositions = 16;
/// A block of less work than this spends too much on its kernel calls; in pieces of the tuning's.
constexpr int64_t kBlocksPerPiece = 2;
/// One of this many pieces doesn't notice them, so a long job has as many blocks as there can be.
constexpr int64_t kLongBlock = 4;
/// Each range's edges cut through some blocks, so a range should have many.
constexpr int64_t kBlocksPerRange = 16;
constexpr int64_t kRangesPerThread = 4;

/// Ranges that have a like share of some keys, however those are skewed.
template <int kMaxKeys>
class Ranges {
 public:
  Ranges(const Facts& facts, int64_t count) : facts_(facts), count_(count) {}

  void add(int64_t key) {
    if (key >= facts_.key_low && key - facts_.key_low < facts_.key_span) keys_[size_++] = key;
  }
  void sort() {
    int64_t unused[2 * kMaxKeys];
    for (int64_t at = 0; at < size_; ++at) unused[at] = 0;
    sort_by_key(keys_, unused, size_, facts_.key_low);
  }

  /// The lowest key of a range, or the end of the last.
  [[nodiscard]] int64_t edge(int64_t range) const {
    if (range == count_) return facts_.key_low + facts_.key_span;
    if (range == 0 || size_ == 0) return facts_.key_low + facts_.key_span / count_ * range;
    return keys_[size_ * range / count_];
  }

 private:
  const Facts& facts_;
  int64_t count_;
  int64_t size_ = 0;
  int64_t keys_[2 * kMaxKeys];
};

/// Bounds on the keys of a block of positions, as `Part::Bounds` writes them.
struct Bounds {
  int64_t low, high;

  [[nodiscard]] bool meets(const Piece& range) const {
    return high >= range.low && low < range.high;
  }
  [[nodiscard]] bool within(const Piece& range) const {
    return low >= range.low && high < range.high;
  }
};

/// The kernel that keeps to a range of keys.
Part part_for_range(const Choice& choice) {
  return choice.strategy == Strategy::Held ? Part::Held : Part::Owned;
}

}  // namespace

Status run_owned(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const int64_t owners = choice.pieces;
  const Kernel owned = kernel(job, context, part_for_range(choice));
  if (check_before_writing(job, context) != Status::Ok) return Status::Failed;
  Ranges<Sample::kMaxKeys> ranges(job.facts, owners);
  for (int at = 0; at < sample.size; ++at) ranges.add(sample.keys[at]);
  ranges.sort();
  return status_of(for_each(context, owners, [&](int64_t owner) -> int64_t {
    Piece piece{.end = job.facts.positions,
                .low = ranges.edge(owner),
                .high = ranges.edge(owner + 1),
                .traffic = traffic};
    return piece.low == piece.high ? 0 : owned(&job, context.arrays, &piece);
  }));
}

/// Declines if the positions are not clustered after all.
Status run_clustered(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const int64_t threads = choice.pieces;
  const Facts& facts = job.facts;
  const Kernel find_bounds = kernel(job, context, Part::Bounds);
  const Kernel owned = kernel(job, context, part_for_range(choice));
  const Kernel direct =
      choice.strategy == Strategy::Held ? owned : kernel(job, context, Part::Direct);
  const int64_t work = facts.cost / context.tuning->piece_cost;
  const int64_t wanted = max(
      min(work * kBlocksPerPiece, threads * kRangesPerThread * kBlocksPerRange), work / kLongBlock);
  const int64_t blocks = clamp(min(wanted, facts.positions / kMinBlockPositions), 1, kMaxBlocks);
  // In `x[rows[:, None], k]`, blocks of whole passes share no row.
  const int64_t unit = facts.pass <= facts.positions / blocks ? facts.pass : 1;
  const auto block = [&](int64_t index) { return cut(facts.positions, blocks, index, unit); };

  Bounds bounds[kMaxBlocks];
  bool unchecked = false;
  const int64_t pieces = min(blocks, threads * context.tuning->pieces_per_thread);
  const int64_t outcome = for_each(context, pieces, [&](int64_t index) -> int64_t {
    for (int64_t at = blocks * index / pieces; at < blocks * (index + 1) / pieces; ++at) {
      int64_t found[2];
      Piece piece = block(at);
      piece.keys = found;
      const int64_t skipped = find_bounds(&job, context.arrays, &piece);
      if (skipped < 0) return kFailed;
      if (skipped > 0 && at == 0) unchecked = true;  // All blocks are alike in that.
      bounds[at] = {found[0], found[1]};
    }
    return 0;
  });
  if (outcome < 0) return Status::Failed;

  const int64_t count = threads * clamp(blocks / kBlocksPerRange / threads, 1, kRangesPerThread);
  Ranges<kMaxBlocks> ranges(facts, count);
  int64_t spread = 0;  // The mean length of a block's bounds.
  Bounds whole{INT64_MAX, INT64_MIN};
  for (int64_t at = 0; at < blocks; ++at) {
    const auto [low, high] = bounds[at];
    if (low > high) continue;
    ranges.add(low);  // So an edge cuts through no block, unless they overlap.
    spread += (high - low) / blocks;
    whole = {min(whole.low, low), max(whole.high, high)};
  }
  if (whole.low > whole.high) return Status::Ok;
  // Most blocks would be scanned by several owners.
  if (context.forced == 0 && spread > (whole.high - whole.low) / count) return Status::Declined;
  if (unchecked && check_before_writing(job, context) != Status::Ok) return Status::Failed;
  ranges.sort();

  return status_of(for_each(context, count, [&](int64_t range) -> int64_t {
    Piece piece{.low = ranges.edge(range), .high = ranges.edge(range + 1), .traffic = traffic};
    for (int64_t at = 0; at < blocks && piece.low < piece.high; ++at) {
      if (!bounds[at].meets(piece)) continue;
      const bool own = bounds[at].within(piece);
      piece.begin = block(at).begin;
      while (own && at + 1 < blocks && bounds[at + 1].within(piece)) ++at;
      piece.end = block(at).end;
      if ((own ? direct : owned)(&job, context.arrays, &piece) < 0) return kFailed;
    }
    return 0;
  }));
}

Status run_held(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const int64_t slices = facts.positions / facts.slice;
  if (slices < choice.pieces) {
    const Status status = statistics.clustered ? run_clustered(attempt) : Status::Declined;
    return status == Status::Declined ? run_owned(attempt) : status;
  }
  if (check_before_writing(job, context) != Status::Ok) return Status::Failed;
  const Kernel held = kernel(job, context, Part::Held);
  const int64_t pieces = min(useful_pieces(facts.cost, context), slices);
  return status_of(for_each(context, pieces, [&](int64_t index) {
    Piece piece = cut(facts.positions, pieces, index, facts.slice);
    piece.traffic = traffic;
    take_all_keys(facts, piece);
    return held(&job, context.arrays, &piece);
  }));
}

}  // namespace indexjit::cpu
