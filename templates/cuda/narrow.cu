// Sorted reduction of single elements, and of rows narrower than a warp. A warp takes a tile,
// packs as many rows as fit into its lanes, and scans each run with shuffles.

template <bool kCarry>
DEVICE void reduce_tile(const Params& p) {
  const Launch& launch = p.launch;
  const int row_bits = kHasRow ? int(launch.groups.shift) : 0;  // Rows are padded to a power of 2.
  const int rows = kWarp >> row_bits;
  const int row = own_lane() >> row_bits;
  const int slot = own_lane() - (row << row_bits);
  const i64 column = lesser(i64(slot), launch.width - 1);
  const i64 tile = own_thread() / kWarp;
  const i64 begin = tile * launch.tile;
  const i64 end = lesser(begin + launch.tile, launch.count);
  if (begin >= end) return;
  const i64 first_key = key_at(p, begin);

  Total carried = empty_total();
  bool failed = false;
  for (i64 base = begin; base < end; base += kUnroll * rows) {
    Total totals[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      totals[u] = fetch<kCarry>(p, lesser(base + u * rows + row, end - 1), column, failed);
    }
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      const bool present = base + u * rows + row < end;
      const i64 at = lesser(base + u * rows + row, end - 1);
      const i64 key = key_at(p, at);
      const bool starts = at == begin || key_at(p, at - 1) != key;
      Total total = row == 0 && !starts ? joined(carried, totals[u]) : totals[u];
      // The highest head at or below this lane is where its run starts; lane 0 counts as one.
      const LaneSet heads = (voters(starts && slot == 0) | 1) << (kWarp - 1 - own_lane());
      const int reach = __clzll(i64(u64(heads) << (64 - kWarp)));
      for (int distance = 1 << row_bits; distance < kWarp; distance *= 2) {
        const Total earlier = shuffle(total, own_lane() - distance);
        if (distance <= reach) total = joined(earlier, total);
      }
      carried = shuffle(total, kWarp - (1 << row_bits) + slot);
      const bool last = at == end - 1;
      if (present && slot == column && (last || key_at(p, at + 1) != key)) {
        end_run(p, tile, key == first_key, last, key, column, total);
      }
    }
  }
  report(p, failed);
}

KERNEL reduce(const __grid_constant__ Params p) { reduce_tile<false>(p); }
KERNEL carry(const __grid_constant__ Params p) { reduce_tile<true>(p); }
