#include "compiler/passes/masked.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "compiler/passes/joining.h"

namespace indexjit {
namespace {

using Stage = Pipeline::Stage;

/// With fewer points, working this out takes longer than the list does.
constexpr std::int64_t kMinPoints = 1 << 12;
/// An expression is worked out for the points that the mask leaves out too.
constexpr std::size_t kMostAddedNodes = 12;

bool is_written(std::span<const Stage> stages, int buffer) {
  return std::ranges::any_of(stages, [&](const Stage& stage) {
    return std::ranges::count(stage.stores, buffer, &Store::buffer) > 0;
  });
}

bool lists_positions(const Pipeline& pipeline, std::size_t at) {
  const Stage& stage = pipeline.stages[at];
  const Store& store = stage.stores[0];
  if (store.count < 0 || product(stage.extents).value_or(0) < kMinPoints) return false;
  const Node& value = stage.nodes[store.value];
  return value.op == Op::Coordinate && value.form == flat_form(stage.extents) &&
         pipeline.buffers[store.buffer()].use == Buffer::Use::Scratch &&
         !is_written(std::span(pipeline.stages).subspan(at + 1), store.buffer());
}

bool is_cheap(const Node& node) {
  const OpRow& row = row_of(node.op);
  const bool plain = row.elementwise || node.op == Op::Cast || node.op == Op::Select;
  return plain && !row.divides && row.cost == 0 && node.op != Op::Exp && node.op != Op::Log;
}

bool suits_packing(DType dtype) { return dtype.kind != Kind::Opaque && !is_complex(dtype); }

/// What a node of a later stage has to do with the list.
struct Part {
  enum class Kind : std::uint8_t {
    Other,
    Constant,
    Entry,  ///< A load of the list.
    Place,  ///< An entry as an index.
    Value,  ///< Follows from the elements at one place.
  };
  Kind kind = Kind::Other;
  int entry = -1;  ///< The load that it comes from.
  int twin = -1;   ///< The same value as a node of the mask's own stage.
};

/// Translates what later stages read through a list into nodes of the stage that makes it.
class Translation {
 public:
  Translation(const Pipeline& pipeline, std::size_t at)
      : stage(pipeline.stages[at]), pipeline_(pipeline), at_(at), first_(stage.nodes.size()) {}

  /// Nothing if one of the nodes has another use for the positions. The `roots` count as used.
  std::optional<std::vector<Part>> add(const std::vector<Node>& nodes, std::span<const int> roots) {
    std::vector<Part> parts;
    bool fits = true;
    const auto use = [&](int id) {
      fits = fits && parts[id].kind != Part::Kind::Entry && parts[id].kind != Part::Kind::Place;
      if (parts[id].kind == Part::Kind::Value) outermost.insert(parts[id].twin);
    };
    std::vector<bool> follows;
    for (const Node& node : nodes) {
      parts.push_back(part_of(nodes, parts));
      if (parts.back().kind == Part::Kind::Other) node.for_each_input(use);
      bool from_list = parts.back().kind == Part::Kind::Entry;
      node.for_each_input([&](int input) { from_list = from_list || follows[input]; });
      follows.push_back(from_list);
      // If another thread clears part of the mask, the end of the list holds anything.
      fits = fits && !(from_list && node.op == Op::Lookup && node.proven);
    }
    std::ranges::for_each(roots, use);
    return fits ? std::optional(std::move(parts)) : std::nullopt;
  }

  /// The offsets, by the mask's axes, of a form that has nothing but a place and follows the mask.
  [[nodiscard]] std::optional<Form> beside_mask(const Form& form, DType dtype,
                                                std::span<const Part> parts) const {
    if (!form.axes.empty() || form.lookups.size() != 1 || !suits_packing(dtype) ||
        parts[form.lookups[0].id].kind != Part::Kind::Place ||
        !form.lookups[0].coefficient.is(dtype.size))
      return {};
    const Form place{form.constant, {{0, dtype.size}}};
    return substitute(place, std::array{flat_form(stage.extents)});
  }

  Stage stage;
  std::set<int> loads;      ///< Twins.
  std::set<int> outermost;  ///< The twins of the values that something else uses.

