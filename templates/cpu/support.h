// What the driver's strategies share, in place of a standard library.
#pragma once

#include "templates/cpu/driver.h"

namespace indexjit::cpu {

constexpr int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
constexpr int64_t clamp(int64_t n, int64_t low, int64_t high) { return max(low, min(n, high)); }
constexpr int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }
constexpr int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }

/// The product of two sizes, or the highest integer if that is less.
constexpr int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

constexpr int64_t power_of_two_below(int64_t n) {
  return n < 2 ? 1 : int64_t{1} << (63 - __builtin_clzll(n));
}

/// How many bits it takes to number `n` things.
constexpr int bits_for(int64_t n) { return n < 2 ? 0 : 64 - __builtin_clzll(n - 1); }

/// `bits` is at least 1.
constexpr uint64_t hash(int64_t key, int bits, uint64_t multiplier = kHashMultiplier) {
  return static_cast<uint64_t>(key) * multiplier >> (64 - bits);
}

constexpr bool allows(const Facts& facts, Strategy strategy) {
  return (facts.strategies & bit(strategy)) != 0;
}
constexpr bool has_sole_strategy(const Facts& facts) {
  return (facts.strategies & kSoleStrategies) != 0;
}
constexpr int64_t row_bytes(const Facts& facts) { return times(facts.width, facts.item_size); }
/// Whether a row's totals leave part of a cache line empty.
constexpr bool has_narrow_totals(const Facts& facts) {
  return times(facts.width, facts.accumulator_size) < kCacheLine;
}

/// The least distance of two keys that differ. Rows without gaps keep theirs a row apart.
constexpr int64_t bytes_between_keys(const Facts& facts) {
  return facts.span - (facts.key_span - 1) == row_bytes(facts) ? row_bytes(facts) : facts.item_size;
}

/// Where a ragged segment begins. That may be anything, and may change.
inline int64_t segment_start(const Facts& facts, const Context& context, int64_t segment) {
  const char* bytes =
      context.arrays[facts.offsets] + facts.first_offset + segment * facts.offset_size;
  int32_t narrow = 0;
  int64_t wide = 0;
  facts.offset_size == 4 ? __builtin_memcpy(&narrow, bytes, 4) : __builtin_memcpy(&wide, bytes, 8);
  return wide + narrow;
}

/// A narrower band of columns would share most of its cache lines with its neighbours.
inline constexpr int64_t kMinBandBytes = 2 * kCacheLine;

inline Kernel kernel(const Job& job, const Context& context, Part part, bool needed = true) {
  const Kernel ready = job.kernels[static_cast<int>(part)];
  return ready != nullptr ? ready : context.resolve(context.user, &job, part, needed);
}

/// Asks for all of a strategy's kernels, and tells whether they can be had without a wait.
inline bool has_kernels(const Job& job, const Context& context, Strategy strategy) {
  bool all = true;
  for (int64_t parts = row_of(strategy).parts; parts != 0; parts &= parts - 1) {
    all &= kernel(job, context, static_cast<Part>(__builtin_ctzll(parts)), false) != nullptr;
  }
  return all;
}

/// Makes every key the piece's own.
inline void take_all_keys(const Facts& facts, Piece& piece) {
  piece.low = facts.key_low;
  piece.high = facts.key_low + facts.key_span;
}

/// Piece `index` of [0, total), cut at multiples of `unit`.
inline Piece cut(int64_t total, int64_t pieces, int64_t index, int64_t unit) {
  const int64_t length = round_up(divide_up(total, pieces), unit);
  return {.begin = min(index * length, total), .end = min((index + 1) * length, total)};
}

/// Calls `body(index)` for each index, on any threads. Returns 0, or a negative result of `body`,
/// after which the remaining indices may be skipped.
template <class Body>
int64_t for_each(const Context& context, int64_t count, Body body) {
  if (count <= 1) return count == 1 ? min(body(0), 0) : 0;  // A pool would wait for no task.
  struct Closure {
    Body& body;
    int64_t outcome;
  } closure{body, 0};
  const Task task = [](void* opaque, int64_t index) {
    auto& shared = *static_cast<Closure*>(opaque);
    if (__atomic_load_n(&shared.outcome, __ATOMIC_RELAXED) < 0) return;
    const int64_t result = shared.body(index);
    if (result < 0) __atomic_store_n(&shared.outcome, result, __ATOMIC_RELAXED);
  };
  if (context.threads > 1) {
    context.parallel_for(context.user, count, task, &closure);
  } else {
    for (int64_t index = 0; index < count; ++index) task(&closure, index);
  }
  return closure.outcome;
}

inline Status status_of(int64_t outcome) { return outcome < 0 ? Status::Failed : Status::Ok; }

/// Memory for one phase. Small requests stay on the stack.
class Scratch {
 public:
  Scratch(const Context& context, int64_t bytes)
      : context_(context),
        bytes_(bytes),
        data_(bytes <= kInline ? inline_
                               : static_cast<char*>(context.allocate(context.user, bytes))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr && data_ != inline_) context_.release(context_.user, data_, bytes_);
  }

  /// Null if the allocation failed.
  [[nodiscard]] char* data() const { return data_; }

 private:
  static constexpr int64_t kInline = 2048;
  alignas(kCacheLine) char inline_[kInline];
  const Context& context_;
  int64_t bytes_;
  char* data_;
};

/// Sorts `keys`, keeping equal ones in order, and moves `payload` along. Each array is followed
/// by as many spare words. Keys are at least `low`.
void sort_by_key(int64_t* keys, int64_t* payload, int64_t count, int64_t low);

/// Fills accumulators with the identity of the job's combiner.
void fill_identity(char* memory, int64_t bytes, const Facts& facts);

}  // namespace indexjit::cpu
