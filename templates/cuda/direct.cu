// Reads, and writes whose points never meet.

KERNEL direct(const __grid_constant__ Params p) {
  if (is_stopped(p.launch)) return;
  for_each_group(p, [&](i64, i64 column, const Point& point) {
    if (point.on) commit(p, place(p, point.row, column), cast_lanes<Accumulator>(point.value));
  });
}
