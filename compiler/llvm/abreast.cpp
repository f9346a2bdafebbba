// Runs several passes along the same indices side by side, as in `x[:, i] += v`. While an update
// waits for the last one to its element, those of the other passes go on.
#include "compiler/llvm/parts.h"

namespace indexjit::cpu {
namespace {

/// Every load comes before the first store. Passes that lie a multiple of 4 KiB apart would
/// otherwise seem to the CPU to depend on each other.
void write_together(Nest& nest, const std::vector<Scope>& points) {
  Builder& b = nest.b;
  const Combine how = nest.statement.combine;
  const DType dtype = native(nest.statement.destination.dtype);
  const auto write = [&](bool ordinary) {
    std::vector<Number> results;
    for (const Scope& point : points) {
      const Number value = point.value();
      const Number current = load(b, point.destination_place());
      results.push_back(ordinary ? Number{ordinary_extreme(b, how, current.real, value.real)}
                                 : combine(b, how, dtype, current, value));
    }
    for (std::size_t at = 0; at < points.size(); ++at)
      store(b, points[at].destination_place(), results[at]);
  };
  if (!nest.tests_values_together()) return write(false);
  const int lanes = static_cast<int>(points.size());
  Value* values = b.spread(points[0].value().real, lanes);
  for (int lane = 1; lane < lanes; ++lane)
    values = b.CreateInsertElement(values, points[lane].value().real, lane);
  nest.by_ordinariness(values, write);
}

}  // namespace

Value* write_passes_abreast(Nest& nest) {
  Builder& b = nest.b;
  Frame& frame = nest.frame;
  const int group = nest.program.abreast;
  Value* begin = frame.piece_word(offsetof(Piece, begin));
  Value* each = frame.extent(1);
  Value* first = b.CreateUDiv(begin, each);
  Value* room = b.larger(b.CreateSub(frame.piece_word(offsetof(Piece, end)), begin), b.word(0));
  Value* groups = b.CreateSelect(b.CreateICmpEQ(b.CreateMul(first, each), begin),
                                 b.CreateUDiv(b.CreateUDiv(room, each), b.word(group)), b.word(0));
  Value* passes = b.CreateMul(groups, b.word(group));
  b.loop(first, b.CreateAdd(first, passes), group, [&](Value* pass) {
    const Scope root = Scope(frame).bind_none();
    b.loop(b.word(0), each, 1, [&](Value* at) {
      const Scope shared = root.bind(1, at);
      std::vector<Scope> points;
      points.reserve(group);
      for (int k = 0; k < group; ++k)
        points.push_back(shared.bind(0, b.CreateNSWAdd(pass, b.word(k))));
      write_together(nest, points);
    });
  });
  return b.CreateAdd(begin, b.CreateMul(passes, each));
}

}  // namespace indexjit::cpu
