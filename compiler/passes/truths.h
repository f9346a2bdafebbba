// Works out once a mask that a compaction would gather twice.
#pragma once

#include "compiler/ir/pipeline.h"

namespace indexjit {

/// A compaction counts its points first, and then packs them. If its mask looks something up, as in
/// `v[alive[i]]`, a stage in front stores the truths, a byte each. Only large stages whose extents
/// are known change.
Pipeline store_truths(Pipeline pipeline);

}  // namespace indexjit
