#include "runtime/diagnose.h"

#include "compiler/ir/error.h"
#include "runtime/interpreter.h"

namespace indexjit {
namespace {

using driver::Part;

/// The first position at which the check can fail. A compiled check narrows it down far faster
/// than the interpreter could.
std::int64_t skip_good_positions(const Step& step, char* const* arrays) {
  constexpr std::int64_t kBlock = 4096;
  const driver::Kernel kernel = step.kernels[static_cast<int>(Part::Direct)];
  std::int64_t begin = 0;
  for (; kernel != nullptr && begin < step.facts.positions; begin += kBlock) {
    driver::Piece piece{.begin = begin, .end = std::min(begin + kBlock, step.facts.positions)};
    if (kernel(&step, arrays, &piece) < 0) break;
  }
  return begin;
}

/// " (at position 17 of `block`)"
std::string describe_position(const Request& request, const Check& check, std::int64_t flat) {
  Shape position(check.statement.extents.size());
  if (position.empty()) return {};
  for (std::size_t axis = position.size(); axis-- > 0;) {
    position[axis] = flat % check.statement.extents[axis].value();
    flat /= check.statement.extents[axis].value();
  }
  const bool named = check.operand >= 0 && check.operand < std::ssize(request.names);
  return text(" (at position ", position.size() == 1 ? to_text(position[0]) : to_text(position),
              named ? text(" of `", request.names[check.operand], "`") : "", ")");
}

}  // namespace

void raise_failure(const Request& request, const Prepared& prepared, std::size_t at,
                   std::int64_t position, __int128 index) {
  const Check& check = prepared.folded.checks[at];
  const Node& node = check.statement.nodes.back();
  const std::string where = describe_position(request, check, position);
  if (node.op != Op::Lookup) {
    fail(ErrorKind::ZeroDivision, "integer division or modulo by zero", where);
  }
  fail(ErrorKind::Index, out_of_bounds(index, where, check.axis, node.bound));
}

void diagnose(const Request& request, const Prepared& prepared, char* const* arrays) {
  for (std::size_t at = 0; at < prepared.checks.size(); ++at) {
    // Simplifying a check keeps its points in C order, so positions still count the index's.
    const Step& step = *prepared.checks[at];
    const std::optional<Failure> failure =
        find_failure(step.program, step.arguments, arrays, skip_good_positions(step, arrays),
                     step.facts.positions);
    if (failure) raise_failure(request, prepared, at, failure->position, failure->index);
  }
  fail(ErrorKind::Index, "an index was out of bounds, and another thread has changed it since");
}

}  // namespace indexjit
