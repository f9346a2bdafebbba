// Counts the true points in each tile of a mask.

DEVICE u32 count_tile(const Params& p, i64 tile, u32 (&sums)[kWarps]) {
  u32 own = 0;
  bool failed = false;
  UNROLL for (int round = 0; round < kMaskTile / kBlock; ++round) {
    const i64 position = tile * kMaskTile + round * kBlock + threadIdx.x;
    const bool on = evaluate(p, lesser(position, p.launch.count - 1), 0, failed).on;
    own += on && position < p.launch.count;
  }
  u32 total;
  scan_block(own, sums, total);
  return total;
}

/// A single block takes all tiles, and leaves what `scan` would.
KERNEL count(const __grid_constant__ Params p) {
  __shared__ u32 sums[kWarps];
  if (is_stopped(p.launch)) return;
  const bool alone = gridDim.x == 1;
  i64 total = 0;
  for (i64 tile = blockIdx.x; tile < p.launch.tile; tile += gridDim.x) {
    const u32 own = count_tile(p, tile, sums);
    if (threadIdx.x == 0) p.launch.counts[tile] = alone ? total : own;
    total += own;
  }
  if (alone && threadIdx.x == 0) p.launch.counts[p.launch.tile] = total;
}
