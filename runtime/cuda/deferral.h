// Blocks of deferred errors. A block has a ledger on each device that it uses, in which kernels of
// checks enter its first failure. A graph may be replayed long after its block, so all graphs on a
// device share one more ledger, which the end of any block reads.
#pragma once

#include "runtime/cuda/device.h"
#include "runtime/cuda/failures.h"
#include "templates/cuda/host/context.h"

namespace indexjit::cuda {

/// Whether this thread is in a block. The other functions are only for one that is.
bool defers_errors();

/// Gives `context` the ledger for these checks.
void defer(const Gpu& gpu, const std::shared_ptr<const Suspects>& suspects, bool capturing,
           Context& context);

/// The block must not wait at its end if this stream is still being captured then.
void note_capture(const Gpu& gpu, void* stream);

}  // namespace indexjit::cuda
