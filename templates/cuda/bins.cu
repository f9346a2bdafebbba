// Reduction into a tiny destination, with no sort: private bins for each thread, a fixed tree for
// each block, and then the same for the blocks' totals.

constexpr int kBins = kBinBytes / sizeof(Total) < kMaxBins ? kBinBytes / sizeof(Total) : kMaxBins;

/// Leaves the total of each of the first `count` rows in its first entry.
DEVICE void reduce_rows(Total (*rows)[kBlock], int count) {
  for (u32 half = kBlock / 2; half > 0; half /= 2) {
    __syncthreads();  // The level below is complete.
    for (int bin = 0; bin < count && threadIdx.x < half; ++bin) {
      rows[bin][threadIdx.x] = joined(rows[bin][threadIdx.x], rows[bin][threadIdx.x + half]);
    }
  }
  __syncthreads();
}

/// A block also notes which bins it met: the others may lie between the elements of the view.
KERNEL fill_bins(const __grid_constant__ Params p) {
  __shared__ Total bins[kBins][kBlock];
  __shared__ u32 met;
  if (is_stopped(p.launch)) return;
  const Launch& launch = p.launch;
  const int count = int(launch.keys * launch.width);
  for (int bin = 0; bin < count; ++bin) bins[bin][threadIdx.x] = empty_total();
  if (threadIdx.x == 0) met = 0;
  __syncthreads();

  const i64 end = lesser((blockIdx.x + 1) * launch.tile, launch.count);
  u32 own = 0;
  bool failed = false;
  for (i64 first = blockIdx.x * launch.tile + threadIdx.x; first < end; first += kUnroll * kBlock) {
    Point points[kUnroll];
    i64 columns[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      points[u] = evaluate_group(p, lesser(first + u * kBlock, end - 1), columns[u], failed);
    }
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kBlock >= end || !points[u].on) continue;
      const int bin = int(key_of(p, points[u]) * launch.width + columns[u]);
      Total& total = bins[bin][threadIdx.x];
      total = joined(total, cast_lanes<Accumulator>(points[u].value));
      own |= 1U << bin;
    }
  }
  atomicOr(&met, own);
  reduce_rows(bins, count);
  Total* const totals = reinterpret_cast<Total*>(launch.totals);
  if (threadIdx.x < count) totals[threadIdx.x * gridDim.x + blockIdx.x] = bins[threadIdx.x][0];
  if (threadIdx.x == 0) launch.counts[blockIdx.x] = met;
  report(p, failed);
}

/// One block for each bin; `count` is the number of blocks that filled them.
KERNEL merge_bins(const __grid_constant__ Params p) {
  __shared__ Total row[1][kBlock];
  __shared__ u32 met;
  if (is_stopped(p.launch)) return;
  const Launch& launch = p.launch;
  if (threadIdx.x == 0) met = 0;
  __syncthreads();
  const Total* const totals = reinterpret_cast<Total*>(launch.totals) + blockIdx.x * launch.count;
  Total total = empty_total();
  u32 own = 0;
  for (i64 block = threadIdx.x; block < launch.count; block += kBlock) {
    total = joined(total, totals[block]);
    own |= u32(launch.counts[block]);
  }
  row[0][threadIdx.x] = total;
  atomicOr(&met, own);
  reduce_rows(row, 1);
  if (threadIdx.x != 0 || (met >> blockIdx.x & 1) == 0) return;
  i64 key = blockIdx.x;
  const i64 column = take_remainder(key, launch.groups);
  commit(p, place(p, row_of(p, key), column), row[0][0]);
}
