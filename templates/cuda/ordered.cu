// Applies each run of sorted items in the view's order, one thread to a group of lanes.

KERNEL apply_in_order(const __grid_constant__ Params p) {
  const Launch& launch = p.launch;
  if (is_stopped(launch)) return;
  i64 number = own_thread();
  const i64 column = kHasRow ? take_remainder(number, launch.groups) * kLanes : 0;
  if (number >= launch.count) return;
  const i64 span = kSpans ? i64(launch.span.value) : 1;
  i64 batch = number;
  const i64 at = kBatches ? take_remainder(batch, launch.sorted) : number;
  apply_run(p, Sorted(launch), i64(launch.sorted.value), at, column, (number - at) * span, span);
}
