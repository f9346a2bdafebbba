// One pass of a stable radix sort: count each tile's digits, scan the counts, and move the items.

constexpr int kDigits = 1 << kDigitBits;
constexpr int kSortRounds = kSortTile / kBlock;
static_assert(kDigits == kBlock);

DEVICE u32 digit_of(const Launch& launch, u64 item) { return item >> launch.first & (kDigits - 1); }

/// This thread's digit has a row of counts, one for each tile.
DEVICE i64* own_counts(const Launch& launch) {
  return launch.counts + threadIdx.x * (launch.tile + 1);
}

KERNEL histogram(const __grid_constant__ Params p) {
  __shared__ u32 counts[kDigits];
  const Launch& launch = p.launch;
  u64 items[kSortRounds];
  const i64 first = i64(blockIdx.x) * kSortTile + threadIdx.x;
  UNROLL for (int round = 0; round < kSortRounds; ++round) {
    items[round] = launch.items[lesser(first + round * kBlock, launch.count - 1)];
  }
  counts[threadIdx.x] = 0;
  __syncthreads();  // The counts are cleared.
  UNROLL for (int round = 0; round < kSortRounds; ++round) {
    if (first + round * kBlock < launch.count)
      atomicAdd(&counts[digit_of(launch, items[round])], 1U);
  }
  __syncthreads();  // The counts are complete.
  own_counts(launch)[blockIdx.x] = counts[threadIdx.x];
}

/// The present lanes that hold this lane's digit. It takes the same time for any digits.
DEVICE LaneSet peers_of(u32 digit, bool present) {
  LaneSet peers = voters(present);
  UNROLL for (int bit = 0; bit < kDigitBits; ++bit) {
    const bool set = (digit >> bit & 1) != 0;
    const LaneSet votes = voters(set);
    peers &= set ? votes : ~votes;
  }
  return peers;
}

/// Sorts the tile in shared memory first, so that items of one digit leave it together.
KERNEL distribute(const __grid_constant__ Params p) {
  __shared__ u64 staged[kSortTile];
  __shared__ u16 starts[kWarps][kDigits];  // Counts at first, then places in `staged`.
  __shared__ i64 shifts[kDigits];          // From a place in `staged` to one in the result.
  __shared__ i64 sums[kWarps];
  const Launch& launch = p.launch;
  const u64* const source = launch.items + i64(blockIdx.x) * kSortTile;
  const int length = int(lesser(launch.count - i64(blockIdx.x) * kSortTile, i64(kSortTile)));
  const int first = own_warp() * kSortRounds * kWarp;

  u64 items[kSortRounds];
  UNROLL for (int round = 0; round < kSortRounds; ++round) {
    items[round] = source[lesser(first + round * kWarp + own_lane(), length - 1)];
  }
  UNROLL for (int warp = 0; warp < kWarps; ++warp) starts[warp][threadIdx.x] = 0;
  __syncthreads();  // Every warp's counts are cleared.

  u32 ranks[kSortRounds] = {};
  UNROLL for (int round = 0; round < kSortRounds; ++round) {
    if (first + round * kWarp >= length) continue;
    const bool present = first + round * kWarp + own_lane() < length;
    const u32 digit = digit_of(launch, items[round]);
    const LaneSet peers = peers_of(digit, present);
    const u32 ahead = __popcll(peers & lanes_below(own_lane()));
    ranks[round] = starts[own_warp()][digit] + ahead;
    __syncwarp(kEveryLane);
    if (present && ahead == 0) starts[own_warp()][digit] += __popcll(peers);
    __syncwarp(kEveryLane);
  }
  __syncthreads();  // Every warp has counted.

  i64 in_tile = 0;
  UNROLL for (int warp = 0; warp < kWarps; ++warp) in_tile += starts[warp][threadIdx.x];
  i64 unused;
  i64 start = scan_block(in_tile, sums, unused);
  const i64* const counts = own_counts(launch);
  shifts[threadIdx.x] = scan_block(counts[launch.tile], sums, unused) + counts[blockIdx.x] - start;
  UNROLL for (int warp = 0; warp < kWarps; ++warp) {
    const u16 in_warp = starts[warp][threadIdx.x];
    starts[warp][threadIdx.x] = u16(start);
    start += in_warp;
  }
  __syncthreads();  // The places are known.

  UNROLL for (int round = 0; round < kSortRounds; ++round) {
    if (first + round * kWarp + own_lane() >= length) continue;
    staged[starts[own_warp()][digit_of(launch, items[round])] + ranks[round]] = items[round];
  }
  __syncthreads();  // The tile is sorted.
  for (int at = threadIdx.x; at < length; at += kBlock) {
    launch.next_items[shifts[digit_of(launch, staged[at])] + at] = staged[at];
  }
}
