// Reduces runs after a sort within the block. The work comes in parts: the runs that start among
// `tile` sorted positions, by a band of columns. No run lies in two parts, so blocks never meet.

__shared__ Total heads[kBlock];

/// The first place from `at` on where a run starts. Positions without a key make no run.
DEVICE int next_start(const Launch& launch, const SortedTile& sorted, i64 at) {
  const int count = int(launch.count);
  int low = int(lesser(at, launch.count));
  if (low == 0 || sorted.key(low - 1) >= launch.keys) return low;
  const i64 key = sorted.key(low - 1);
  for (int high = count; low < high;) {
    const int middle = (low + high) / 2;
    sorted.key(middle) == key ? low = middle + 1 : high = middle;
  }
  return low;
}

/// Each row of threads takes an equal stretch. A run that goes through several is finished by the
/// one in which it starts, from the heads that the others leave.
DEVICE void reduce_part(const Params& p, const SortedTile& sorted, int low, int high, i64 band) {
  const Launch& launch = p.launch;
  const int across = 1 << launch.across_bits;
  const int down = kBlock >> launch.across_bits;
  const i64 group = band * across + (threadIdx.x & (across - 1));
  const i64 column = group * kLanes;
  const int stretch = (high - low + down - 1) / down;
  const int begin = low + int(threadIdx.x >> launch.across_bits) * stretch;
  const int end = lesser(begin + stretch, high);

  bool failed = false;
  bool owns_last = false;
  Term last{};
  if (begin < end && group < i64(launch.groups.value)) {
    const bool continues = begin > low && sorted.key(begin - 1) == sorted.key(begin);
    bool only;
    last = walk_runs(
        begin, end - begin, only,
        [&](i64 at) {
          return Term{sorted.key(at), total_of(evaluate(p, sorted.position(at), column, failed))};
        },
        [&](const Term& run, bool first) {
          if (first && continues) {
            heads[threadIdx.x] = run.total;
          } else {
            commit_run(p, run, column);
          }
        });
    owns_last = !(only && continues);
    if (!owns_last) heads[threadIdx.x] = last.total;
  }
  __syncthreads();  // The heads are there.
  if (owns_last && last.key < launch.keys) {
    int next = threadIdx.x + across;
    for (int at = end; at < high && sorted.key(at) == last.key; at += stretch, next += across) {
      last.total = joined(last.total, heads[next]);
    }
    commit_run(p, last, column);
  }
  report(p, failed);
  __syncthreads();  // The heads are read.
}

KERNEL sort_and_reduce(const __grid_constant__ Params p) {
  const Launch& launch = p.launch;
  if (is_stopped(launch)) return;
  const SortedTile sorted = sort_keys(p);
  const u32 shares = (u32(launch.count) + u32(launch.tile) - 1) / u32(launch.tile);
  const i64 first = blockIdx.x % shares * launch.tile;
  const int low = next_start(launch, sorted, first);
  const int high = next_start(launch, sorted, first + launch.tile);
  for (i64 band = blockIdx.x / shares; band < launch.bands; band += gridDim.x / shares) {
    reduce_part(p, sorted, low, high, band);
  }
}
