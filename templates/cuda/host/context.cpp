#include "templates/cuda/host/context.h"

namespace indexjit::cuda {

void Queue::launch(const Job& job, Variant variant, int entry, int64_t blocks, void* parameter,
                   unsigned threads) const {
  constexpr Result kInvalidValue = 1, kNotFound = 500;
  if (outcome.error != 0) return;
  void* const function = context.resolve(context.user, &job, variant, entry);
  outcome.error = function == nullptr ? kNotFound
                  : blocks > INT32_MAX
                      ? kInvalidValue
                      : context.api->launch(function, blocks, 1, 1, threads, 1, 1, 0,
                                            context.stream, &parameter, nullptr);
}

void Queue::fill(void* memory, int byte, int64_t bytes) const {
  if (outcome.error == 0)
    outcome.error = context.api->fill_async(memory, byte, bytes, context.stream);
}

void Queue::download(void* to, const void* from, size_t bytes) const {
  if (outcome.error == 0)
    outcome.error = context.api->download_async(to, from, bytes, context.stream);
}

void Queue::wait() const {
  const Result waited = context.api->synchronize_stream(context.stream);
  if (outcome.error == 0) outcome.error = waited;
}

/// By long division, since 128-bit division would need the compiler's run-time library.
Divisor divisor(int64_t number) {
  const auto value = static_cast<uint64_t>(number > 0 ? number : 1);
  const auto shift = static_cast<uint64_t>(bits_below(number));
  uint64_t rest = (uint64_t{1} << shift) - value;
  uint64_t quotient = 0;
  for (int place = 63; place >= 0 && rest != 0; --place) {
    rest *= 2;
    if (rest < value) continue;
    rest -= value;
    quotient |= uint64_t{1} << place;
  }
  return {value, quotient + 1, shift};
}

/// Each list has one spare word, since the kernel's arrays can't be empty.
uint64_t* bind(const Job& job, char* const* arrays, uint64_t* word) {
  const Layout layout(job);
  const Outline& outline = layout.outline;
  for (int64_t axis = 0; axis < outline.rank; ++axis) {
    const Divisor extent = axis > 0 ? divisor(layout.extents[axis]) : Divisor{};
    *word++ = extent.value;
    *word++ = extent.multiplier;
    *word++ = extent.shift;
  }
  const AccessOutline* access = layout.accesses;
  for (int64_t at = 0; at < outline.accesses; ++at, access = Layout::next(access)) {
    *word++ = reinterpret_cast<uintptr_t>(arrays[access->array]);
  }
  *word++ = 0;
  for (int64_t at = 0; at < outline.arguments; ++at) *word++ = layout.arguments[at];
  *word++ = 0;
  return word;
}

}  // namespace indexjit::cuda
