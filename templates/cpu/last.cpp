// The strategy for a `set` whose keys repeat. Passes from the end, with a bit for each row of the
// destination, find the positions that nothing overwrites. Threads share those as they would a
// read, and each walks its values in order. A sparse update finds them in lists instead.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kKeysAtOnce = 512;
constexpr int64_t kMaxMarkers = 64;
/// Fewer positions don't repay the two further phases that several markers need.
constexpr int64_t kPositionsPerMarker = 4096;
/// An entry has a position in so many low bits, and for a while its key's bit number above them.
constexpr int kPositionBits = 26;

/// Keys that differ still do without so many of their lowest bits.
int64_t key_shift(const Facts& facts) {
  return bits_for(power_of_two_below(bytes_between_keys(facts)));
}

int64_t bitmap_words(const Facts& facts) {
  return ((facts.key_span - 1) >> key_shift(facts)) / 64 + 1;
}

/// The positions that are to be written. Each marker takes a stretch, and has its own bitmap.
class Survivors {
 public:
  Survivors(const Job& job, const Context& context, int64_t markers, char* memory)
      : job_(job),
        context_(context),
        markers_(markers),
        words_(bitmap_words(job.facts)),
        entries_(reinterpret_cast<int64_t*>(memory)) {}

  Status find() {
    const Kernel list_keys = kernel(job_, context_, Part::Keys);
    if (for_each(context_, markers_, [&](int64_t marker) { return mark(list_keys, marker); }) < 0)
      return Status::Failed;
    if (markers_ == 1) return Status::Ok;
    // Each bitmap takes in those behind it.
    for_each(context_, markers_ - 2, [&](int64_t index) {
      const Piece own = cut(words_, markers_ - 2, index, kCacheLine / 8);
      for (int64_t marker = markers_ - 2; marker > 0; --marker) {
        uint64_t* const seen = bitmap(marker);
        const uint64_t* const later = bitmap(marker + 1);
        for (int64_t word = own.begin; word < own.end; ++word) seen[word] |= later[word];
      }
      return 0;
    });
    return status_of(
        for_each(context_, markers_ - 1, [&](int64_t marker) { return sift(marker); }));
  }

  [[nodiscard]] int64_t count() const {
    int64_t all = 0;
    for (int64_t marker = 0; marker < markers_; ++marker)
      all += stretch(marker).end - firsts_[marker];
    return all;
  }

  /// Runs the kernel for the survivors that the piece numbers.
  int64_t write(Kernel listed, const Piece& share) const {
    for (int64_t marker = 0, before = 0; marker < markers_ && before < share.end; ++marker) {
      const int64_t own = stretch(marker).end - firsts_[marker];
      Piece piece{.begin = max(share.begin - before, 0),
                  .end = min(share.end - before, own),
                  .traffic = share.traffic,
                  .positions = entries_ + firsts_[marker]};
      if (piece.begin < piece.end && listed(&job_, context_.arrays, &piece) < 0) return kFailed;
      before += own;
    }
    return 0;
  }

 private:
  [[nodiscard]] Piece stretch(int64_t marker) const {
    return cut(job_.facts.positions, markers_, marker, 1);
  }
  [[nodiscard]] uint64_t* bitmap(int64_t marker) const {
    return reinterpret_cast<uint64_t*>(entries_ + job_.facts.positions + marker * words_);
  }

  /// Lists the stretch's last position for each key, at the end of its own entries.
  int64_t mark(Kernel list_keys, int64_t marker) {
    const Piece own = stretch(marker);
    const int64_t low = job_.facts.key_low;
    const int64_t shift = key_shift(job_.facts);
    const int64_t tag = marker + 1 < markers_ ? int64_t{1} << kPositionBits : 0;
    uint64_t* const seen = bitmap(marker);
    int64_t* const entries = entries_;
    __builtin_memset(seen, 0, 8 * words_);
    int64_t first = own.end;
    int64_t keys[kKeysAtOnce];
    for (int64_t end = own.end; end > own.begin; end -= kKeysAtOnce) {
      const int64_t begin = max(end - kKeysAtOnce, own.begin);
      Piece piece{.begin = begin, .end = end, .keys = keys};
      if (list_keys(&job_, context_.arrays, &piece) < 0) return kFailed;
      for (int64_t at = end - begin; at-- > 0;) {
        if (keys[at] == kNoKey) continue;
        const int64_t slot = (keys[at] - low) >> shift;
        const uint64_t word = seen[slot >> 6];
        seen[slot >> 6] = word | uint64_t{1} << (slot & 63);
        entries[first - 1] = slot * tag + begin + at;
        first -= static_cast<int64_t>(~word >> (slot & 63) & 1);
      }
    }
    firsts_[marker] = first;
    return 0;
  }

  /// Drops those whose key comes up in a later stretch.
  int64_t sift(int64_t marker) {
    const uint64_t* const later = bitmap(marker + 1);
    int64_t* const entries = entries_;
    int64_t first = stretch(marker).end;
    for (int64_t at = first, stop = firsts_[marker]; at-- > stop;) {
      const int64_t slot = entries[at] >> kPositionBits;
      entries[first - 1] = entries[at] - (slot << kPositionBits);
      first -= static_cast<int64_t>(~later[slot >> 6] >> (slot & 63) & 1);
    }
    firsts_[marker] = first;
    return 0;
  }

  const Job& job_;
  const Context& context_;
  int64_t markers_, words_;
  int64_t* entries_;
  int64_t firsts_[kMaxMarkers];  ///< Where each marker's entries begin.
};

}  // namespace

int64_t last_markers(const Facts& facts, int64_t threads, const Tuning& tuning) {
  if (facts.strided != 0 || facts.positions > min(tuning.round_bytes / 64, 1 << kPositionBits))
    return 0;
  // With over a word for each position, the bitmaps would cost more than lists.
  return min(facts.positions / bitmap_words(facts),
             clamp(facts.positions / kPositionsPerMarker, 1, min(threads, kMaxMarkers)));
}

/// Takes less scratch than the lists would.
Status run_last(const Attempt& attempt) {
  const auto& [job, context, choice, sample, statistics, traffic, unset] = attempt;
  const Facts& facts = job.facts;
  const int64_t markers = last_markers(facts, choice.pieces, *context.tuning);
  if (markers == 0) return run_lists(attempt);
  const Kernel listed = kernel(job, context, Part::Listed);
  Context own = context;
  own.fresh = 0;  // The lookups that lead to overwritten values are never made.
  if (check_before_writing(job, own) != Status::Ok) return Status::Failed;
  const Scratch scratch(context, 8 * (facts.positions + markers * bitmap_words(facts)));
  if (scratch.data() == nullptr) return Status::NoMemory;
  Survivors survivors(job, context, markers, scratch.data());
  if (survivors.find() != Status::Ok) return Status::Failed;

  const int64_t count = survivors.count();
  const int64_t pieces = useful_pieces(facts.cost / facts.positions * count, context);
  return status_of(for_each(context, pieces, [&](int64_t index) {
    Piece share = cut(count, pieces, index, 1);
    share.traffic = traffic;
    return survivors.write(listed, share);
  }));
}

}  // namespace indexjit::cpu
