// Reduces runs of equal keys in tiles of a fixed size, so that a long run costs no more than short
// ones. A tile commits the runs that lie inside it, and logs its first and its last, which may go
// on in its neighbours. The log has its keys in runs too, and a carry pass reduces it in the same
// way.

DEVICE i64 total_offset(const Params& p, i64 entry, i64 column) {
  return (entry * p.launch.width + column) * i64(sizeof(Accumulator));
}

/// The position that comes at `at` once all are sorted.
DEVICE i64 sorted_position(const Launch& launch, const Sorted& sorted, i64 at) {
  if constexpr (kInRuns) return at;
  const i64 within = kSpans ? take_remainder(at, launch.span) : 0;
  i64 batch = at;
  const i64 item = kBatches ? take_remainder(batch, launch.sorted) : at;
  return (at - item + sorted.position(item)) * (kSpans ? i64(launch.span.value) : 1) + within;
}

template <bool kCarry>
DEVICE Term fetch(const Params& p, const Sorted& sorted, i64 at, i64 column, bool& failed) {
  if constexpr (kCarry) {
    return {i64(p.launch.items[at]),
            load_lanes<Accumulator>(p.launch.totals + total_offset(p, at, column))};
  } else if constexpr (kInRuns || kBatches || kSpans) {
    const Point point = evaluate(p, sorted_position(p.launch, sorted, at), column, failed);
    return {key_of(p, point), total_of(point)};
  } else if constexpr (kConditionVaries || kChecksVary) {
    return {sorted.key(at), total_of(evaluate(p, sorted.position(at), column, failed))};
  } else {
    // The key says all but the value, so the index need not be read again, and at random.
    bool reported = false;
    const Point point = evaluate(p, sorted.position(at), column, reported);
    return {sorted.key(at), cast_lanes<Accumulator>(point.value)};
  }
}

DEVICE void log_run(const Params& p, i64 entry, const Term& run, i64 column) {
  if (column == 0) p.launch.next_items[entry] = u64(run.key);
  store_lanes(p.launch.next_totals + total_offset(p, entry, column), run.total);
}

/// The last pass has one tile, and no log.
DEVICE void end_run(const Params& p, i64 tile, bool first, bool last, const Term& run, i64 column) {
  if (p.launch.next_items == nullptr || !(first || last)) return commit_run(p, run, column);
  log_run(p, 2 * tile + (first ? 0 : 1), run, column);
  if (first && last) log_run(p, 2 * tile + 1, {run.key, empty_total()}, column);
}
