// A `set` without a sort: each key keeps its highest position plus one, and only that one writes.

KERNEL claim(const __grid_constant__ Params p) {
  if (is_stopped(p.launch)) return;
  // Late positions go first, so that most duplicates see that they have lost and skip the atomic.
  const i64 position = p.launch.count - 1 - own_thread();
  if (position < 0) return;
  bool failed = false;
  const Point point = evaluate(p, position, 0, failed);
  u64* const winner = p.launch.items + key_of(p, point);
  if (point.placed && *static_cast<volatile u64*>(winner) <= u64(position)) {
    atomicMax(winner, u64(position) + 1);
  }
}

KERNEL write_winners(const __grid_constant__ Params p) {
  if (is_stopped(p.launch)) return;
  for_each_group(p, [&](i64 number, i64 column, const Point& point) {
    const i64 position = kHasRow ? divide(number, p.launch.groups) : number;
    if (point.on && p.launch.items[key_of(p, point)] == u64(position) + 1) {
      write_destination(place(p, point.row, column), point.value);
    }
  });
}
