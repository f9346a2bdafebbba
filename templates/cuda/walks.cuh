// How one thread goes through sorted positions, for one group of lanes.

/// What a position adds to the total of its key.
struct Term {
  i64 key;
  Total total;
};

DEVICE Total total_of(const Point& point) {
  return point.on ? cast_lanes<Accumulator>(point.value) : empty_total();
}

/// Adds up each run of equal keys among `fetch(at)`, in order, so that a sum is the same for any
/// number of lanes. Calls `end_run(term, first)` for each but the last, which it returns; `first`
/// then says whether that was the only one.
template <class Fetch, class End>
DEVICE Term walk_runs(i64 begin, int length, bool& first, Fetch fetch, End end_run) {
  Term run{};
  first = true;
  for (int base = 0; base < length; base += kUnroll) {
    Term terms[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) terms[u] = fetch(begin + lesser(base + u, length - 1));
    if (base == 0) run = {terms[0].key, empty_total()};
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      if (terms[u].key != run.key) {
        end_run(run, first);
        run = {terms[u].key, empty_total()};
        first = false;
      }
      if (base + u < length) run.total = joined(run.total, terms[u].total);
    }
  }
  return run;
}

DEVICE void commit_run(const Params& p, const Term& run, i64 column) {
  if (run.key < p.launch.keys) commit(p, place(p, row_of(p, run.key), column), run.total);
}

/// If the item `at` starts a run, applies all of that in the view's order. A `set` needs only the
/// last item of a run, unless its condition varies along the row. Each item stands for `span`
/// positions, which are counted from `origin`.
template <class Items>
DEVICE void apply_run(const Params& p, const Items& items, i64 count, i64 at, i64 column,
                      i64 origin = 0, i64 span = 1) {
  constexpr bool kLastAlone = kCombine == Combine::Set && !kConditionVaries;
  const i64 key = items.key(at);
  const i64 neighbour = kLastAlone ? at + 1 : at - 1;
  if (key >= p.launch.keys) return;
  if (neighbour >= 0 && neighbour < count && items.key(neighbour) == key) return;

  bool failed = false;  // Some positions are never evaluated, so the checks are made apart.
  const i64 row =
      origin == 0 ? row_of(p, key) : evaluate(p, origin + items.position(at) * span, 0, failed).row;
  char* const address = place(p, row, column);
  Total total = read_destination(p, address);
  bool touched = false;
  for (; at < count && items.key(at) == key; ++at) {
    for (i64 within = 0; within < span; ++within) {
      const Point point = evaluate(p, origin + items.position(at) * span + within, column, failed);
      if (point.on) total = joined(total, cast_lanes<Accumulator>(point.value));
      touched = touched || point.on;
    }
  }
  if (touched) write_destination(address, total);
}
