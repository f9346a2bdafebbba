// The strategy that lists a job's points in the stable order of their keys. One pass deals the
// points to buckets by their keys' high bits, straight into the result. Each goes there as a word
// with the rest of its key above its number. A bucket then fits the cache, and is sorted by itself.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

constexpr int64_t kSortCost = 4000;  ///< Picoseconds for a point.
constexpr int64_t kMaxPieces = 64;
/// A pass writes to this many places at once, each of which keeps a line of the cache busy.
constexpr int kMaxDigitBits = 11;
constexpr int64_t kMaxDigits = int64_t{1} << kMaxDigitBits;
/// A bucket of so many words and its copy fit the smallest core's cache.
constexpr int kBucketBits = 14;
constexpr int64_t kKeysAtOnce = 512;
constexpr int kKeyShift = 3;  ///< The kernel gives keys as offsets into a list of int64s.

int64_t most_pieces(const Facts& facts) {
  return clamp(facts.positions >> (kMaxDigitBits + 3), 1, kMaxPieces);
}

/// Counting more digits than there are words would take longer than another pass.
int digit_bits_for(int64_t count) {
  return static_cast<int>(clamp(bits_for(count), 4, kMaxDigitBits));
}

uint64_t low_bits(int bits) { return (uint64_t{1} << bits) - 1; }

/// Sorts words by their `key_bits` above the lowest `point_bits`, and leaves only those lowest.
void sort_bucket(uint64_t* words, uint64_t* spare, int64_t count, int point_bits, int key_bits) {
  if (count == 0) return;
  const auto passes = static_cast<int>(divide_up(key_bits, digit_bits_for(count)));
  const auto bits = static_cast<int>(divide_up(key_bits, passes));
  const uint64_t mask = low_bits(bits);
  uint64_t* from = passes % 2 == 0 ? words : spare;
  uint64_t* to = passes % 2 == 0 ? spare : words;
  if (from == spare) __builtin_memcpy(spare, words, count * sizeof *words);
  int64_t next[kMaxDigits];
  for (int pass = 0; pass < passes; ++pass) {
    const auto shift = static_cast<int>(min(point_bits + pass * bits, 63));
    for (uint64_t digit = 0; digit <= mask; ++digit) next[digit] = 0;
    for (int64_t at = 0; at < count; ++at) ++next[from[at] >> shift & mask];
    int64_t before = 0;
    for (uint64_t digit = 0; digit <= mask; ++digit) {
      const int64_t own = next[digit];
      next[digit] = before;
      before += own;
    }
    const uint64_t kept = pass + 1 == passes ? low_bits(point_bits) : ~uint64_t{0};
    for (int64_t at = 0; at < count; ++at) to[next[from[at] >> shift & mask]++] = from[at] & kept;
    uint64_t* const filled = to;
    to = from;
    from = filled;
  }
}

class Sorter {
 public:
  Sorter(const Attempt& attempt, int64_t pieces, int64_t* counts)
      : job_(attempt.job),
        context_(attempt.context),
        list_keys_(kernel(job_, context_, Part::Keys)),
        order_(reinterpret_cast<uint64_t*>(context_.arrays[job_.facts.destination])),
        count_(job_.facts.positions),
        point_bits_(bits_for(count_)),
        pieces_(pieces),
        counts_(counts) {}

  Status run() {
    split_keys(bits_for((job_.facts.key_span >> kKeyShift) + 1));
    if (count_digits() < 0) return Status::Failed;
    if (sorted_) return list_in_order();
    // The keys may be far below their bound, and then most buckets would stay empty.
    if (used_bits_ + 1 < high_bits_ + rest_bits_ && rest_bits_ > 0) {
      split_keys(used_bits_);
      if (count_digits() < 0) return Status::Failed;
    }
    // That takes a list of keys and one of groups that fill terabytes.
    if (rest_bits_ + point_bits_ > 63) return Status::NoMemory;
    int64_t starts[kMaxDigits + 1];
    place_buckets(starts);
    if (deal() < 0) return Status::Failed;
    return rest_bits_ == 0 ? Status::Ok : sort_buckets(starts);
  }

 private:
  void split_keys(int bits) {
    const int64_t for_cache = max(point_bits_ - kBucketBits, bits + point_bits_ - 63);
    high_bits_ = bits <= digit_bits_for(count_)
                     ? bits
                     : static_cast<int>(clamp(for_cache, 0, min(bits, kMaxDigitBits)));
    rest_bits_ = bits - high_bits_;
  }

  [[nodiscard]] int64_t buckets() const { return int64_t{1} << high_bits_; }

  /// Calls `body(keys, first point, count)` for blocks of a piece, in order.
  template <class Body>
  int64_t for_each_block(int64_t index, Body body) const {
    const Piece own = cut(count_, pieces_, index, 1);
    int64_t keys[kKeysAtOnce];
    for (int64_t first = own.begin; first < own.end; first += kKeysAtOnce) {
      Piece block{.begin = first, .end = min(first + kKeysAtOnce, own.end), .keys = keys};
      if (list_keys_(&job_, context_.arrays, &block) < 0) return kFailed;
      body(keys, first, block.end - first);
    }
    return 0;
  }