 private:
  /// Of the first node that has no part yet.
  Part part_of(const std::vector<Node>& nodes, std::span<const Part> parts) {
    const Node& node = nodes[parts.size()];
    if (node.op == Op::Constant) return {Part::Kind::Constant};
    if (node.op == Op::Load && node.operand == stage.stores[0].destination.operand)
      return {Part::Kind::Entry, static_cast<int>(std::ranges::find(nodes, node) - nodes.begin())};
    if (node.op == Op::Lookup && parts[node.a].kind == Part::Kind::Entry && !node.can_fail() &&
        node.bound == product(stage.extents))
      return {Part::Kind::Place, parts[node.a].entry};
    if (node.op == Op::Load) return loaded(node, parts);
    return is_cheap(node) && suits_packing(node.dtype) ? computed(node, nodes, parts) : Part{};
  }

  Part loaded(Node load, std::span<const Part> parts) {
    std::optional<Form> form = beside_mask(load.form, load.dtype, parts);
    if (!form || is_yet_to_be_made(static_cast<int>(load.operand.value())) ||
        !stays_inside(pipeline_, stage, load.operand, *form))
      return {};
    const int entry = parts[load.form.lookups[0].id].entry;
    load.form = std::move(*form);
    return {Part::Kind::Value, entry, *loads.insert(twin_of(std::move(load))).first};
  }

  Part computed(Node node, const std::vector<Node>& nodes, std::span<const Part> parts) {
    std::set<int> entries;
    bool fits = stage.nodes.size() < first_ + kMostAddedNodes &&
                (node.c < 0 || parts[node.c].kind == Part::Kind::Value);
    node.for_each_input([&](int input) {
      if (parts[input].kind == Part::Kind::Value) entries.insert(parts[input].entry);
      fits = fits && (parts[input].kind == Part::Kind::Value || nodes[input].op == Op::Constant);
    });
    if (!fits || entries.size() != 1) return {};
    node.for_each_input([&](int& input) {
      input = parts[input].twin >= 0 ? parts[input].twin : twin_of(nodes[input]);
    });
    return {Part::Kind::Value, *entries.begin(), twin_of(std::move(node))};
  }

  [[nodiscard]] bool is_yet_to_be_made(int buffer) const {
    return pipeline_.buffers[buffer].is_new() &&
           is_written(std::span(pipeline_.stages).subspan(at_), buffer);
  }

  int twin_of(Node node) {
    const auto found = std::ranges::find(stage.nodes, node);
    if (found != stage.nodes.end()) return static_cast<int>(found - stage.nodes.begin());
    return NodeList(stage.nodes).add(std::move(node));
  }

