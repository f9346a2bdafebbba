#include "compiler/passes/pack.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

namespace indexjit {
namespace {

/// With fewer points, the further stages cost more than they save.
constexpr std::int64_t kMinPoints = 1 << 15;
/// How often each element of a destination must be updated, on average.
constexpr std::int64_t kMinUpdates = 8;
/// Elements this far apart lie in different cache lines.
constexpr std::int64_t kFarBytes = 64;
/// A narrower row gains little from vectors.
constexpr std::int64_t kMinVectorRow = 4;
/// A larger copy makes a trip through memory.
constexpr std::int64_t kCachedBytes = std::int64_t{16} << 20;
constexpr std::size_t kMaxAxes = 16;
/// For all copies together.
constexpr std::int64_t kMaxBytes = std::int64_t{192} << 20;

using Stage = Pipeline::Stage;

/// All that an access can reach, with an axis for each of its terms, and the row's axes last.
struct Table {
  Int operand;
  DType word;  ///< An unsigned integer as wide as an element.
  Int start;
  Shape shape{};
  Shape strides{};

  [[nodiscard]] std::int64_t elements() const { return product(shape).value(); }
  [[nodiscard]] std::int64_t bytes() const { return elements() * word.size; }
  [[nodiscard]] Access access() const {
    Form form = identity_form({.shape = shape, .strides = strides});
    form.constant = start;
    return {operand, word, std::move(form)};
  }

  friend bool operator==(const Table&, const Table&) = default;
};

/// An access to strided rows.
struct Strided {
  Table table;
  /// For each of the table's axes, the stage's axis that runs along it, or with true, the lookup.
  std::vector<std::pair<int, bool>> drivers{};

  /// The same access, to a dense copy of the table.
  [[nodiscard]] Form in_copy() const {
    const Shape strides = dense_strides(table.shape, table.word.size);
    Form form;
    for (std::size_t axis = 0; axis < drivers.size(); ++axis) {
      const auto [id, is_lookup] = drivers[axis];
      add_term(is_lookup ? form.lookups : form.axes, id, strides[axis]);
    }
    return form;
  }
};

/// A load of strided rows.
struct Reader {
  std::size_t stage;
  int node;
  Strided rows;
  std::int64_t worth;  ///< How many elements a copy may have, for this load alone to repay it.
};

bool is_known(const Shape& numbers) { return std::ranges::all_of(numbers, &Int::known); }

/// Finds the accesses of one stage whose rows are strided.
class Survey {
 public:
  Survey(const Pipeline& pipeline, std::size_t at)
      : pipeline_(pipeline), at_(at), stage_(pipeline.stages[at]) {
    if (product(stage_.extents).value_or(0) < kMinPoints ||
        std::ranges::any_of(stage_.stores, &Store::twins))
      return;
    int row = static_cast<int>(stage_.extents.size()) - 1;
    while (stage_.extents[row].is(1)) --row;
    axes_ = dependencies(stage_.nodes);
    if (row == 0 || looks_up_along(stage_.nodes, axes_, row)) return;
    row_ = row;
    needed_ = needed_nodes(stage_.nodes, stage_.stores);
  }

  /// None if a destination is strided too, since the loops then go column by column.
  void add_readers(std::vector<Reader>& readers) const {
    const auto suits = [&](const Store& store) {
      return is_dense(store.destination.form, store.destination.dtype);
    };
    if (row_ < 0 || !std::ranges::all_of(stage_.stores, suits)) return;
    for (int id = 0; id < std::ssize(needed_); ++id) {
      if (auto reader = reader_at(id)) readers.push_back(std::move(*reader));
    }
  }

