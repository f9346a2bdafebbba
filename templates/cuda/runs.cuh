// Reduces runs of equal keys in tiles of a fixed size, so that a long run costs no more than short
// ones. A tile commits the runs that lie inside it, and logs its first and its last, which may go
// on in its neighbours. The log is sorted too, and a carry pass reduces it in the same way.

DEVICE i64 total_offset(const Params& p, i64 entry, i64 column) {
  return (entry * p.launch.width + column) * i64(sizeof(Accumulator));
}

template <bool kCarry>
DEVICE Total fetch(const Params& p, i64 at, i64 column, bool& failed) {
  if constexpr (kCarry) {
    return load_lanes<Accumulator>(p.launch.totals + total_offset(p, at, column));
  } else {
    const Point point = evaluate(p, item_position(p, p.launch.items[at]), column, failed);
    return point.on ? cast_lanes<Accumulator>(point.value) : empty_total();
  }
}

DEVICE void log_run(const Params& p, i64 entry, i64 key, i64 column, const Total& total) {
  if (column == 0) p.launch.next_items[entry] = u64(key) << p.launch.position_bits;
  store_lanes(p.launch.next_totals + total_offset(p, entry, column), total);
}

/// The last pass has one tile, and no log.
DEVICE void end_run(const Params& p, i64 tile, bool first, bool last, i64 key, i64 column,
                    const Total& total) {
  if (p.launch.next_items != nullptr && (first || last)) {
    log_run(p, 2 * tile + (first ? 0 : 1), key, column, total);
    if (first && last) log_run(p, 2 * tile + 1, key, column, empty_total());
  } else if (key < p.launch.keys) {
    commit(p, place(p, row_of(p, key), column), total);
  }
}
