#include "compiler/passes/tabulate.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "compiler/passes/expand.h"
#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

/// With fewer values read, the further stage costs more than it saves.
constexpr std::int64_t kMinReads = 1 << 15;
/// How often each entry must be read, on average.
constexpr std::int64_t kMinUses = 3;
/// For all tables together.
constexpr std::int64_t kMaxBytes = std::int64_t{64} << 20;
/// The search takes quadratic time.
constexpr std::size_t kMaxNodes = 128;

// Picoseconds for each value, roughly: in vectors, and one at a time.
constexpr std::int64_t kVectorCost = 12;
constexpr std::int64_t kScalarCost = 60;
constexpr std::int64_t kScatteredCost = 400;
constexpr std::int64_t kQuotientCost = 100;
/// What a table must save at each read, and what it must if its entries are wider than the inputs.
constexpr std::int64_t kMinSaving = 100;
constexpr std::int64_t kMinScalarSaving = 300;
constexpr std::int64_t kWideningFactor = 3;
/// A walk over segments hides much of its arithmetic behind its reads, so with fewer uses a table
/// must save so many times more.
constexpr std::int64_t kManyUses = 8, kStreamingFactor = 3;

using Stage = Pipeline::Stage;

/// What a node is to one lookup.
enum class Tie : std::uint8_t {
  Free,      ///< It varies along none of the lookup's axes, and can be worked out beforehand.
  Key,       ///< The lookup, or an equal one.
  Function,  ///< Made of free nodes, and of loads at the key.
  Other,
};

/// The functions of one lookup of a stage.
class Functions {
 public:
  /// Equal nodes have equal `classes`.
  Functions(const Pipeline& pipeline, const Stage& stage, int key, std::span<const int> classes)
      : stage_(stage), key_(key), axes_(dependencies(stage.nodes)), voids_(voidable(stage.nodes)) {
    for (int id = 0; id < std::ssize(stage.nodes); ++id)
      ties_.push_back(classes[id] == classes[key] ? Tie::Key : tie_of(pipeline, id));
  }

  /// A function that the stage needs as it is, and that is worth a table of at most so many bytes.
  [[nodiscard]] int worthwhile(std::int64_t most_bytes) const {
    const std::vector<bool> needed = needed_nodes(stage_.nodes, stage_.stores);
    std::vector<bool> outermost(ties_.size());
    std::vector<bool> in_index(ties_.size());
    for (const Store& store : stage_.stores) outermost[store.value] = true;
    for (std::size_t id = 0; id < ties_.size(); ++id) {
      in_index[id] = stage_.nodes[id].op == Op::Lookup;
      if (needed[id] && ties_[id] != Tie::Function)
        stage_.nodes[id].for_each_input([&](int input) { outermost[input] = true; });
    }
    in_index = with_inputs(stage_.nodes, std::move(in_index));
    for (int id = 0; id < std::ssize(ties_); ++id) {
      if (ties_[id] == Tie::Function && outermost[id] && !in_index[id] && pays(id, most_bytes))
        return id;
    }
    return -1;
  }

  /// The key's axes become one, which is the last of them.
  [[nodiscard]] int key_axis() const { return static_cast<int>(std::bit_width(axes_[key_])) - 1; }
  [[nodiscard]] Shape shape_of(int function) const {
    Shape shape = extents_along(axes_[function] & ~axes_[key_]);
    shape[key_axis()] = stage_.nodes[key_].bound;
    return shape;
  }

  /// The function and all that it is made of, but for the key.
  [[nodiscard]] std::vector<bool> parts_of(int function) const {
    std::vector<bool> parts(ties_.size());
    parts[function] = true;
    for (int id = function; id >= 0; --id) {
      if (!parts[id]) continue;
      stage_.nodes[id].for_each_input([&](int input) { parts[input] = ties_[input] != Tie::Key; });
    }
    return parts;
  }

