// Builds kernels on a thread of its own, for calls that can go on without them meanwhile.
#pragma once

#include "runtime/cache/kernel_cache.h"

namespace indexjit {

/// Has the entry built soon, unless it is waiting already. The recipe must own all that it uses. If
/// the build fails, it sets `KernelEntry::failed`, and leaves it to a caller to meet the error.
void build_in_background(const std::shared_ptr<KernelEntry>& entry,
                         const std::function<KernelRecipe()>& make_recipe);

/// Waits until nothing is being built. With `cancel`, what has not begun is dropped.
void finish_background_builds(bool cancel);

}  // namespace indexjit
