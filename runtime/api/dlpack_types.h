// DLPack's codes for element types and devices, which are the same in all of its versions.
#pragma once

#include "compiler/ir/dtype.h"
#include "compiler/ir/error.h"

namespace indexjit {

struct DlpackType {
  std::uint8_t code, bits;
  std::uint16_t lanes;
};

namespace dlpack {
inline constexpr int kInt = 0, kUInt = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6;
inline constexpr int kCpu = 1, kCuda = 2, kPinned = 3, kManaged = 13;
}  // namespace dlpack

[[gnu::always_inline]] inline DType from_dlpack(DlpackType type) {
  const unsigned bits = type.bits * unsigned{type.lanes};
  if (bits == 0 || bits % 8 != 0 || type.lanes > 0x7f) {
    fail(ErrorKind::Type, "elements of ", bits, " bits are not supported");
  }
  const std::uint32_t size = bits / 8;
  const bool word = size == 1 || size == 2 || size == 4 || size == 8;
  if (type.lanes == 1) {
    if (type.code == dlpack::kInt && word) return {Kind::Int, size};
    if (type.code == dlpack::kUInt && word) return {Kind::UInt, size};
    if (type.code == dlpack::kFloat && word && size > 1) return {Kind::Float, size};
    if (type.code == dlpack::kBfloat && size == 2) return bf16;
    if (type.code == dlpack::kComplex && (size == 8 || size == 16)) return {Kind::Complex, size};
    if (type.code == dlpack::kBool && size == 1) return boolean;
  }
  return tagged(size, type.lanes, type.code);
}

inline DlpackType to_dlpack(DType dtype) {
  if (has_dlpack_code(dtype)) {
    const auto lanes = static_cast<std::uint16_t>(dtype.tag >> 8 & 0x7f);
    return {static_cast<std::uint8_t>(dtype.tag), static_cast<std::uint8_t>(dtype.size * 8 / lanes),
            lanes};
  }
  if (dtype.kind == Kind::Opaque || dtype.swapped)
    fail(ErrorKind::Type, "DLPack has no such element type");
  constexpr std::uint8_t kCodes[] = {dlpack::kBool,  dlpack::kUInt,   dlpack::kInt,
                                     dlpack::kFloat, dlpack::kBfloat, dlpack::kComplex};
  return {kCodes[static_cast<int>(dtype.kind)], static_cast<std::uint8_t>(dtype.size * 8), 1};
}

inline Device device_from_dlpack(int type, int id) {
  if (type == dlpack::kCpu || type == dlpack::kPinned) return {};
  if (type != dlpack::kCuda && type != dlpack::kManaged) {
    fail(ErrorKind::Type, "DLPack device type ", type,
         " is not supported: arrays must be on the CPU or CUDA");
  }
  return {DeviceType::Cuda, static_cast<std::int16_t>(id)};
}

}  // namespace indexjit
