#include "compiler/cuda/facts.h"

#include <algorithm>

#include "compiler/cuda/loops.h"
#include "compiler/ir/error.h"
#include "templates/cuda/launch.h"

namespace indexjit::cuda {
namespace {

using Lowered = BasicStatement<Argument>;

bool scatters(const Lowered& s) {
  for (int axis = 0; axis < s.rank(); ++axis) {
    if (s.repeats(axis)) return true;
  }
  return false;
}

std::int64_t right_parts(const Lowered& s, const Loops& loops, const Preferences& preferences) {
  if (!s.writes()) return bit(s.combine == Combine::Check ? Part::Check : Part::Count);
  if (s.compacts) return bit(Part::Compact);
  const std::int64_t direct = bit(Part::Direct);
  if (!scatters(s) || preferences.aliased) return direct;
  if (!s.reduces()) {
    return direct | bit(Part::Ordered) | (loops.condition_varies ? 0 : bit(Part::Claim));
  }
  // A complex product has no identity: (1 + 0j) * inf has a NaN in it.
  const DType dtype = s.destination.dtype;
  if ((preferences.ordered && is_inexact(dtype) && s.combine < Combine::Min) ||
      (is_complex(dtype) && s.combine == Combine::Multiply)) {
    return direct | bit(Part::Ordered);
  }
  const bool atomic =
      is_integer(dtype) && dtype.size >= 4 && !dtype.swapped && s.combine != Combine::Multiply;
  return direct | bit(Part::Bins) | bit(Part::Narrow) |
         (loops.row_axis >= 0 ? bit(Part::Wide) : 0) | (atomic ? bit(Part::Atomic) : 0);
}

void check_limits(const Lowered& s, const Loops& loops, const Preferences& preferences) {
  const std::size_t words = sizeof(Launch) / 8 + 3 * s.extents.size() + loops.loads.size() +
                            static_cast<std::size_t>(loops.arguments) + 3;
  if (words > kMaxParameterWords) {
    fail(ErrorKind::Value, "the statement needs ", words,
         " kernel parameters, but the limit on CUDA is ", kMaxParameterWords);
  }
  if (preferences.aliased && is_half(s.destination.dtype) && s.reduces() &&
      s.combine < Combine::Min) {
    fail(ErrorKind::Value, "on CUDA, ", s.destination.dtype,
         " can't be accumulated in a destination whose elements may share memory");
  }
}

}  // namespace

std::vector<Int> job_words(const Program& program, std::span<const Int> arguments,
                           const Preferences& preferences) {
  const Lowered& s = program.statement;
  const Loops loops(program);
  check_limits(s, loops, preferences);
  const auto number = [&](const Argument& a) {
    return a.baked() ? Int(a.value) : arguments[a.index];
  };
  Shape extents;
  Int repeats = 1;
  for (int axis = 0; axis < s.rank(); ++axis) {
    extents.push_back(number(s.extents[axis]));
    if (s.repeats(axis)) repeats = repeats * extents.back();
  }
  const bool crowded = preferences.duplicates == Duplicates::Frequent ||
                       preferences.duplicates == Duplicates::Sorted;
  // In the order of `BasicFacts`.
  std::vector<Int> words{product(std::span(extents).first(loops.position_axes)),
                         loops.row_axis >= 0 ? extents.back() : 1,
                         s.rank(),
                         loops.arguments,
                         std::ssize(loops.loads) + (s.writes() ? 1 : 0),
                         right_parts(s, loops, preferences),
                         repeats,
                         preferences.aliased ? 1 : 0,
                         s.condition >= 0 ? 1 : 0,
                         crowded ? 1 : 0,
                         loops.lanes,
                         accumulator(s.destination.dtype).size};
  static_assert(sizeof(Facts) == 12 * sizeof(std::int64_t));
  words.insert(words.end(), extents.begin(), extents.end());
  words.insert(words.end(), arguments.begin(), arguments.begin() + loops.arguments);

  const auto add_access = [&](const Argument& array, DType dtype, const Address& form,
                              const Int& compact_stride) {
    std::vector<Int> terms;
    for (const auto& [axis, stride] : form.axes) {
      if (axis != loops.row_axis) terms.insert(terms.end(), {number(stride), extents[axis]});
    }
    for (const auto& [id, stride] : form.lookups) {
      terms.insert(terms.end(), {number(stride), number(s.nodes[id].bound)});
    }
    const std::int64_t vector = std::min<std::int64_t>(16, std::int64_t{dtype.size} * loops.lanes);
    // In the order of `BasicAccessFacts`.
    words.insert(words.end(),
                 {number(array), std::max(component(dtype).size, 1U),
                  loops.is_contiguous(form, dtype) ? vector : 1, number(form.constant),
                  number(form.coefficient(loops.row_axis)), compact_stride, std::ssize(terms) / 2});
    static_assert(sizeof(AccessFacts) == 7 * sizeof(std::int64_t));
    words.insert(words.end(), terms.begin(), terms.end());
  };
  if (s.writes()) {
    add_access(s.destination.operand, s.destination.dtype, s.destination.form,
               s.compacts ? number(s.compact_stride) : 0);
  }
  for (const int id : loops.loads) {
    add_access(s.nodes[id].operand, s.nodes[id].dtype, s.nodes[id].form, 0);
  }
  return words;
}

bool can_fail(const Program& check) {
  return std::ranges::any_of(check.statement.nodes, &Instruction::can_fail);
}

std::vector<Variant> possible_variants(const Program& program, const Preferences& preferences) {
  const Loops loops(program);
  const std::int64_t parts = right_parts(program.statement, loops, preferences);
  std::vector<Variant> variants;
  for (int number = 0; number < kParts; ++number) {
    const auto part = static_cast<Part>(number);
    if ((parts & bit(part)) == 0) continue;
    variants.push_back({part, Alignment::Elements});
    if (loops.lanes > 1 && has_vector_variant(part)) variants.push_back({part, Alignment::Vectors});
  }
  if ((parts & (bit(Part::Narrow) | bit(Part::Ordered))) != 0) {
    variants.push_back({Part::Sort, Alignment::Elements});
  }
  return variants;
}

}  // namespace indexjit::cuda
