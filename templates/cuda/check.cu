// Finds the lowest position at which a check fails. Run on that position alone, it also reports
// the index there.

KERNEL check(const __grid_constant__ Params p) {
  const Launch& launch = p.launch;
  u64 lowest = kNoFailure;
  UNROLL for (int u = kUnroll - 1; u >= 0; --u) {
    const i64 number = (i64(blockIdx.x) * kUnroll + u) * kBlock + threadIdx.x;
    const i64 position = launch.first + lesser(number, launch.count - 1);
    bool failed = false;
    evaluate(p, position, 0, failed);
    if (failed) lowest = position;
  }
  if (lowest == kNoFailure) return;
  atomicMin(launch.status, lowest);
  bool failed = false;
  if (launch.count == 1 && threadIdx.x == 0)
    launch.status[1] = evaluate(p, lowest, 0, failed).index;
}