  /// A stage without stores, whose last node is the function at every value of the key.
  [[nodiscard]] Stage evaluation(int function) const {
    Stage front{.extents = shape_of(function)};
    const std::vector<bool> wanted = parts_of(function);
    std::vector<int> ids(wanted.size(), -1);
    for (int id = 0; id <= function; ++id) {
      if (!wanted[id]) continue;
      Node node = stage_.nodes[id];
      std::erase_if(node.form.lookups, [&](const Term& term) {
        if (ties_[term.id] == Tie::Key) add_term(node.form.axes, key_axis(), term.coefficient);
        return ties_[term.id] == Tie::Key;
      });
      node.for_each_input([&](int& input) { input = ids[input]; });
      // The stage itself reports a bad index, after those that come before it.
      if (node.op == Op::Lookup && node.can_fail()) node.mode = Mode::Clip;
      node.check = -1;
      ids[id] = static_cast<int>(front.nodes.size());
      front.nodes.push_back(std::move(node));
    }
    return front;
  }

 private:
  [[nodiscard]] Tie tie_of(const Pipeline& pipeline, int id) const {
    const Node& node = stage_.nodes[id];
    const bool is_free = (axes_[id] & axes_[key_]) == 0;
    bool fits = node.op != Op::Load || stays_inside(pipeline, stage_, node.operand, node.form);
    node.for_each_input([&](int input) { fits = fits && ties_[input] != Tie::Other; });
    for (const Term& term : node.form.axes) fits = fits && (axes_[key_] & axis_bit(term.id)) == 0;
    for (const int input : {node.a, node.b, node.c})
      fits = fits && (input < 0 || ties_[input] != Tie::Key);
    if (!fits || (is_free && voids_[id]) || node.dtype.kind == Kind::Opaque) return Tie::Other;
    if (node.op == Op::Lookup) {
      // `x[p[i]]` must check the entries of `p` that it reads, where `x[p][i]` checks all, apart.
      if (node.bound.value_or(0) == 0 || voids_[id]) return Tie::Other;
      return is_free ? Tie::Free : node.check < 0 ? Tie::Function : Tie::Other;
    }
    // A table's entry is void just where the key is.
    const bool plain = node.op == Op::Constant || node.op == Op::Load ||
                       (node.op == Op::Select ? !voids_[id] || ties_[node.c] == Tie::Function
                                              : node.op >= Op::Detach);
    return !plain || node.can_fail() ? Tie::Other : is_free ? Tie::Free : Tie::Function;
  }

  [[nodiscard]] Shape extents_along(AxisSet along) const {
    Shape extents = stage_.extents;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if ((along & axis_bit(axis)) == 0) extents[axis] = 1;
    }
    return extents;
  }

  [[nodiscard]] bool pays(int function, std::int64_t most_bytes) const {
    const std::int64_t size = stage_.nodes[function].dtype.size;
    const std::int64_t reads = product(extents_along(axes_[function])).value();
    const std::int64_t keys = product(extents_along(axes_[key_])).value();
    const std::int64_t bound = stage_.nodes[key_].bound.value();
    if (reads < kMinReads || bound > keys / kMinUses || reads / keys * bound > most_bytes / size)
      return false;

    int last = static_cast<int>(std::bit_width(axes_[function])) - 1;
    while (stage_.extents[last].is(1)) --last;
    const bool scalar = (axes_[key_] & axis_bit(last)) != 0;
    // A loop over segments works out a scalar only once for each anyway.
    const bool by_segment = is_segment_number(stage_.nodes, key_);
    if (scalar && by_segment) return false;
    const Stage front = evaluation(function);
    const std::vector<Node> nodes =
        expand_operations({.extents = front.extents, .nodes = front.nodes}).nodes;
    const std::vector<AxisSet> axes = dependencies(nodes);
    std::int64_t saving = scalar ? -kScatteredCost : 0;
    std::int64_t loaded_bytes = 0;
    for (std::size_t id = 0; id < nodes.size(); ++id) {
      const Node& node = nodes[id];
      if ((axes[id] & axis_bit(key_axis())) == 0) continue;
      if (node.op == Op::Load) {
        const bool picks = std::ranges::any_of(node.form.lookups, [&](const Term& term) {
          return (axes[term.id] & axis_bit(last)) != 0;
        });
        saving += scalar || picks ? kScatteredCost : 0;
        loaded_bytes += node.dtype.size;
      } else if (scalar || (axes[id] & axis_bit(last)) != 0) {
        saving += (scalar ? kScalarCost : kVectorCost) + row_of(node.op).cost +
                  (node.op == Op::Divide ? kQuotientCost : 0);
      }
    }
    if (by_segment && bound > keys / kManyUses) saving /= kStreamingFactor;
    return saving >=
           (scalar ? kMinScalarSaving : kMinSaving) * (size > loaded_bytes ? kWideningFactor : 1);
  }

  const Stage& stage_;
  int key_;
  std::vector<AxisSet> axes_;
  std::vector<bool> voids_;
  std::vector<Tie> ties_;
};