  /// The destination, if it is worth a copy, and all rows that are read can be dense too.
  [[nodiscard]] std::optional<Strided> destination() const {
    const Store& store = stage_.stores[0];
    if (row_ < 0 || stage_.stores.size() > 1 || store.aliased ||
        row_of(store.combine).identity == Identity::None || is_narrow())
      return {};
    std::optional<Strided> rows = strided(store.destination);
    if (!rows || rows->table.elements() > product(stage_.extents).value() / kMinUpdates) return {};
    for (int id = 0; id < std::ssize(needed_); ++id) {
      const Node& node = stage_.nodes[id];
      if (!needed_[id] || node.op != Op::Load || is_dense(node.form, node.dtype)) continue;
      const std::optional<Reader> reader = reader_at(id);
      if (!reader || reader->worth < reader->rows.table.elements()) return {};
    }
    return rows;
  }

 private:
  [[nodiscard]] bool is_narrow() const { return stage_.extents[row_].value() < kMinVectorRow; }
  [[nodiscard]] bool is_dense(const Form& form, DType dtype) const {
    const Int stride = form.coefficient(row_);
    return stride.is(0) || stride.is(dtype.size);
  }

  [[nodiscard]] std::optional<Strided> strided(const Access& access) const {
    const auto& [operand, dtype, form] = access;
    if (form.lookups.empty() || std::abs(form.coefficient(row_).value_or(0)) <= dtype.size ||
        dtype.size > 8 || !std::has_single_bit(dtype.size) || !form.constant.known())
      return {};
    if (pipeline_.buffers[operand.value()].use != Buffer::Use::Argument ||
        !stays_inside(pipeline_, stage_, operand, form))
      return {};

    Strided rows{.table = {operand, DType(Kind::UInt, dtype.size), form.constant}};
    const auto add = [&](const Term& term, bool is_lookup) {
      rows.table.shape.push_back(is_lookup ? stage_.nodes[term.id].bound : stage_.extents[term.id]);
      rows.table.strides.push_back(term.coefficient);
      rows.drivers.emplace_back(term.id, is_lookup);
    };
    AxisSet indexed = 0;
    for (const Term& term : form.lookups) indexed |= axes_[term.id];
    const auto first_of_row = static_cast<int>(std::bit_width(indexed));
    for (const Term& term : form.axes) {
      if (term.id < first_of_row) add(term, false);
    }
    // The copy transposes best if the finest of these comes last.
    std::vector<Term> lookups = form.lookups;
    std::ranges::stable_sort(lookups, std::greater{}, [](const Term& term) {
      return std::abs(term.coefficient.value_or(0));
    });
    for (const Term& term : lookups) add(term, true);
    for (const Term& term : form.axes) {
      if (term.id >= first_of_row) add(term, false);
    }
    const Table& table = rows.table;
    if (table.shape.size() > kMaxAxes || !is_known(table.shape) || !is_known(table.strides) ||
        table.elements() == 0 || table.elements() > kMaxBytes / dtype.size)
      return {};
    return rows;
  }

  [[nodiscard]] std::optional<Reader> reader_at(int id) const {
    const Node& load = stage_.nodes[id];
    if (!needed_[id] || load.op != Op::Load) return {};
    std::optional<Strided> rows = strided({load.operand, load.dtype, load.form});
    if (!rows) return {};
    const Store& store = stage_.stores[0];
    // Vectors can pick from a row with a short step, unless it is summed.
    const bool slow = std::abs(load.form.coefficient(row_).value()) >= kFarBytes ||
                      store.destination.form.coefficient(row_).is(0);
    if (is_narrow() && !slow) return {};
    const bool only_copied = store.combine == Combine::Set && store.value == id;
    const bool gains_less = only_copied || rows->table.bytes() > kCachedBytes;
    const int least_uses = (slow ? 1 : 4) * (is_narrow() ? 2 : 1) * (gains_less ? 2 : 1);
    std::int64_t reads = 1;
    for (int axis = 0; axis <= row_; ++axis)
      reads *= (axes_[id] & axis_bit(axis)) != 0 ? stage_.extents[axis].value() : 1;
    // A reduction makes no temporary of the size of its values.
    if (pipeline_.buffers[store.buffer()].totals && rows->table.elements() > reads / 2) return {};
    return Reader{at_, id, std::move(*rows), reads / least_uses};
  }

