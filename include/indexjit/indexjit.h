// The C++ API of indexjit, a JIT compiler for array indexing.
#pragma once

#include "indexjit/array.h"
#include "indexjit/deferred.h"
#include "indexjit/export.h"
#include "indexjit/functions.h"
#include "indexjit/log.h"
#include "indexjit/plan.h"
#include "indexjit/types.h"
#include "indexjit/view.h"

namespace indexjit {

INDEXJIT_API CacheInfo cache_info();
/// Drops the kernels in memory, the counts and recycled buffers; with `disk`, the disk cache too.
INDEXJIT_API void cache_clear(bool disk = false);

/// The default follows CPU affinity and the cgroup's quota. Results don't depend on it.
INDEXJIT_API void set_num_threads(int threads);
INDEXJIT_API int get_num_threads();

}  // namespace indexjit
