#include "compiler/ir/dtype.h"

#include <algorithm>
#include <atomic>

#include "compiler/ir/error.h"

namespace indexjit {
namespace {

struct OpaqueName {
  DType dtype;
  std::string name;
  const OpaqueName* next;
};

/// Only ever grows at its head, so any thread can read it without a lock.
std::atomic<const OpaqueName*> opaque_names{nullptr};

/// DLPack's name for a type that has no arithmetic here, such as "complex32" or "float32_x4".
std::string dlpack_name(DType t) {
  constexpr std::array kFamilies{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  constexpr std::array kSmallFloats{"float8_e3m4",     "float8_e4m3",     "float8_e4m3b11fnuz",
                                    "float8_e4m3fn",   "float8_e4m3fnuz", "float8_e5m2",
                                    "float8_e5m2fnuz", "float8_e8m0fnu",  "float6_e2m3fn",
                                    "float6_e3m2fn",   "float4_e2m1fn"};
  const std::size_t code = t.tag & 0xff;
  const unsigned lanes = std::max(t.tag >> 8 & 0x7f, 1);
  const std::uint64_t bits = std::uint64_t{t.size} * 8 / lanes;
  const std::string lane = code < kFamilies.size() ? text(kFamilies[code], bits)
                           : code - kFamilies.size() < kSmallFloats.size()
                               ? kSmallFloats[code - kFamilies.size()]
                               : text("DLPack's type ", code, " of ", bits, " bits");
  return lanes > 1 ? text(lane, "_x", lanes) : lane;
}

}  // namespace

void name_opaque_type(DType t, std::string name) {
  auto* entry = new OpaqueName{.dtype = t, .name = std::move(name), .next = opaque_names.load()};
  while (!opaque_names.compare_exchange_weak(entry->next, entry)) {
  }
}

std::string to_text(DType t) {
  const std::string bits = text(std::uint64_t{t.size} * 8, t.swapped ? " (swapped)" : "");
  switch (t.kind) {
    case Kind::Bool: return "bool";
    case Kind::UInt: return "uint" + bits;
    case Kind::Int: return "int" + bits;
    case Kind::Float: return "float" + bits;
    case Kind::BFloat: return "bfloat" + bits;
    case Kind::Complex: return "complex" + bits;
    case Kind::Opaque: break;
  }
  if (is_time(t))
    return text(is_duration(t) ? "timedelta64[" : "datetime64[", kTimeUnits[time_unit(t)], "]");
  if (has_dlpack_code(t)) return dlpack_name(t);
  for (const OpaqueName* entry = opaque_names.load(); entry != nullptr; entry = entry->next) {
    if (entry->dtype == t) return entry->name;
  }
  return text("DType(Kind::Opaque, ", t.size, ")", t.tag != 0 ? text(" with tag ", t.tag) : "");
}

}  // namespace indexjit
