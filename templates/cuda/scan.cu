// Turns `tile` counts into their running sums, in one block. One more entry gets their total.

KERNEL scan(const __grid_constant__ Params p) {
  __shared__ u64 sums[kWarps];
  if (is_stopped(p.launch)) return;
  const i64 length = p.launch.tile;
  i64* const counts = p.launch.counts;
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
