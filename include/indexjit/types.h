// Element types, devices, options and errors: the vocabulary of the C++ API.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#define INDEXJIT_API __attribute__((visibility("default")))

namespace indexjit {

/// `Opaque` elements (strings, dates, records, fp8) can be moved but not computed with.
enum class Kind : std::uint8_t { Bool, UInt, Int, Float, BFloat, Complex, Opaque };

struct DType {
  constexpr DType() = default;
  constexpr DType(Kind kind, std::uint32_t size) : kind(kind), size(size) {}

  Kind kind = Kind::Opaque;
  bool swapped = false;    ///< Stored in the other byte order.
  std::uint16_t tag = 0;   ///< Tells opaque types of one size apart.
  std::uint32_t size = 0;  ///< In bytes.

  friend constexpr bool operator==(DType, DType) = default;
};

inline constexpr DType boolean{Kind::Bool, 1};
inline constexpr DType i8{Kind::Int, 1}, i16{Kind::Int, 2}, i32{Kind::Int, 4}, i64{Kind::Int, 8};
inline constexpr DType u8{Kind::UInt, 1}, u16{Kind::UInt, 2};
inline constexpr DType u32{Kind::UInt, 4}, u64{Kind::UInt, 8};
inline constexpr DType f16{Kind::Float, 2}, f32{Kind::Float, 4}, f64{Kind::Float, 8};
inline constexpr DType bf16{Kind::BFloat, 2}, c64{Kind::Complex, 8}, c128{Kind::Complex, 16};

enum class DeviceType : std::uint8_t { Cpu, Cuda };

struct Device {
  DeviceType type = DeviceType::Cpu;
  std::int16_t index = 0;

  friend constexpr bool operator==(Device, Device) = default;
};

/// What an integer index does outside its axis.
enum class Mode : std::uint8_t { Raise, Wrap, Clip, Fill };

/// Whose rules place the axes of index arrays and promote types. `Auto` follows the array.
enum class Dialect : std::uint8_t { Auto, NumPy, Torch };

/// A hint that replaces sampling. A wrong one costs only speed.
enum class Duplicates : std::uint8_t { Auto, Rare, Frequent, Sorted };

enum class Verb : std::uint8_t { Get, Set, Add, Multiply, Min, Max, Grad };

/// A result's axes in memory: in C order, or in whichever is fastest.
enum class Order : std::uint8_t { C, Any };

/// What `explain` shows: the plan, LLVM IR or CUDA C++, assembly or PTX.
enum class Stage : std::uint8_t { Plan, Source, Assembly };

/// Each kind is the Python exception of the same name.
enum class ErrorKind : std::uint8_t { Index, Value, Type, Overflow, ZeroDivision, Memory, Runtime };

class INDEXJIT_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

/// Counts for this process.
struct CacheInfo {
  std::uint64_t hits = 0;       ///< Calls that found their compiled kernel in memory.
  std::uint64_t compiles = 0;   ///< Kernels compiled.
  std::uint64_t disk_hits = 0;  ///< Kernels loaded from the disk cache.
  std::uint64_t kernels = 0;    ///< Kernels in memory now.
};

}  // namespace indexjit
