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

/// Whether the registers hold all totals of a row.
bool holds_whole_row(const Nest& nest);

/// Calls `pass` for each stretch of columns that the registers hold, with its totals at their
/// identity. They are stored in the row at `row`. The last may have only some lanes `active`.
void for_each_pass(
    Nest& nest, Value* row,
    llvm::function_ref<void(const std::vector<Columns>&, Value* first, int lanes, Value* active)>
        pass);

}  // namespace indexjit::cpu
