// A job whose positions fit in one tile takes one launch: every block sorts all their keys for
// itself, which takes no longer than one block would, and then does its share of the work.

__shared__ Tile<u32> tile;

struct SortedTile {
  DEVICE i64 key(i64 at) const { return tile.sorted(int(at)); }
  DEVICE i64 position(i64 at) const { return tile.order[at]; }
};

DEVICE SortedTile sort_keys(const Params& p) {
  const int count = int(p.launch.count);
  bool failed = false;  // Whoever takes a position reports that.
  for (int first = threadIdx.x; first < count; first += kUnroll * kBlock) {
    u32 keys[kUnroll];
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      keys[u] = u32(key_of(p, evaluate(p, lesser(first + u * kBlock, count - 1), 0, failed)));
    }
    UNROLL for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kBlock < count) tile.put(first + u * kBlock, keys[u]);
    }
  }
  sort_tile(tile, count, 0, kInRuns ? 0 : int(p.launch.passes));
  return {};
}
