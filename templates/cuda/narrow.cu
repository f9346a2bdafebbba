// Reduces runs of single elements, and of rows narrower than a warp. A warp takes a tile, packs as
// many rows as fit into its lanes, and scans each run with shuffles. A run is ended by the row
// after it, so no lane has to look ahead.

template <bool kCarry>
DEVICE void reduce_tile(const Params& p) {
  const Launch& launch = p.launch;
  const int row_bits = kHasRow ? int(launch.groups.shift) : 0;  // Rows are padded to a power of 2.
  const int rows = kWarp >> row_bits;
  const int row = own_lane() >> row_bits;
  const int slot = own_lane() - (row << row_bits);
  const int column = lesser(slot, int(launch.width) - 1);
  const i64 tile = own_thread() / kWarp;
  const i64 begin = tile * launch.tile;
  if (is_stopped(launch) || begin >= launch.count) return;
  const int length = int(lesser(launch.tile, launch.count - begin));
  const int above = own_lane() - (1 << row_bits);  // For row 0, this wraps round to the last row.

  const Sorted sorted(launch);
  Term carried{};     // In row 0: the run that is still open.
  bool first = true;  // No run has ended yet.
  bool failed = false;
  for (int base = 0; base < length; base += kUnroll * rows) {
    Term terms[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      const int at = base + u * rows + row;
      terms[u] = fetch<kCarry>(p, sorted, begin + lesser(at, length - 1), column, failed);
      if (at >= length) terms[u].total = empty_total();
    }
    if (base == 0) carried = {terms[0].key, empty_total()};
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      Term own = terms[u];
      Term before{shuffle(own.key, above)};
      const bool starts = own.key != (row == 0 ? carried.key : before.key);
      if (row == 0 && !starts) own.total = joined(carried.total, own.total);
      // The highest head at or below this lane is where its run starts; lane 0 counts as one.
      const LaneSet heads = voters(starts && slot == 0);
      const int reach = __clzll(i64(u64((heads | 1) << (kWarp - 1 - own_lane())) << (64 - kWarp)));
      for (int distance = 1 << row_bits; distance < kWarp; distance *= 2) {
        const Total earlier = shuffle(own.total, own_lane() - distance);
        if (distance <= reach) own.total = joined(earlier, own.total);
      }
      before.total = shuffle(own.total, above);
      if (starts && slot == column) {
        const bool is_first = first && (heads & lanes_below(row << row_bits)) == 0;
        end_run(p, tile, is_first, false, row == 0 ? carried : before, column);
      }
      first = first && heads == 0;
      carried = before;
    }
  }
  if (row == 0 && slot == column) end_run(p, tile, first, true, carried, column);
  report(p, failed);
}

KERNEL reduce(const __grid_constant__ Params p) { reduce_tile<false>(p); }
KERNEL carry(const __grid_constant__ Params p) { reduce_tile<true>(p); }
