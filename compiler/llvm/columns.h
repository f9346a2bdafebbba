// Cuts a row of totals into the parts that the segmented loop keeps in registers at one time.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// Some of a row's totals.
struct Columns {
  Value* first;
  Value* head;  ///< Null if the row has none.
  Place place;
  llvm::AllocaInst* total;
};

/// A stretch of columns, with its totals at their identity.
struct Pass {
  std::vector<Columns> parts;
  Value* first;
  int lanes;
  Value* active = nullptr;  ///< If given, only these lanes take part.
  bool has_next = false;    ///< Whether the same rows' next columns follow at once.
};

/// The bytes of one total.
int total_size(const Nest& nest);
/// Whether the registers hold all totals of a row.
bool holds_whole_row(const Nest& nest);

/// Calls `body` for each stretch of columns that the registers hold, of the totals at `row`.
void for_each_pass(Nest& nest, Value* row, llvm::function_ref<void(const Pass&)> body);
/// The same in short steps, as far as whole ones reach. Returns the first column that is left.
Value* for_each_few_lines(Nest& nest, Value* row, llvm::function_ref<void(const Pass&)> body);

}  // namespace indexjit::cpu
