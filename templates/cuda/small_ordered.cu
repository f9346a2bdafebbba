// As ordered.cu, after a sort within the block.

KERNEL sort_and_apply(const __grid_constant__ Params p) {
  const Launch& launch = p.launch;
  if (is_stopped(launch)) return;
  const SortedTile sorted = sort_keys(p);
  const i64 groups = launch.count * i64(launch.groups.value);
  for (i64 number = own_thread(); number < groups; number += i64(gridDim.x) * kBlock) {
    i64 at = number;
    const i64 column = kHasRow ? take_remainder(at, launch.groups) * kLanes : 0;
    apply_run(p, sorted, launch.count, at, column);
  }
}
