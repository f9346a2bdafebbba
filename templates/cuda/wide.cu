// Sorted reduction of wide rows. A thread takes one group of lanes through a tile of items, so
// the order of each sum is the same for any number of lanes.

template <bool kCarry>
DEVICE void reduce_tile(const Params& p) {
  const Launch& launch = p.launch;
  i64 tile = own_thread();
  const i64 column = take_remainder(tile, launch.groups) * kLanes;
  const i64 begin = tile * launch.tile;
  const i64 end = lesser(begin + launch.tile, launch.count);
  if (begin >= end) return;

  i64 key = key_at(p, begin);
  Total total = empty_total();
  bool first = true;
  bool failed = false;
  for (i64 base = begin; base < end; base += kUnroll) {
    Total rows[kUnroll];
    i64 row_keys[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      rows[u] = fetch<kCarry>(p, lesser(base + u, end - 1), column, failed);
      row_keys[u] = key_at(p, lesser(base + u, end - 1));
    }
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      if (row_keys[u] != key) {
        end_run(p, tile, first, false, key, column, total);
        key = row_keys[u];
        total = empty_total();
        first = false;
      }
      if (base + u < end) total = joined(total, rows[u]);
    }
  }
  end_run(p, tile, first, true, key, column, total);
  report(p, failed);
}

KERNEL reduce(const __grid_constant__ Params p) { reduce_tile<false>(p); }
KERNEL carry(const __grid_constant__ Params p) { reduce_tile<true>(p); }
