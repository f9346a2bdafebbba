// What the parts share that deal entries to buckets, and that go through a bucket's page.
#pragma once

#include "compiler/llvm/nest.h"

namespace indexjit::cpu {

/// Appends an entry of `bytes` to the bucket of each position that is written. `fill` stores it,
/// beginning with the `key` that it is given.
void deal_entries(Nest& nest, std::int64_t bytes, Prefetcher& prefetcher,
                  llvm::function_ref<void(const Scope& position, Value* entry, Value* key)> fill);

/// The entries of an `ApplyPiece`.
class Page {
 public:
  Page(Frame& frame, std::int64_t entry_bytes);

  Value* const count;

  Value* entry(Value* index) { return after(entries_, index); }
  Value* after(Value* entry, Value* steps);
  /// The first of a group that is `ahead` of the one at `index`, and may be on the following page.
  /// Failing that, it is a nearer one.
  Value* later(Value* index, int group, Value* ahead);
  /// Prefetches as much of the following page as this group takes of its own.
  void prefetch_following(Value* index, int group);

  Value* key(Value* entry) { return b_.CreateLoad(b_.getInt32Ty(), entry); }
  /// Where an entry's row starts in the destination.
  Value* row(Value* entry);

 private:
  Frame& frame_;
  Builder& b_;
  std::int64_t entry_bytes_;
  Value *entries_, *following_;
};

}  // namespace indexjit::cpu
