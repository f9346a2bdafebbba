// Covers tiles of strided rows. A tile has so few columns that a loop over them, with the registers
// which that takes, would cost as much as its elements.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

bool unrolls_tiles(const Nest& nest) {
  return nest.program.short_tile != 0 && nest.statement.writes() && nest.unroll() > 1;
}

void for_each_tiled_point(Nest& nest, const Span& span, bool fetch_destination, Body body) {
  Builder& b = nest.b;
  const int axis = nest.program.position_axis();
  const int columns = nest.program.short_tile;
  const Band band = nest.band();
  const auto unrolled = [&] {
    Prefetcher prefetcher(nest.frame, fetch_destination, axis);
    const Outlook outlook = prefetcher.outlook(span.outer, span.last, prefetcher.lookahead());
    b.loop(span.first, span.last, 1, [&](Value* at) {
      b.when(b.CreateNot(nest.has_traffic(Traffic::Cached)), [&] {
        prefetcher.tile_streams(span.outer, at);
        prefetcher.ahead_of(outlook, at);
        Scope later = span.outer;
        later.later_rows = prefetcher.take_later_rows();
        prefetch_columns(b, later, band.first, columns);
      });
      const Scope position = span.outer.seldom_negative().bind(axis, at);
      b.when(position.enabled(), [&] {
        for (int k = 0; k < columns; ++k)
          body(position.bind(axis + 1, b.CreateNSWAdd(band.first, b.word(k))));
      });
    });
  };
  b.either(b.CreateICmpEQ(b.CreateSub(band.last, band.first), b.word(columns)), unrolled,
           [&] { nest.for_each_point(span, fetch_destination, body); });
}

}  // namespace indexjit::cpu
