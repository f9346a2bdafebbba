// The table of operations: what a node can be, and all that the compiler knows about each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace indexjit {

/// A node is void if it is a failed lookup in fill mode, or if any input is void (`Fill` aside).
/// A void node touches no memory and raises no error, and a void lookup counts as 0.
enum class Op : std::uint8_t {
  Constant,    ///< `bits`, low word first.
  Load,        ///< The element of buffer `operand` at offset `form`.
  Coordinate,  ///< `form` itself, as an int64.
  Lookup,      ///< Integer `a` as an index below `bound`, under `mode` and `wrap_negative`.
  Guard,       ///< `a`, but void if `b` is.
  Fill,        ///< `a`, or `b` where `a` is void.
  Cast,
  Negate,
  Conjugate,
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  ShiftRight,
  BitAnd,
  Minimum,  ///< Of integers.
  Maximum,  ///< Likewise.
};

/// Which type an operation that users write is carried out in.
enum class Typing : std::uint8_t {
  Given,     ///< Users can't write it; whoever adds the node says.
  Promoted,  ///< The dialect's common type of the inputs.
  Signed,    ///< The same, but never bool.
  Inexact,   ///< The same, or the dialect's real type for integers.
  Whole,     ///< The same, which must be an integer type.
};

class NodeList;

struct OpRow {
  Op op;
  const char* name;
  /// Whether a back end computes it from its inputs alone, which have the node's own type.
  bool elementwise = true;
  int inputs = 2;
  const char* symbol = nullptr;  ///< Null if it is printed as a call of its name.
  int precedence = 0;            ///< Of a symbol between two inputs; higher binds tighter.
  Typing typing = Typing::Given;
  std::int64_t cost = 0;  ///< Picoseconds, if that is much beside a load.
  /// It divides integers: a zero `b` is an error if the node's mode is `Raise`, and otherwise gives
  /// 0. No CPU does that in vectors.
  bool divides = false;

  /// Adds the nodes for what input 0 or 1 of the node `self` gets of its `upstream`, and returns
  /// the last. Null where no gradient flows, or where differentiate.cpp follows the structure
  /// itself.
  int (*derivative)(NodeList& nodes, int self, int input, int upstream) = nullptr;
  /// Adds cheaper nodes with the value of `self` and returns the last, or returns `self`.
  int (*expand)(NodeList& nodes, int self) = nullptr;
};

/// In the order of `Op`.
std::span<const OpRow> operations();
inline const OpRow& row_of(Op op) { return operations()[static_cast<std::size_t>(op)]; }

/// The operation that users write with this symbol and so many inputs, or null.
const OpRow* find_operator(std::string_view symbol, int inputs);

}  // namespace indexjit
