// Emits a program's nodes, each in the outermost loop where all of its axes have a value.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/llvm/elements.h"
#include "compiler/llvm/shuffles.h"

namespace indexjit::cpu {

/// Columns [first, last) of the row.
struct Band {
  Value* first;
  Value* last;
};

/// What stays the same throughout one kernel.
class Frame {
 public:
  Frame(Builder& builder, const Program& program);

  Builder& b;
  const Program& program;
  const BasicStatement<Argument>& statement;
  const std::vector<AxisSet> axes;  ///< Along which each node varies.

  Value* number(const Argument& argument);
  /// While this is set, numbers and addresses are loaded where they are used, not once at the
  /// start.
  bool in_place = false;
  Value* pinboard = nullptr;  ///< Memory that a long kernel writes values to, and never reads.
  Value* extent(int axis) { return number(statement.extents[axis]); }
  Value* array(const Argument& operand);

  /// If set, the part writes to a copy of the destination, whose offsets count from here.
  Value* copy = nullptr;

  /// A variable that lasts for the whole kernel call.
  llvm::AllocaInst* lasting(std::int64_t initial);

  Value* piece;
  /// A field of the `Job` or of the `Piece`, by its offset.
  Value* job_word(std::size_t offset);
  Value* piece_word(std::size_t offset);
  Value* piece_pointer(std::size_t offset);
  /// The columns that this kernel call covers.
  Band band();

  /// For a load that `shuffles`, its table as `look_up_bytes` wants it.
  std::map<int, ByteTable> byte_tables;

 private:
  Value* invariant(llvm::Type* type, Value* words, Value* index);

  llvm::IRBuilder<> entry_;  ///< Inserts where the kernel starts.
  Value* arguments_;
  Value* arrays_;
};

/// A node's value, and whether it is not void (null: always).
struct Cell {
  Number number;
  Value* valid = nullptr;
};

/// A row that a later position will need. Prefetching it a little with each column of the present
/// row keeps memory busy, where a burst would stall.
struct LaterRow {
  int node;  ///< -1 for the destination.
  Value* start;
  Value* step;  ///< Bytes for each column.
  std::int64_t most_step;
  Keep keep;
};

/// The values of a long function of one node, which were worked out for a block of positions.
struct Table {
  int input, output;
  const std::vector<bool>* inner;  ///< The nodes that nothing but the output needs.
  Value* origin;                   ///< Where the value of coordinates 0 would be.
  int width;                       ///< The values for each position.
};

/// The segments of the positions [first, last), as int32s.
struct Numbers {
  Value* origin;  ///< Where that of position 0 would be.
  Value *first, *last;
};

/// A point, or a vector of points along one axis, with only some axes bound so far.
class Scope {
 public:
  explicit Scope(Frame& frame);

  /// Also emits every node that has become ready.
  /// Only the lanes in `active`, if given, touch memory or can fail.
  [[nodiscard]] Scope bind(int axis, Value* coordinate, int lanes = 1,
                           Value* active = nullptr) const;
  /// As `bind`, but jumps to `otherwise` unless each new index is plainly in bounds,
  /// which leaves no work for negatives, modes and voids.
  [[nodiscard]] Scope bind_plain(int axis, Value* coordinate, llvm::BasicBlock* otherwise,
                                 int lanes = 1) const;
  /// Gives the program's walked node its value, and emits the nodes that need no more than that.
  [[nodiscard]] Scope enter_segment(Cell segment) const;
  /// The same for the statement's `head`. Its row may then be bound only within that head.
  [[nodiscard]] Scope enter_head(Value* head) const;
  /// Gives a node a value that was worked out elsewhere.
  [[nodiscard]] Scope given(int id, Cell cell) const;
  /// Emits the nodes that depend on no further axis.
  [[nodiscard]] Scope bind_none() const;
  /// Emits the wanted nodes whatever they depend on, since all that varies is `given`.
  [[nodiscard]] Scope bind_all() const;
  /// From here on, emits only the nodes in `wanted`, which must outlive the scope.
  [[nodiscard]] Scope only(const std::vector<bool>& wanted) const;
  /// From here on, lookups give some valid position instead of failing: good for prefetching.
  /// With `plain`, they don't even wrap negatives.
  [[nodiscard]] Scope speculative(bool plain) const;
  /// From here on, a lookup that may raise takes a branch to wrap a negative index.
  [[nodiscard]] Scope seldom_negative() const;
  /// From here on, `place` adds `bytes` to this very form, for lookups that were made elsewhere,
  /// and `step` for each point of the innermost axis.
  [[nodiscard]] Scope shifted(const Address& form, Value* bytes, Argument step = {}) const;
  /// From here on, this very form leads into a block of dense rows, `pitch` bytes apart. `origin`
  /// is where the point with coordinates 0 on the last two axes would be.
  [[nodiscard]] Scope redirected(const Address& form, Value* origin, std::int64_t pitch) const;
  /// From here on, the table's output is loaded from it, unless the scope is speculative.
  [[nodiscard]] Scope with_table(const Table& table) const;
  /// From here on, the program's `numbered` node is loaded from them. Beyond them, a speculative
  /// scope gets the nearest.
  [[nodiscard]] Scope with_numbers(Numbers numbers) const;

