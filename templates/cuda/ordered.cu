// Applies each run of sorted items in the view's order, one thread to a group of lanes. A `set`
// needs only the last item of a run, unless its condition varies along the row.

KERNEL apply_in_order(const __grid_constant__ Params p) {
  constexpr bool kLastAlone = kCombine == Combine::Set && !kConditionVaries;
  const Launch& launch = p.launch;
  i64 at = own_thread();
  const i64 column = kHasRow ? take_remainder(at, launch.groups) * kLanes : 0;
  if (at >= launch.count) return;
  const i64 key = key_at(p, at);
  const i64 neighbour = kLastAlone ? at + 1 : at - 1;
  if (key >= launch.keys) return;
  if (neighbour >= 0 && neighbour < launch.count && key_at(p, neighbour) == key) return;

  char* const address = place(p, row_of(p, key), column);
  Total total = read_destination(p, address);
  bool touched = false;
  bool failed = false;
  for (; at < launch.count && key_at(p, at) == key; ++at) {
    const Point point = evaluate(p, item_position(p, launch.items[at]), column, failed);
    if (point.on) total = joined(total, cast_lanes<Accumulator>(point.value));
    touched = touched || point.on;
  }
  if (touched) write_destination(address, total);
  report(p, failed);
}