  int64_t count_digits() {
    struct {
      int64_t ones, first, last;
      bool sorted;
    } found[kMaxPieces];
    const int64_t outcome = for_each(context_, pieces_, [&](int64_t index) {
      int64_t* counts = counts_ + index * buckets();
      for (int64_t digit = 0; digit < buckets(); ++digit) counts[digit] = 0;
      auto& own = found[index] = {.ones = 0, .first = -1, .last = 0, .sorted = true};
      return for_each_block(index, [&](const int64_t* keys, int64_t /*first*/, int64_t count) {
        const int shift = kKeyShift + rest_bits_;
        const int64_t mask = buckets() - 1;
        int64_t ones = 0;
        for (int64_t at = 0; at < count; ++at) {
          ones |= keys[at];
          ++counts[keys[at] >> shift & mask];
        }
        bool sorted = own.sorted && own.last <= keys[0];
        for (int64_t at = 1; at < count && sorted; ++at) sorted = keys[at - 1] <= keys[at];
        own = {own.ones | ones, own.first < 0 ? keys[0] : own.first, keys[count - 1], sorted};
      });
    });
    if (outcome < 0) return outcome;
    int64_t ones = 0;
    sorted_ = true;
    for (int64_t index = 0; index < pieces_; ++index) {
      ones |= found[index].ones;
      sorted_ &= found[index].sorted && (index == 0 || found[index - 1].last <= found[index].first);
    }
    used_bits_ = bits_for((ones >> kKeyShift) + 1);
    return 0;
  }

  Status list_in_order() {
    return status_of(for_each(context_, pieces_, [&](int64_t index) {
      const Piece piece = cut(count_, pieces_, index, 1);
      for (int64_t at = piece.begin; at < piece.end; ++at) order_[at] = at;
      return 0;
    }));
  }

  /// Turns each piece's count for a bucket into the place of its first word there.
  void place_buckets(int64_t* starts) {
    int64_t before = 0;
    for (int64_t digit = 0; digit < buckets(); ++digit) {
      starts[digit] = before;
      for (int64_t index = 0; index < pieces_; ++index) {
        int64_t& count = counts_[index * buckets() + digit];
        const int64_t own = count;
        count = before;
        before += own;
      }
    }
    starts[buckets()] = before;
  }

  int64_t deal() {
    return for_each(context_, pieces_, [&](int64_t index) {
      return for_each_block(index, [&](const int64_t* keys, int64_t first, int64_t count) {
        int64_t* next = counts_ + index * buckets();
        uint64_t* order = order_;
        const int rest_bits = rest_bits_;
        const int point_bits = point_bits_;
        const int64_t mask = buckets() - 1;
        const int64_t last = count_ - 1;
        for (int64_t at = 0; at < count; ++at) {
          const int64_t key = keys[at] >> kKeyShift;
          // Another thread may have changed the keys since they were counted.
          uint64_t* place = order + min(next[key >> rest_bits & mask]++, last);
          __builtin_prefetch(place + kCacheLine / 8, 1, 2);
          *place = (key & low_bits(rest_bits)) << point_bits | (first + at);
        }
      });
    });
  }

  /// Each piece takes the buckets that begin in its share, and needs room to copy their largest.
  Status sort_buckets(const int64_t* starts) {
    int64_t firsts[kMaxPieces + 1] = {};
    int64_t rooms[kMaxPieces + 1] = {};
    for (int64_t index = 0, digit = 0; index < pieces_; ++index) {
      int64_t largest = 0;
      for (; digit < buckets() && starts[digit] < cut(count_, pieces_, index, 1).end; ++digit)
        largest = max(largest, starts[digit + 1] - starts[digit]);
      firsts[index + 1] = digit;
      rooms[index + 1] = rooms[index] + largest;
    }
    const Scratch scratch(context_, 8 * rooms[pieces_]);
    if (scratch.data() == nullptr) return Status::NoMemory;
    return status_of(for_each(context_, pieces_, [&](int64_t index) {
      uint64_t* spare = reinterpret_cast<uint64_t*>(scratch.data()) + rooms[index];
      for (int64_t digit = firsts[index]; digit < firsts[index + 1]; ++digit) {
        sort_bucket(order_ + starts[digit], spare, starts[digit + 1] - starts[digit], point_bits_,
                    rest_bits_);
      }
      return 0;
    }));
  }

  const Job& job_;
  const Context& context_;
  Kernel list_keys_;
  uint64_t* order_;
  int64_t count_;
  int point_bits_;
  int64_t pieces_;
  int64_t* counts_;  ///< For each piece, one for each bucket.
  int high_bits_ = 0, rest_bits_ = 0;
  // What the last count found.
  int used_bits_ = 0;
  bool sorted_ = false;
};

int64_t count_bytes(int64_t pieces, int64_t points) { return pieces * 8 << digit_bits_for(points); }

}  // namespace

int64_t sort_bound(const Facts& facts, Strategy /*strategy*/, const Tuning& /*tuning*/) {
  return min(times(facts.positions, 8), INT64_MAX / 4) +
         count_bytes(most_pieces(facts), facts.positions) + 2 * kCacheLine;
}

Status run_sort(const Attempt& attempt) {
  const Facts& facts = attempt.job.facts;
  const int64_t pieces =
      min(useful_pieces(times(facts.positions, kSortCost), attempt.context), most_pieces(facts));
  const Scratch counts(attempt.context, count_bytes(pieces, facts.positions));
  if (counts.data() == nullptr) return Status::NoMemory;
  return Sorter(attempt, pieces, reinterpret_cast<int64_t*>(counts.data())).run();
}

}  // namespace indexjit::cpu
