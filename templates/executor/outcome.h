// How a step ended, on either device.
#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the executor is freestanding.

namespace indexjit::executor {

struct Outcome {
  enum class Status : int32_t {
    Ok,
    Failed,  ///< An index is out of bounds, or a divisor zero.
    NoMemory,
    TooLarge,     ///< On CUDA, a key and a position don't fit in 64 bits together.
    DriverError,  ///< `error` is CUDA's.
  };
  Status status = Status::Ok;
  int32_t error = 0;
  int64_t length = 0;  ///< What a step that compacts has counted.

  /// The job of the first check that fails, its lowest failing position, and the index there,
  /// extended to 64 bits. Null if the indices have changed meanwhile.
  const void* check = nullptr;
  int64_t position = 0;
  uint64_t index = 0;

  [[nodiscard]] bool ok() const { return status == Status::Ok; }
};

inline constexpr Outcome kNoMemory{.status = Outcome::Status::NoMemory};

}  // namespace indexjit::executor
