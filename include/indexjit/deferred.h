// Lets CUDA calls go on without waiting to learn of a bad index.
#pragma once

#include <utility>

#include "indexjit/types.h"

namespace indexjit {

namespace detail {
INDEXJIT_API void begin_deferred_errors();
INDEXJIT_API void end_deferred_errors();
}  // namespace detail

/// Calls `body`, in which this thread's CUDA calls don't wait for their checks, so that a CUDA
/// graph can capture them too. A write that fails writes nothing. The outermost of these then waits
/// for the device and throws the first error, also in place of a later one of `body`. Calls on the
/// CPU throw at once, as ever.
template <class Body>
void deferred_errors(Body&& body) {
  detail::begin_deferred_errors();
  try {
    std::forward<Body>(body)();
  } catch (...) {
    detail::end_deferred_errors();
    throw;
  }
  detail::end_deferred_errors();
}

}  // namespace indexjit
