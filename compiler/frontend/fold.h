// Folds tokens into a pipeline. This is the only place that knows NumPy's and PyTorch's rules.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/postfix.h"
#include "compiler/ir/pipeline.h"

namespace indexjit {

class OpenStrides;

/// Python ints beyond 127 bits are given as this with their sign: right as a bound of a slice or
/// as a bad index, and an `OverflowError` wherever the exact value would matter.
inline constexpr __int128 kHugeInteger = static_cast<__int128>(1) << 126;

struct Source {
  /// One expression or `Lines` for `Get`; otherwise the target's chain followed by the values.
  std::span<const Token> postfix;
  Verb verb = Verb::Get;
  std::vector<OperandType> operands{};
  std::optional<OperandType> out{};  ///< Written in place of a new result.
  std::optional<DType> dtype{};      ///< Casts the result of `Get`.
  bool copy = false;                 ///< A write goes to a new copy of the target's array.
  bool any_order = false;            ///< A new result's axes may have any order in memory.
  bool sparse_gradients = false;     ///< Heed `Rules::sparse_gradient`.

  /// How many variables the operands' types have. Those of counts follow them.
  int variables = 0;
  /// Whether an extent that is not known yet broadcasts if it turns out to be 1. An export's don't,
  /// which keeps their strides plain.
  bool variables_broadcast = true;
  /// If set, the pipeline is one that `differentiate` takes.
  OpenStrides* open_strides = nullptr;
};

/// The first buffers are the operands, and then `out` if there is one. The stages that write to
/// those come last, after every check.
Pipeline fold(Source source);

/// One order of differentiation.
struct Derivative {
  int arguments;            ///< How many of the operands the pipeline before it takes.
  std::vector<int> wanted;  ///< Those that get a gradient.
};

/// Folds, and differentiates once for each of `derivatives`. The operands of the source go on with
/// the upstreams of each; those of the last may be left out if the pipeline is not to be run.
Pipeline fold_derivative(Source source, std::span<const Derivative> derivatives);

/// The message for an index outside its axis. `where` may be empty.
std::string out_of_bounds(__int128 index, std::string_view where, int axis, const Int& size);

}  // namespace indexjit