  /// For a position, calls `body` with each of its twins, or else just with itself.
  void for_each_twin(llvm::function_ref<void(const Scope&)> body) const;

  [[nodiscard]] bool has_table() const { return table_.has_value(); }
  [[nodiscard]] int lanes() const { return lanes_; }
  [[nodiscard]] Value* coordinate(int axis) const { return coordinates_[axis]; }
  [[nodiscard]] const Cell& cell(int id) const { return cells_[id]; }
  [[nodiscard]] Number value() const { return cells_[frame_->statement.value].number; }
  /// Whether the point is written. Null if it always is, or if that depends on an unbound axis.
  [[nodiscard]] Value* enabled() const;

  /// The sum of the terms that are ready, for each lane.
  [[nodiscard]] Value* offset(const Address& form) const;
  [[nodiscard]] Place place(Value* base, const Address& form, DType dtype) const;
  /// The offset of the destination's row; the row axis must be unbound.
  [[nodiscard]] Value* key() const { return frame_->b.spread(offset(destination().form), lanes_); }
  /// The same from `origin` on, which costs no more if that is the same throughout the kernel.
  [[nodiscard]] Value* key_from(Value* origin) const;
  /// With `base` in place of the destination array's address, if given.
  [[nodiscard]] Place destination_place(Value* base = nullptr) const;
  [[nodiscard]] Place place_in(const Table& table, DType dtype) const;

  std::vector<LaterRow> later_rows;
  bool ordinary = false;  ///< Its value is known to be `are_ordinary`.

 private:
  struct Offset {
    Value* shared;             ///< Of lane 0, without lookups that vary by lane.
    Value* by_lane = nullptr;  ///< The rest.
    int step = 0;  ///< If not 0, `by_lane` only advances by this many items for each lane.
  };
  struct Shift {
    const Address* form;
    Value* bytes;
    Argument step;
  };
  struct Redirection {
    const Address* form;
    Value* origin;
    std::int64_t pitch;
  };

  [[nodiscard]] const BasicAccess<Argument>& destination() const {
    return frame_->statement.destination;
  }
  [[nodiscard]] Offset split(const Address& form, DType dtype) const;
  void emit_ready();
  void emit_ready_in_blocks();
  [[nodiscard]] bool is_ready(int id) const;
  [[nodiscard]] Number input(int id) const;
  [[nodiscard]] Cell emit(int id) const;
  [[nodiscard]] Cell emit_listed_segment(int id) const;
  [[nodiscard]] Cell emit_select(const Instruction& node) const;
  /// Whether each value of the node leads to so little work, that a wrong guess about a void would
  /// cost more.
  [[nodiscard]] bool has_short_work(int id) const;
  /// As for a grouping's labels. A plain check of the bound then sees to the voids too.
  [[nodiscard]] bool voids_only_negatives(int id) const;
  [[nodiscard]] Cell emit_lookup(const Instruction& node, Value* valid, Value* live) const;

  Frame* frame_;
  std::vector<Value*> coordinates_;
  std::vector<Cell> cells_;
  std::vector<Shift> shifts_;
  std::vector<Redirection> redirections_;
  std::optional<Table> table_;
  std::optional<Numbers> numbers_;
  const std::vector<bool>* wanted_ = nullptr;
  AxisSet bound_ = 0;
  int vector_axis_ = -1;
  int lanes_ = 1;
  Value* active_ = nullptr;
  llvm::BasicBlock* otherwise_ = nullptr;
  bool speculative_ = false;
  bool plain_ = false;
  bool seldom_negative_ = false;
};

/// How many items an access advances by along `axis`, if vectors can follow that; otherwise 0.
/// It may be -1.
int vector_step(const Address& form, int axis, DType dtype);

/// Whether the node is a load that is made from registers, 64 lanes at a time.
bool shuffles(const Frame& frame, int id);

}  // namespace indexjit::cpu
