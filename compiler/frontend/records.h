// Marks record types that can be read but not written in place.
#pragma once

#include "indexjit/types.h"

namespace indexjit {

/// In the tag of a record type whose gaps may hold other data, as in a view of some of an array's
/// fields. Elements are moved whole, which would overwrite that data.
inline constexpr std::uint16_t kHidesFields = 0x4000;

/// Tags with the highest bit set belong to DLPack's types.
constexpr bool hides_fields(DType dtype) { return (dtype.tag & 0xC000) == kHidesFields; }

}  // namespace indexjit
