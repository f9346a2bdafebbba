// How the stand-in reports misuse.
#pragma once

#include <string>

#define STAND_IN_API extern "C" __attribute__((visibility("default")))

namespace stand_in {

/// Values of `CUresult`.
enum Code : int {  // NOLINT(performance-enum-size): the driver's own type.
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kNotFound = 500,
  kLaunchFailed = 719,
  kCaptureUnsupported = 900,
};

/// Thrown within the stand-in, and returned as a code by its API.
struct Fault {
  Code code;
  std::string message;
};

inline void require(bool holds, Code code, const char* message) {
  if (!holds) throw Fault{code, message};
}

}  // namespace stand_in