  const Pipeline& pipeline_;
  std::size_t at_;
  const Stage& stage_;
  int row_ = -1;  ///< The last axis that is longer than 1, if the stage may gain from any copy.
  std::vector<AxisSet> axes_;
  std::vector<bool> needed_;
};

std::size_t first_write(const Pipeline& pipeline) {
  std::size_t at = 0;
  while (at < pipeline.stages.size() && !writes_to_caller(pipeline, pipeline.stages[at])) ++at;
  return at;
}

/// Puts a stage in that copies `from`, which has the table's shape, and returns its destination.
Access insert_copy(Pipeline& pipeline, std::size_t place, const Table& table, Access from) {
  const OperandType type = dense(table.word, table.shape);
  Access to{pipeline.add({.type = type, .use = Buffer::Use::Scratch, .purpose = "rows"}),
            table.word, identity_form(type)};
  Stage stage{.extents = table.shape};
  stage.stores.push_back({.destination = to, .value = NodeList(stage.nodes).load(std::move(from))});
  pipeline.stages.insert(pipeline.stages.begin() + static_cast<std::ptrdiff_t>(place),
                         std::move(stage));
  return to;
}

/// Only where the last stage is the one write: that of another line might overlap what it reads.
/// Returns the bytes that the copies take.
std::int64_t pack_destination(Pipeline& pipeline) {
  const std::size_t last = first_write(pipeline);
  if (last + 1 != pipeline.stages.size()) return 0;
  const std::optional<Strided> rows = Survey(pipeline, last).destination();
  if (!rows || 2 * rows->table.bytes() > kMaxBytes) return 0;
  const Table& table = rows->table;
  // Other threads may be writing the elements that this call leaves alone. So those are told by a
  // second copy, and not by the destination.
  const Access before = insert_copy(pipeline, last, table, table.access());
  const Access after = insert_copy(pipeline, last + 1, table, before);
  Access& destination = pipeline.stages.back().stores[0].destination;
  destination.operand = after.operand;
  destination.form = rows->in_copy();

  Stage back{.extents = table.shape};
  NodeList nodes(back.nodes);
  const int value = nodes.load(after);
  const int changed = nodes.apply(Op::NotEqual, value, nodes.load(before));
  back.stores.push_back({.destination = table.access(), .value = value, .condition = changed});
  pipeline.stages.push_back(std::move(back));
  return 2 * table.bytes();
}

}  // namespace

Pipeline pack_tables(Pipeline pipeline) {
  std::int64_t bytes_left = kMaxBytes - pack_destination(pipeline);
  std::vector<Reader> readers;
  for (std::size_t at = 0; at < pipeline.stages.size(); ++at)
    Survey(pipeline, at).add_readers(readers);
  while (!readers.empty()) {
    const Table table = readers[0].rows.table;
    // Arguments are read before anything is written.
    const std::size_t place = std::min(readers[0].stage, first_write(pipeline));
    const auto own = std::ranges::stable_partition(
        readers, [&](const Reader& reader) { return reader.rows.table != table; });
    std::int64_t unpaid = table.elements();
    for (const Reader& reader : own) unpaid -= std::min(reader.worth, unpaid);
    if (unpaid == 0 && table.bytes() <= bytes_left) {
      bytes_left -= table.bytes();
      const Access copy = insert_copy(pipeline, place, table, table.access());
      for (Reader& reader : readers) ++reader.stage;
      for (const Reader& reader : own) {
        Node& load = pipeline.stages[reader.stage].nodes[reader.node];
        load.operand = copy.operand;
        load.form = reader.rows.in_copy();
      }
    }
    readers.erase(own.begin(), own.end());
  }
  return pipeline;
}

}  // namespace indexjit
