// All that one call does: a list of stages over buffers.
#pragma once

#include <functional>
#include <string>
#include <variant>

#include "compiler/ir/node_list.h"

namespace indexjit {

enum class Role : std::uint8_t {
  Array,
  Scalar,  ///< A typed scalar; `bits` are its bytes.
  Weak,    ///< A Python scalar: bool, int (`bits` are an int128), f64 or c128.
};

/// Whether an array is JAX's, whose default types have 32 bits unless `jax_enable_x64` is on.
enum class Jax : std::uint8_t { No, Narrow, Wide };

struct Traits {
  Role role : 2 = Role::Array;
  bool read_only : 1 = false;
  bool torch : 1 = false;       ///< Asks for the torch dialect.
  bool literal : 1 = false;     ///< Made from a list, or by us; not counted as an array.
  bool negated : 1 = false;     ///< Memory holds the negative of the value.
  bool conjugated : 1 = false;  ///< Memory holds the conjugate of the value.
  bool unused : 1 = false;
  Jax jax = Jax::No;
};

/// All that the compiler may know of an operand.
struct OperandType {
  DType dtype{};
  Shape shape{};
  Shape strides{};  ///< In bytes.
  Traits traits{};
  std::array<Int, 2> bits{};
};

/// Nodes and stores name a buffer by its place in the pipeline's list. The caller's come first.
struct Buffer {
  enum class Use : std::uint8_t {
    Argument,  ///< The caller's. An error must leave it unchanged.
    Out,       ///< The caller's too, but given for a result, so an error may leave it half written.
    Result,    ///< New and dense; the caller gets it.
    Scratch,   ///< New and C-ordered; it lasts until its last use.
  };

  OperandType type;
  Use use = Use::Argument;
  bool zeroed = false;  ///< A new buffer starts as zeros, which the system may give for nothing.
  const char* purpose = "";  ///< A name for a new buffer in `explain`.
  int origin = -1;           ///< The argument that decides a result's library; -1 for NumPy.
  bool totals = false;       ///< A reduction's, which have the same bits in every tier.
  bool sparse = false;       ///< An argument whose gradient is to list only the rows that have one.

  [[nodiscard]] bool is_new() const { return use == Use::Result || use == Use::Scratch; }
};

/// A lookup or division, over the whole of its own operands. Its node is the statement's last.
struct Check {
  /// What a lookup's index is to the user, which decides the words of its error.
  enum class Subject : std::uint8_t { Index, Label, Offset, Step, Length, Sum };

  Statement statement;
  Subject subject = Subject::Index;
  int axis = 0;      ///< The axis that a lookup indexes.
  int operand = -1;  ///< The index array, if the index is a plain one.
  int rank = 0;      ///< The index's own axes. Any further one is empty if the index is unused.
  /// The stage has this same lookup or division, though it may skip points.
  bool within = false;
  /// The stage makes this same check at every point, unless it is empty.
  bool covered = false;
};

/// A fact about extents that only a run can confirm.
struct Requirement {
  Int holds;
  ErrorKind kind;
  /// Kept apart, so that the message can give the numbers once they are known.
  std::vector<std::variant<std::string, Int, Shape>> pieces;

  [[nodiscard]] std::string message() const;
};

/// destination[f(p)] combine= value(p), wherever the condition holds. See `BasicStatement`.
struct Store {
  Combine combine = Combine::Set;
  Access destination{};
  int value = -1;
  int condition = -1;
  bool aliased = false;  ///< Distinct elements of the destination may share memory.

  /// If not -1, the store compacts, and this is the place in `Pipeline::counts` of how many of its
  /// points the condition keeps.
  int count = -1;
  int mask_rank = 0;
  Int compact_stride{};
  Listing listing = Listing::None;
  /// The destination is one int64, which from here on is the next of `Pipeline::counts`.
  bool measures = false;

  Start start = Start::Given;
  Int started_bytes{};
  Finish finish = Finish::None;
  Int empty_bits{};
  DType rounded{};
  bool twins = false;

  [[nodiscard]] int buffer() const { return static_cast<int>(destination.operand.value()); }
  /// Replaces the id of each of its nodes by its entry in `ids`.
  void renumber(std::span<const int> ids);
};

/// A number that a stage finds. Later extents may be formulas of its variable.
struct Count {
  Int variable;
  Int limit;  ///< The most that a mask's can be.
  /// For one that has no limit, why not, and what to do where shapes must be known first.
  const char* unbounded = nullptr;
};

struct Pipeline {
  /// One iteration space. Its requirements and checks come first, and then its stores in order.
  struct Stage {
    Shape extents{};
    std::vector<Node> nodes{};
    std::vector<Store> stores{};
    std::vector<Check> checks{};  ///< In the order that an eager library would make them.
    std::vector<Requirement> requirements{};

    /// Takes over the requirements of an earlier stage that is dropped.
    void require_first(std::span<const Requirement> earlier) {
      requirements.insert(requirements.begin(), earlier.begin(), earlier.end());
    }
  };

  std::vector<Buffer> buffers{};
  std::vector<Stage> stages{};
  std::vector<Count> counts{};
  int variables = 0;  ///< How many the arguments' types have. Those of counts follow them.
  /// The buffers that it writes for the caller, and then its other results; -1 for no gradient.
  std::vector<int> results{};
  int first_returned = 0;  ///< The results before this are written, but not returned.
  /// For sparse gradients: their places among the results, and the buffers that list their rows.
  std::vector<std::pair<int, int>> row_lists{};

  [[nodiscard]] std::span<const int> returned() const {
    return std::span(results).subspan(first_returned);
  }
  /// A new variable, for the next store that compacts or measures.
  Int add_count(Int limit, const char* unbounded = nullptr);

  int add(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<int>(buffers.size()) - 1;
  }
};

OperandType dense(DType dtype, Shape shape);

/// Raises if an array of that shape would have 2**63 bytes or more.
void require_addressable(const Shape& shape, DType dtype);

/// Raises if a count has no limit, as it must have `where` shapes must be known first.
void require_bounded(const Pipeline& pipeline, std::string_view where);

/// The number of each point in C order.
Form flat_form(const Shape& extents);

/// The offsets of an array whose axes are those of the loops.
Form identity_form(const OperandType& type);

/// Turns a value into what memory with these traits holds for it, or the other way round.
int apply_traits(NodeList& nodes, int value, Traits traits);

/// to[...] = from[...], for buffers of one shape.
Pipeline::Stage copy_stage(const Pipeline& pipeline, int from, int to);

/// buffer[...] = element
Pipeline::Stage fill_stage(const Pipeline& pipeline, int buffer, Element element);

/// Gives each buffer the number `moved(buffer)` wherever the pipeline refers to it. The list of
/// buffers itself is the caller's to change.
void renumber_buffers(Pipeline& pipeline, const std::function<int(int)>& moved);

/// The nodes that the stores need, and those that make a check.
std::vector<bool> needed_nodes(const std::vector<Node>& nodes, std::span<const Store> stores);

/// Whether the stage writes to memory of the caller's.
bool writes_to_caller(const Pipeline& pipeline, const Pipeline::Stage& stage);

/// Whether an access of the stage is known to stay within its buffer, even if a requirement should
/// fail. Only then can it be made in a stage in front.
bool stays_inside(const Pipeline& pipeline, const Pipeline::Stage& stage, const Int& operand,
                  const Form& form);

/// Makes the nodes plain ones, for a stage that has given its checks away.
void forget_checks(std::vector<Node>& nodes);

}  // namespace indexjit
