// Folds a tape into one statement. This is the only stage that knows NumPy's and PyTorch's rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/tape.h"
#include "compiler/ir/statement.h"

namespace indexjit {

enum class Role : std::uint8_t {
  Array,
  Scalar,  ///< A typed scalar; `bits` are its bytes.
  Weak,    ///< A Python scalar: bool, int (`bits` are an int128), f64 or c128.
};

/// Python ints beyond 127 bits are given as this with their sign: right as a bound of a slice or
/// as a bad index, and an `OverflowError` wherever the exact value would matter.
inline constexpr __int128 kHugeInteger = static_cast<__int128>(1) << 126;

struct Traits {
  Role role : 2 = Role::Array;
  bool read_only : 1 = false;
  bool torch : 1 = false;       ///< Asks for the torch dialect.
  bool literal : 1 = false;     ///< Made from a list, or by us; not counted as an array.
  bool negated : 1 = false;     ///< Memory holds the negative of the value.
  bool conjugated : 1 = false;  ///< Memory holds the conjugate of the value.
  bool unused : 1 = false;
};

/// All that folding may know of an operand.
struct OperandType {
  DType dtype{};
  Shape shape{};
  Shape strides{};  ///< In bytes.
  Traits traits{};
  std::array<Int, 2> bits{};
};

struct Source {
  /// One expression for `Get`; otherwise the target's chain followed by the values.
  std::span<const Token> tape;
  Verb verb = Verb::Get;
  std::vector<OperandType> operands{};
  /// How many of the last operands are positions of masks (see `Folded::needs_positions`).
  int position_lists = 0;
  /// Written in place of a new result or, in a write, of the target's array.
  std::optional<OperandType> out{};
  std::optional<DType> dtype{};  ///< Casts the result of `Get`.
};

/// A lookup or division, over the whole of its own operands. Its node is the statement's last.
struct Check {
  Statement statement;
  int axis = 0;      ///< The axis that a lookup indexes.
  int operand = -1;  ///< The index array, if the index is a plain one.
  /// The main statement makes this same check at every point, unless it is empty.
  bool covered = false;
};

/// A fact about named extents that only a run can confirm.
struct Requirement {
  Int holds;
  ErrorKind kind;
  std::string message;
};

struct Folded {
  /// Its destination is the operand after the last of `Source::operands`.
  Statement statement;
  std::vector<Check> checks;  ///< In the order that an eager library would make them.
  std::vector<Requirement> requirements;

  /// The destination. With `count`, the first extent is only the largest possible.
  DType dtype;
  Shape shape;
  /// Gives the result's first extent when the statement compacts.
  std::optional<Statement> count;
  /// The operand that decides the result's library and device.
  int origin = 0;
  /// Distinct elements of the destination may share memory.
  bool aliased = false;

  /// Folding stopped at a mask whose length it needs. The statement lists that mask's positions:
  /// run it, append the result to the operands, and fold again.
  bool needs_positions = false;
};

Folded fold(const Source& source);

/// The message for an index outside its axis. `where` may be empty.
std::string out_of_bounds(__int128 index, std::string_view where, int axis, const Int& size);

}  // namespace indexjit
