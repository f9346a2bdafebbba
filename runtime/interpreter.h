// Runs a lowered program one point at a time: for small calls that are not yet worth a compile,
// and to find the index that made a kernel fail.
#pragma once

#include <optional>

#include "compiler/passes/program.h"
#include "templates/driver/job.h"

namespace indexjit {

/// The interpreter has the parts that keep the view's order, on one thread.
constexpr bool is_interpretable(driver::Part part) {
  return part == driver::Part::Direct || part == driver::Part::Keys ||
         part == driver::Part::Grouped;
}

/// Does what the compiled `part` does.
std::int64_t interpret(const Program& program, driver::Part part, const std::int64_t* arguments,
                       char* const* arrays, const driver::Piece& piece);

struct Failure {
  std::int64_t position;
  int node;
  __int128 index;  ///< Of a lookup.
};

/// The first node that fails at any of the positions [begin, end), for a program without rows.
std::optional<Failure> find_failure(const Program& program, const std::int64_t* arguments,
                                    char* const* arrays, std::int64_t begin, std::int64_t end);

}  // namespace indexjit
