// Counts the true points in each tile of a mask.

KERNEL count(const __grid_constant__ Params p) {
  __shared__ u32 sums[kWarps];
  u32 own = 0;
  bool failed = false;
  UNROLL for (int round = 0; round < kMaskTile / kBlock; ++round) {
    const i64 position = i64(blockIdx.x) * kMaskTile + round * kBlock + threadIdx.x;
    const bool on = evaluate(p, lesser(position, p.launch.count - 1), 0, failed).on;
    own += on && position < p.launch.count;
  }
  u32 total;
  scan_block(own, sums, total);
  if (threadIdx.x == 0) p.launch.counts[blockIdx.x] = total;
}
