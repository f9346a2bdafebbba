// Lists the positions of the sorted items.

KERNEL list_positions(const __grid_constant__ Params p) {
  if (is_stopped(p.launch)) return;
  const i64 at = own_thread();
  if (at < p.launch.count) reinterpret_cast<i64*>(p.arrays[0])[at] = Sorted(p.launch).position(at);
}