/// Has the checks of those nodes made apart, if no store needs them any more.
void release_checks(Stage& stage, const std::vector<bool>& moved) {
  std::vector<Node> plain = stage.nodes;
  forget_checks(plain);
  const std::vector<bool> needed = needed_nodes(plain, stage.stores);
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!moved[id] || needed[id] || stage.nodes[id].check < 0) continue;
    Check& check = stage.checks[std::exchange(stage.nodes[id].check, -1)];
    check.within = check.covered = false;
  }
}

/// A stage to put in front of `stage`, which this changes to match.
std::optional<Stage> tabulate(Pipeline& pipeline, Stage& stage, std::int64_t& bytes_left) {
  // Twins make checks that their nodes don't name.
  if (product(stage.extents).value_or(0) < kMinReads || stage.nodes.size() > kMaxNodes ||
      std::ranges::any_of(stage.stores, &Store::twins))
    return {};
  std::vector<Node> merged = stage.nodes;
  forget_checks(merged);
  const std::vector<int> classes = merge_equal_nodes(merged, std::vector(merged.size(), true));
  const std::vector<AxisSet> axes = dependencies(stage.nodes);
  for (int key = 0; key < std::ssize(stage.nodes); ++key) {
    if (stage.nodes[key].op != Op::Lookup || stage.nodes[key].bound.value_or(0) < 2 ||
        axes[key] == 0 || std::ranges::find(classes, classes[key]) != classes.begin() + key)
      continue;
    const Functions functions(pipeline, stage, key, classes);
    const int function = functions.worthwhile(bytes_left);
    if (function < 0) continue;

    Stage front = functions.evaluation(function);
    const OperandType type = dense(stage.nodes[function].dtype, front.extents);
    bytes_left -= product(type.shape).value() * type.dtype.size;
    Access table{pipeline.add({.type = type, .use = Buffer::Use::Scratch, .purpose = "table"}),
                 type.dtype, identity_form(type)};
    front.stores.push_back(
        {.destination = table, .value = static_cast<int>(front.nodes.size()) - 1});
    std::erase_if(table.form.axes,
                  [&](const Term& term) { return term.id == functions.key_axis(); });
    table.form.lookups = {{key, type.strides[functions.key_axis()]}};
    const std::vector<bool> moved = functions.parts_of(function);
    stage.nodes[function] = {
        .op = Op::Load, .dtype = type.dtype, .operand = table.operand, .form = table.form};
    release_checks(stage, moved);
    return front;
  }
  return {};
}

}  // namespace

Pipeline tabulate_functions(Pipeline pipeline) {
  std::int64_t bytes_left = kMaxBytes;
  for (auto stage = pipeline.stages.begin(); stage != pipeline.stages.end(); ++stage) {
    while (auto front = tabulate(pipeline, *stage, bytes_left))
      stage = pipeline.stages.insert(stage, std::move(*front)) + 1;
    // A later stage in front would read its inputs after they may have been written over.
    if (writes_to_caller(pipeline, *stage)) break;
  }
  return pipeline;
}

}  // namespace indexjit
