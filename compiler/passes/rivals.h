// The gradients of stores whose writers meet in one element and don't just add up: `set`, where the
// last one gets all; `min` and `max`, where the winners share; and `multiply`.
#pragma once

#include <map>

#include "compiler/ir/open_strides.h"
#include "compiler/ir/wire.h"
#include "compiler/passes/shares.h"

namespace indexjit {

/// Whether two points of a stage may reach the same element through `form`.
bool may_meet(const Shape& extents, const Form& form);
/// The place in `to` of the element that `form` reaches in `from`.
Access same_place(const Pipeline& pipeline, const Form& form, int from, int to);

/// Adds to `backward` the stages that find out about each element's writers.
class Rivals {
 public:
  Rivals(const Pipeline& forward, Pipeline& backward, OpenStrides& strides)
      : forward_(forward), backward_(backward), strides_(strides) {}

  /// A writer's part of `share`, which is the gradient of the element that it writes.
  Share part_of_writer(const Pipeline::Stage& stage, const Store& store, NodeList& nodes,
                       Share share);
  /// The same for what the destination of `min`, `max` or `multiply` held before, at `place`.
  Wire part_of_old_value(const Store& store, const Form& place, Wire upstream);

 private:
  /// For extremes, `result` and how many equal it. For products, that of the factors other than
  /// zero, how many are zero, and the sum of those, which is 0 but has a gradient.
  struct Summary {
    int result, count, zeros = -1;
  };

  const Summary& summary_of(const Store& store);
  int add_buffer(int like, DType dtype, const char* purpose);
  /// to[...] = value(old), where `old` is what the caller's buffer `like` held, and else absent.
  void initialise(int to, int like,
                  const std::function<Wire(NodeList&, std::optional<Wire> old)>& value);
  /// Repeats each store into `like`, with `value(stored, form)`, into `to`.
  void replay(int to, int like, Combine how, const std::function<Wire(Wire, const Form&)>& value);
  Wire load(NodeList& nodes, const Form& form, int from, int buffer);
  int survives(const Pipeline::Stage& stage, const Store& store, NodeList& nodes);

  const Pipeline& forward_;
  Pipeline& backward_;
  OpenStrides& strides_;
  std::map<int, Summary> summaries_;
};

}  // namespace indexjit
