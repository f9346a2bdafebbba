#include "templates/cpu/streaming.h"

#if defined(__x86_64__) && __STDC_HOSTED__
#include <immintrin.h>
#endif

namespace indexjit::cpu {
namespace {

/// Enough to repay a kernel's start, and so little that its prefetches are still under way while a
/// block is copied out.
constexpr int64_t kBlockBytes = 4096;
/// A block holds at least one row.
constexpr int64_t kMaxRowBytes = 16384;
constexpr int64_t kMaxArrays = 128;

using Words = long long __attribute__((vector_size(16), may_alias));

/// For whole cache lines at both addresses.
using StreamLines = void (*)(char* to, const char* from, int64_t bytes);

void stream_words(char* to, const char* from, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t at = 0; at < bytes; at += sizeof(Words)) {
    const Words words = *reinterpret_cast<const Words*>(from + at);
    auto* place = reinterpret_cast<Words*>(to + at);
#if defined(__clang__)
    __builtin_nontemporal_store(words, place);
#elif defined(__x86_64__)
    __builtin_ia32_movntdq(place, words);
#else
    *place = words;
#endif
  }
}

// An export, which is freestanding, never streams through a buffer.
#if defined(__x86_64__) && __STDC_HOSTED__
[[gnu::target("avx")]] void stream_with_avx(char* to, const char* from, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t at = 0; at < bytes; at += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at),
                        _mm256_load_si256(reinterpret_cast<const __m256i*>(from + at)));
  }
}

StreamLines streamer(const Tuning& tuning) {
  return tuning.streamed_store_bytes > 16 ? stream_with_avx : stream_words;
}
#else
StreamLines streamer(const Tuning& /*tuning*/) { return stream_words; }
#endif

/// Takes the rows of the destination in their order, from `first_row` on.
class Stream {
 public:
  // NOLINTNEXTLINE(*-member-init): both arrays are large, and are written before they are read.
  Stream(const Facts& facts, const Context& context, int64_t first_row)
      : facts_(facts),
        stream_lines_(streamer(*context.tuning)),
        row_(first_row),
        line_(context.arrays[facts.destination] + facts.low + first_row * row_bytes(facts)),
        foreign_(static_cast<int64_t>(reinterpret_cast<uintptr_t>(line_) % kCacheLine)),
        held_(foreign_) {
    line_ -= foreign_;
    for (int64_t at = 0; at < facts.arrays; ++at) arrays_[at] = context.arrays[at];
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    __builtin_memcpy(line_ + foreign_, buffer_ + foreign_, held_ - foreign_);
#ifdef __x86_64__
    __builtin_ia32_sfence();  // Until then, other threads need not see what was streamed.
#endif
  }

  /// How many rows fit the buffer. A power of two, so that a kernel takes them in whole vectors.
  [[nodiscard]] int64_t room() const {
    return power_of_two_below(divide_up(kBlockBytes, row_bytes(facts_)));
  }
  [[nodiscard]] int64_t next_row() const { return row_; }

  /// The job's arrays, with a destination whose next row lies in the buffer.
  char* const* arrays() {
    arrays_[facts_.destination] = reinterpret_cast<char*>(
        reinterpret_cast<intptr_t>(buffer_) + held_ - facts_.low - row_ * row_bytes(facts_));
    return arrays_;
  }

  /// The rows before `end_row` have been written.
  void advance(int64_t end_row) {
    const int64_t held = held_ + (end_row - row_) * row_bytes(facts_);
    const int64_t whole = held / kCacheLine * kCacheLine;
    row_ = end_row;
    held_ = held - whole;
    if (whole == 0) return;
    char* const to = line_;
    if (foreign_ != 0) __builtin_memcpy(to + foreign_, buffer_ + foreign_, kCacheLine - foreign_);
    const int64_t first = foreign_ != 0 ? kCacheLine : 0;
    stream_lines_(to + first, buffer_ + first, whole - first);
    __builtin_memcpy(buffer_, buffer_ + whole, kCacheLine);
    line_ += whole;
    foreign_ = 0;
  }

 private:
  alignas(kCacheLine) char buffer_[kMaxRowBytes + 2 * kCacheLine];
  char* arrays_[kMaxArrays];
  const Facts& facts_;
  StreamLines stream_lines_;
  int64_t row_;
  char* line_;       ///< The buffer stands for the destination from here on.
  int64_t foreign_;  ///< So many of its first bytes belong to an earlier row.
  int64_t held_;     ///< Where the next row goes.
};

}  // namespace

bool can_stream(const Facts& facts) {
  return facts.fills_in_order != 0 && row_bytes(facts) <= kMaxRowBytes &&
         facts.arrays <= kMaxArrays;
}

int64_t run_streamed(Kernel kernel, const Job& job, const Context& context, const Piece& piece) {
  Stream stream(job.facts, context, piece.begin);
  for (int64_t first = piece.begin, room = stream.room(); first < piece.end; first += room) {
    Piece block{.begin = first, .end = min(first + room, piece.end)};
    if (kernel(&job, stream.arrays(), &block) < 0) return kFailed;
    stream.advance(block.end);
  }
  return 0;
}

int64_t compact_streamed(Kernel kernel, const Job& job, const Context& context,
                         const CompactPiece& rows) {
  Stream stream(job.facts, context, rows.first_row);
  const Piece& piece = rows.piece;
  for (int64_t first = piece.begin, room = stream.room(); first < piece.end; first += room) {
    CompactPiece block{.piece = {.begin = first, .end = min(first + room, piece.end)},
                       .first_row = stream.next_row(),
                       .end_row = min(stream.next_row() + room, rows.end_row)};
    const int64_t end_row = kernel(&job, stream.arrays(), &block.piece);
    if (end_row < 0) return kFailed;
    stream.advance(end_row);
  }
  return stream.next_row();
}

}  // namespace indexjit::cpu
