// The table of operations: what a node can be, and all that the compiler knows about each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace indexjit {

/// A node is void if it is a failed lookup in fill mode, if its row says so, or if any input is
/// void
/// (`Fill` and `Select` aside). A void node touches no memory and raises no error, and a void
/// lookup counts as 0.
enum class Op : std::uint8_t {
  Constant,    ///< `bits`, low word first.
  Load,        ///< The element of buffer `operand` at offset `form`.
  Coordinate,  ///< `form` itself, as an int64.
  Lookup,      ///< Integer `a` as an index below `bound`, under `mode` and `wrap_negative`.
  /// Which of `bound` segments holds position `a`; void if none does. `b` loads the first of their
  /// offsets, which are neighbouring int64s, or on the CPU int32s. It is below `bound` whatever
  /// those hold.
  Segment,
  Guard,   ///< `a`, but void if `b` is.
  When,    ///< `a`, but void unless `b` is true.
  Fill,    ///< `a`, or `b` where `a` is void.
  Select,  ///< `a` where `c` is true, else `b`. Void only if `c` is, or the one chosen.
  Detach,  ///< `a`, without a gradient.
  Cast,
  Bitcast,
  Negate,
  Invert,
  Conjugate,
  Imaginary,
  Absolute,
  IsNan,
  Floor,
  Ceil,
  Round,  ///< To the nearest whole number, and ties to the even one.
  Sqrt,
  Exp,
  Log,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,   ///< Of integers.
  Modulo,        ///< Likewise.
  MultiplyHigh,  ///< The high word of the product of two uint64s, as a step of a division.
  RealFloorDivide,
  RealModulo,
  Remainder,  ///< C's `fmod`.
  ShiftLeft,  ///< A count outside the type's width shifts everything out.
  ShiftRight,
  BitAnd,
  BitOr,
  BitXor,
  Minimum,  ///< As the combiner: NaN wins, and -0 is below +0.
  Maximum,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
};

/// Which type an operation that users write is carried out in.
enum class Typing : std::uint8_t {
  Given,     ///< Users can't write it; whoever adds the node says.
  Promoted,  ///< The dialect's common type of the inputs.
  Signed,    ///< The same, but never bool.
  Inexact,   ///< The same, or the dialect's real type for integers.
  Floored,   ///< The same, but never complex, and int8 for bools.
  Shifted,   ///< The same, which must be an integer type, or int8 for bools.
  Bits,      ///< The same, which must be an integer type or bool.
  Ordered,   ///< The same, but never complex. Dates and durations count.
  Compared,  ///< The same, with dates and durations.
  Real,      ///< A real type that holds the input.
  Whole,     ///< The input's, but never complex. An integer is its own result.
};

/// The type of an operation's value, beside that of its inputs.
enum class Yield : std::uint8_t { Same, Truth, Component };

class NodeList;

struct OpRow {
  Op op;
  const char* name;
  /// Whether it is computed from its inputs alone, which have one type.
  bool elementwise = true;
  int inputs = 2;
  const char* symbol = nullptr;  ///< Null if it is printed as a call of its name.
  int precedence = 0;            ///< Of a symbol between two inputs; higher binds tighter.
  Typing typing = Typing::Given;
  Yield yield = Yield::Same;
  bool voids = false;     ///< It can be void though its inputs are not.
  std::int64_t cost = 0;  ///< Picoseconds, if that is much beside a load.
  /// It divides integers: a zero `b` is an error if the node's mode is `Raise`, and
  /// otherwise gives 0. No CPU does that in vectors, which is why `MultiplyHigh` counts too.
  bool divides = false;

  /// Adds the nodes for what input 0 or 1 of the node `self` gets of its `upstream`, and returns
  /// the last. Null where no gradient flows, or where differentiate.cpp follows the structure
  /// itself.
  int (*derivative)(NodeList& nodes, int self, int input, int upstream) = nullptr;
  /// Adds the truth that this input takes part in the value. Null if it always does.
  int (*gate)(NodeList& nodes, int self, int input) = nullptr;
  /// Adds simpler or cheaper nodes with the value of `self` and returns the last, or returns
  /// `self`. No back end needs to know an operation that is always expanded.
  int (*expand)(NodeList& nodes, int self) = nullptr;
};

/// In the order of `Op`.
std::span<const OpRow> operations();
inline const OpRow& row_of(Op op) { return operations()[static_cast<std::size_t>(op)]; }

/// The operation that users write with this symbol and so many inputs, or null.
const OpRow* find_operator(std::string_view symbol, int inputs);
/// The operation that users call by this name, or null.
const OpRow* find_operation(std::string_view name);

}  // namespace indexjit
