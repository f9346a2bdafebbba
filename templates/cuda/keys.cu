// Writes each position's item, for the sort.

DEVICE i64 item_key(const Params& p, u64 item) { return i64(item >> p.launch.position_bits); }
DEVICE i64 item_position(const Params& p, u64 item) {
  return i64(item & ((1ULL << p.launch.position_bits) - 1));
}
DEVICE i64 key_at(const Params& p, i64 at) { return item_key(p, p.launch.items[at]); }

KERNEL keys(const __grid_constant__ Params p) {
  const i64 first = i64(blockIdx.x) * kUnroll * kBlock + threadIdx.x;
  u64 items[kUnroll];
  bool failed = false;
  UNROLL for (int u = 0; u < kUnroll; ++u) {
    const i64 position = lesser(first + u * kBlock, p.launch.count - 1);
    items[u] =
        u64(key_of(p, evaluate(p, position, 0, failed))) << p.launch.position_bits | position;
  }
  UNROLL for (int u = 0; u < kUnroll; ++u) {
    if (first + u * kBlock < p.launch.count) p.launch.items[first + u * kBlock] = items[u];
  }
  report(p, failed);
}
