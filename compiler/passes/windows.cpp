#include "compiler/passes/windows.h"

#include <algorithm>
#include <numeric>

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace indexjit {
namespace {

/// Threads share a reduction into a table up to this size better by private copies of it.
constexpr std::int64_t kMostCopiedBytes = 32 << 10;

bool varies_along_row(const Statement& s, const std::vector<AxisSet>& axes, const Term& lookup) {
  return (axes[lookup.id] & axis_bit(s.rank() - 1)) != 0;
}

/// Any two offsets are a multiple of this apart.
std::int64_t pitch_of(const Form& form) {
  std::int64_t pitch = 0;
  for (const Term& term : form.axes) pitch = std::gcd(pitch, term.coefficient.value_or(1));
  for (const Term& term : form.lookups) pitch = std::gcd(pitch, term.coefficient.value_or(1));
  return pitch;
}

}  // namespace

bool fills_window(std::int64_t window_bytes, const Int& lookups) {
  return window_bytes <=
         std::min(lookups.value_or(0), kMaxWindow / cpu::kCacheLine) * cpu::kCacheLine;
}

Form key_of_row(const Statement& s, const std::vector<AxisSet>& axes) {
  Form key = s.destination.form;
  std::erase_if(key.axes, [&](const Term& term) { return term.id == s.rank() - 1; });
  if (!s.twins)
    std::erase_if(key.lookups, [&](const Term& term) { return varies_along_row(s, axes, term); });
  return key;
}

bool scatters_in_windows(const Statement& s, const std::vector<AxisSet>& axes) {
  const int last = s.rank() - 1;
  const Access& to = s.destination;
  if (last < 1 || !s.repeats(last) || !s.repeats(last - 1) || s.twins ||
      s.listing != Listing::None || to.dtype != accumulator(to.dtype) ||
      !has_fixed_columns(s, axes) || std::ranges::count(s.nodes, Op::Segment, &Node::op) > 0)
    return false;
  Form within;
  bool moves = false;
  for (const Term& term : to.form.lookups) {
    if (varies_along_row(s, axes, term)) {
      within.lookups.push_back(term);
    } else {
      moves = moves || (axes[term.id] & axis_bit(last - 1)) != 0;
    }
  }
  const auto bytes_of = [&](const Form& form) {
    const Range range = range_of(form, s);
    return (range.high - range.low + to.dtype.size).value_or(INT64_MAX);
  };
  if (s.reduces() && bytes_of(to.form) <= kMostCopiedBytes) return false;
  const std::int64_t window = bytes_of(within);
  return moves && !within.lookups.empty() && fills_window(window, s.extents[last]) &&
         window <= pitch_of(key_of_row(s, axes));
}

}  // namespace indexjit
