#include "templates/cpu/support.h"

namespace indexjit::cpu {
namespace {

/// The counts of a longer digit would not stay in L1.
constexpr int kMostDigitBits = 12;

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

}  // namespace

void sort_by_key(int64_t* keys, int64_t* payload, int64_t count, int64_t low) {
  if (count <= 48) return insertion_sort(keys, payload, count);
  int64_t varying = 0;
  bool sorted = true;
  for (int64_t at = 1; at < count; ++at) {
    varying |= (keys[at] - low) ^ (keys[0] - low);
    sorted &= keys[at - 1] <= keys[at];
  }
  if (sorted) return;
  // The fewest passes, with digits of one size that have about as many values as there are keys.
  const int first_bit = __builtin_ctzll(varying);
  const int end_bit = 64 - __builtin_clzll(varying);
  const int64_t passes = divide_up(end_bit - first_bit, min(bits_for(count) + 1, kMostDigitBits));
  const int64_t digit_bits = divide_up(end_bit - first_bit, passes);
  const int64_t digits = int64_t{1} << digit_bits;
  int64_t from = 0;
  for (int64_t shift = first_bit; shift < end_bit; shift += digit_bits) {
    if ((varying >> shift & (digits - 1)) == 0) continue;
    const auto digit = [&](int64_t at) { return (keys[at] - low) >> shift & (digits - 1); };
    int64_t starts[(1 << kMostDigitBits) + 1];
    __builtin_memset(starts, 0, 8 * (digits + 1));
    for (int64_t at = from; at < from + count; ++at) ++starts[digit(at) + 1];
    starts[0] = count - from;
    for (int64_t d = 0; d < digits; ++d) starts[d + 1] += starts[d];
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

void fill_identity(char* memory, int64_t bytes, const Facts& facts) {
  auto low = static_cast<uint64_t>(facts.identity_low);
  for (int64_t size = facts.accumulator_size; size < 8; size *= 2) low |= low << (size * 8);
  const uint64_t pattern[2] = {
      low, facts.accumulator_size == 16 ? static_cast<uint64_t>(facts.identity_high) : low};
  int64_t at = 0;
  for (; at + kCacheLine <= bytes; at += kCacheLine) {
#pragma GCC unroll 4
    for (int64_t part = 0; part < kCacheLine; part += 16)
      __builtin_memcpy(memory + at + part, pattern, 16);
  }
  for (; at + 16 <= bytes; at += 16) __builtin_memcpy(memory + at, pattern, 16);
  __builtin_memcpy(memory + at, pattern, bytes - at);
}

}  // namespace indexjit::cpu
