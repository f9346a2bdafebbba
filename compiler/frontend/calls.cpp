#include "compiler/frontend/calls.h"

#include "compiler/frontend/arithmetic.h"
#include "compiler/frontend/partition.h"

namespace indexjit {
namespace {

/// A range has no library of its own. If all arrays are tensors it is one, and likewise for JAX.
Lineage lineage_of_range(Folding& folding) {
  int first = -1;
  for (int slot = static_cast<int>(folding.source.operands.size()) - 1; slot >= 0; --slot) {
    const Traits traits = folding.type_of(slot).traits;
    if (traits.role != Role::Array || traits.literal) continue;
    if (!traits.torch && traits.jax == Jax::No) return {};
    first = slot;
  }
  return first < 0 ? Lineage{} : folding.load(first).lineage;
}

Lazy arange(Folding& folding, Item end) {
  const auto* lazy = std::get_if<Lazy>(&end);
  Lineage lineage = lazy != nullptr && !lazy->scalar ? lazy->lineage : lineage_of_range(folding);
  lineage.priority = kLeastPriority;
  return flat_positions(
      {max(extent_of(folding, std::move(end), "n",
                     "the n of arange is read from an array: give it as a scalar"),
           0)},
      lineage);
}

DType dtype_argument(const Item& item) {
  const auto* dtype = std::get_if<DType>(&item);
  if (dtype == nullptr) fail(ErrorKind::Type, "astype needs a dtype, but got ", describe(item));
  return *dtype;
}

Item size_of(const Grouped& grouped) {
  const Int& size = grouped.partition->size;
  if (size.known()) return Literal{.integer = size.value()};
  return constant(size, grouped.lineage);
}

}  // namespace

Item call(Folding& folding, Function function, std::span<Item> inputs, bool in_index) {
  const FunctionRow& row = row_of(function);
  if (row.family == Family::Reduction) return reduce(folding, function, inputs);
  const auto grouped = [&]() -> const Grouped& {
    const auto* found = std::get_if<Grouped>(inputs.data());
    if (found == nullptr)
      fail(ErrorKind::Type, "only a grouping has .", row.name, ", but got ", describe(inputs[0]));
    return *found;
  };
  const auto member = [&](auto method) {
    return (*grouped().partition.*method)(folding, grouped().lineage);
  };
  switch (function) {
    case Function::Where: return where(folding, inputs, in_index);
    case Function::Clip: return clip(folding, inputs, in_index);
    case Function::Power: return power(folding, std::move(inputs[0]), inputs[1], in_index);
    case Function::AsType:
      return astype(folding, std::move(inputs[0]), dtype_argument(inputs[1]), in_index);
    case Function::Int: return astype(folding, std::move(inputs[0]), i64, in_index);
    case Function::Arange: return arange(folding, std::move(inputs[0]));
    case Function::Groups: return Partition::of_labels(folding, inputs);
    case Function::Unique: return Partition::of_distinct_labels(folding, inputs);
    case Function::Segments: return Partition::of_segments(folding, inputs);
    case Function::Prepared: return Partition::restore(folding, inputs);
    case Function::Prepare: grouped().partition->prepare(folding); return grouped();
    case Function::Size: return size_of(grouped());
    case Function::Counts: return member(&Partition::counts);
    case Function::Offsets: return member(&Partition::offsets);
    case Function::Positions: return member(&Partition::positions);
    case Function::Order: return member(&Partition::order);
    case Function::Keys: return grouped().partition->keys(grouped().lineage);
    case Function::OwnLabels:
    case Function::OwnOffsets:
    case Function::OwnOrder:
    case Function::OwnKeys: return grouped().partition->part(folding, function, grouped().lineage);
    default: internal_error("the function has no rule");
  }
}

}  // namespace indexjit
