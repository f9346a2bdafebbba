// Lists the true points of a tile of a mask, and copies their rows to where the scan says. Wide
// rows are shared among `tile` blocks, each of which makes the list for itself.

KERNEL compact(const __grid_constant__ Params p) {
  constexpr int kRounds = kMaskTile / kBlock;
  __shared__ u16 kept[kMaskTile];
  __shared__ u32 sums[kWarps];
  if (is_stopped(p.launch)) return;
  const Launch& launch = p.launch;
  const u32 sharers = u32(launch.tile);
  const i64 tile = blockIdx.x / sharers;
  const i64 first = tile * kMaskTile;
  bool failed = false;

  u32 chosen = 0;
  UNROLL for (int round = 0; round < kRounds; ++round) {
    const i64 position = first + threadIdx.x * kRounds + round;
    const bool on = evaluate(p, lesser(position, launch.count - 1), 0, failed).on;
    chosen |= u32(on && position < launch.count) << round;
  }
  u32 total;
  u32 rank = scan_block(u32(__popcll(chosen)), sums, total);
  UNROLL for (int round = 0; round < kRounds; ++round) {
    if ((chosen >> round & 1) != 0) kept[rank++] = u16(threadIdx.x * kRounds + round);
  }
  __syncthreads();  // The list is complete.

  // A mask that has changed since it was counted must not write outside this tile's rows.
  const i64 before = launch.counts[tile];
  const i64 groups =
      lesser(i64(total), launch.counts[tile + 1] - before) * i64(launch.groups.value);
  for (i64 number = blockIdx.x % sharers * kBlock + threadIdx.x; number < groups;
       number += i64(sharers) * kBlock) {
    i64 row = number;
    const i64 column = kHasRow ? take_remainder(row, launch.groups) * kLanes : 0;
    const Point point = evaluate(p, first + kept[row], column, failed);
    write_destination(place(p, point.row + (before + row) * compact_stride(p), column),
                      point.value);
  }
}
