// Turns rows of `tile` counts into their running sums, one row to a block. Each row has one more
// entry, which gets its total.

KERNEL scan(const __grid_constant__ Params p) {
  __shared__ u64 sums[kWarps];
  const i64 length = p.launch.tile;
  i64* const counts = p.launch.counts + blockIdx.x * (length + 1);
  u64 carried = 0;
  for (i64 first = 0; first < length; first += kBlock) {
    const i64 at = first + threadIdx.x;
    u64 total;
    const u64 before = scan_block(u64(at < length ? counts[at] : 0), sums, total);
    if (at < length) counts[at] = carried + before;
    carried += total;
  }
  if (threadIdx.x == 0) counts[length] = carried;
}