  const Pipeline& pipeline_;
  std::size_t at_, first_;
};

std::vector<int> roots_of(const Stage& stage) {
  std::vector<int> roots;
  for (const Store& store : stage.stores) {
    roots.push_back(store.value);
    if (store.condition >= 0) roots.push_back(store.condition);
    for (const Term& term : store.destination.form.lookups) roots.push_back(term.id);
  }
  return roots;
}

/// The nodes of a later stage, or of one of its checks.
struct Reader {
  std::vector<Node>* nodes;
  std::vector<Part> parts;
};

/// Makes the nodes load the value `kept` from a list that has items of that type. The other values
/// that the positions led to have no use by then, and become constants.
void load_kept(const Reader& reader, int kept, const Access& list) {
  std::vector<Node>& nodes = *reader.nodes;
  const std::vector<Node> before = nodes;
  const auto narrow = [&](Int& bytes) { bytes = floor_divide(bytes, i64.size) * list.dtype.size; };
  std::vector<bool> stale(nodes.size());
  for (std::size_t id = 0; id < nodes.size(); ++id) {
    const Part& part = reader.parts[id];
    if (part.kind == Part::Kind::Value && part.twin == kept) {
      Form form = before[part.entry].form;
      narrow(form.constant);
      for (Term& term : form.axes) narrow(term.coefficient);
      for (Term& term : form.lookups) narrow(term.coefficient);
      nodes[id] = {.op = Op::Load, .dtype = list.dtype, .operand = list.operand, .form = form};
      continue;
    }
    stale[id] = part.kind == Part::Kind::Entry;
    before[id].for_each_input([&](int input) { stale[id] = stale[id] || stale[input]; });
    if (stale[id]) nodes[id] = {.op = Op::Constant, .dtype = native(before[id].dtype)};
  }
}

/// Lets the list at this place hold values, if it can.
void keep_values(Pipeline& pipeline, std::size_t at) {
  const int buffer = pipeline.stages[at].stores[0].buffer();
  Translation translation(pipeline, at);
  std::vector<Reader> readers;
  const auto add = [&](std::vector<Node>& nodes, std::span<const int> roots) {
    auto parts = translation.add(nodes, roots);
    if (parts) readers.push_back({&nodes, std::move(*parts)});
    return parts.has_value();
  };
  for (Stage& later : std::span(pipeline.stages).subspan(at + 1)) {
    if (!reads(later, buffer)) continue;
    if (!add(later.nodes, roots_of(later))) return;
    for (Check& check : later.checks) {
      if (!add(check.statement.nodes, {})) return;
    }
  }
  const std::set<int>& choice =
      translation.outermost.size() == 1 ? translation.outermost : translation.loads;
  if (choice.size() != 1) return;

  Store& store = translation.stage.stores[0];
  store.value = *choice.begin();
  store.destination.dtype = native(translation.stage.nodes[store.value].dtype);
  store.compact_stride = store.destination.dtype.size;
  Buffer& list = pipeline.buffers[buffer];
  list.type = dense(store.destination.dtype, list.type.shape);
  list.purpose = "chosen";
  for (const Reader& reader : readers) load_kept(reader, store.value, store.destination);
  pipeline.stages[at] = std::move(translation.stage);
}

/// Whether the last stage takes each entry of the list before it once, and does nothing else.
bool ends_with_one_pass(const Pipeline& pipeline) {
  if (pipeline.stages.size() < 2) return false;
  const Stage& list = pipeline.stages.end()[-2];
  const Stage& last = pipeline.stages.back();
  return lists_positions(pipeline, pipeline.stages.size() - 2) && last.stores.size() == 1 &&
         last.checks.empty() && last.requirements.empty() && last.stores[0].condition < 0 &&
         last.stores[0].listing == Listing::None && last.stores[0].start == Start::Given &&
         last.extents == Shape{pipeline.counts[list.stores[0].count].variable};
}

/// Lets the compaction before the last stage do that one's work, if it can.
void merge_last_stage(Pipeline& pipeline) {
  const Stage& last = pipeline.stages.back();
  const Store& written = last.stores[0];
  const std::size_t at = pipeline.stages.size() - 2;
  Translation translation(pipeline, at);
  const auto parts = translation.add(last.nodes, std::array{written.value});
  const auto takes_entries_in_turn = [&](const Part& part) {
    return last.nodes[part.entry].form == Form{0, {{0, i64.size}}};
  };
  if (!parts || (*parts)[written.value].kind != Part::Kind::Value ||
      !takes_entries_in_turn((*parts)[written.value]))
    return;
  const Access& to = written.destination;
  const Buffer& destination = pipeline.buffers[written.buffer()];
  Store& store = translation.stage.stores[0];
  if (const auto form = translation.beside_mask(to.form, to.dtype, *parts)) {
    if (!takes_entries_in_turn((*parts)[to.form.lookups[0].id]) || destination.is_new()) return;
    store = {.combine = written.combine,
             .destination = {to.operand, to.dtype, *form},
             .condition = store.condition,
             .aliased = written.aliased};
    pipeline.counts.pop_back();
  } else if (destination.use == Buffer::Use::Result && written.combine == Combine::Set &&
             destination.type.shape == last.extents && !destination.zeroed &&
             to.form == identity_form(destination.type) &&
             !is_written(std::span(pipeline.stages).first(at), written.buffer())) {
    store.destination = {.operand = to.operand, .dtype = to.dtype};
    store.compact_stride = to.dtype.size;
  } else {
    return;
  }
  store.value = (*parts)[written.value].twin;
  pipeline.stages.pop_back();
  pipeline.stages.back() = std::move(translation.stage);
}

}  // namespace

Pipeline keep_masked_values(Pipeline pipeline) {
  for (std::size_t at = 0; at < pipeline.stages.size(); ++at) {
    if (lists_positions(pipeline, at)) keep_values(pipeline, at);
  }
  return pipeline;
}

Pipeline drop_masked_lists(Pipeline pipeline) {
  if (ends_with_one_pass(pipeline)) merge_last_stage(pipeline);
  return keep_masked_values(std::move(pipeline));
}

}  // namespace indexjit
