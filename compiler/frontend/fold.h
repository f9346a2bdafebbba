// Folds tokens into a pipeline. This is the only place that knows NumPy's and PyTorch's rules.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/postfix.h"
#include "compiler/ir/pipeline.h"

namespace indexjit {

class OpenStrides;
struct PreparedGrouping;

/// Python ints beyond 127 bits are given as this with their sign: right as a bound of a slice or
/// as a bad index, and an `OverflowError` wherever the exact value would matter.
inline constexpr __int128 kHugeInteger = static_cast<__int128>(1) << 126;

struct Source {
  /// One expression or `Lines` for `Get`; otherwise the target's chain followed by the values.
  std::span<const Token> postfix;
  Verb verb = Verb::Get;
  std::vector<OperandType> operands{};
  std::span<const std::string> names{};  ///< Of the first operands, for messages.
  std::optional<OperandType> out{};      ///< Written in place of a new result.
  std::optional<DType> dtype{};          ///< Casts the result of `Get`.
  bool copy = false;                     ///< A write goes to a new copy of the target's array.
  bool any_order = false;                ///< A new result's axes may have any order in memory.
  bool sparse_gradients = false;         ///< Heed `Rules::sparse_gradient`.
  /// For a host's graph, whose nodes have all their results: copies that a plan doesn't return are
  /// kept, and every gradient is a new array, if only of zeros.
  bool all_results = false;
  /// A derivative checks the indices too, since the host may never run the forward pass.
  bool checks_again = false;

  /// How many variables the operands' types have. Those of counts follow them.
  int variables = 0;
  /// Whether an extent that is not known yet broadcasts if it turns out to be 1. An export's don't,
  /// which keeps their strides plain.
  bool variables_broadcast = true;
  /// If set, the pipeline is one that `differentiate` takes.
  OpenStrides* open_strides = nullptr;
  /// If set, it gets the prepared groupings, which are then reduced by their labels. That leaves
  /// their order to `arrange_by_groups`, once any derivative has been taken.
  std::vector<PreparedGrouping>* prepared = nullptr;
};

/// The first buffers are the operands, and then `out` if there is one. The stages that write to
/// those come last, after every check.
Pipeline fold(Source source);

/// Makes one pipeline of another. Each takes the operands of the one before it, and then its own.
struct Transform {
  enum class Kind : std::uint8_t {
    Gradient,  ///< Takes an upstream for each result, and gives the gradients of `wanted`.
    Tangent,   ///< Takes those of `wanted`, and gives that of each result that can have one.
    Batch,     ///< `wanted`, and so all results, have a further first axis.
  };

  Kind kind = Kind::Gradient;
  int arguments;  ///< How many of the operands the pipeline before it takes.
  std::vector<int> wanted;
};

inline bool differentiates(std::span<const Transform> transforms) {
  return std::ranges::any_of(
      transforms, [](const Transform& each) { return each.kind != Transform::Kind::Batch; });
}

/// Folds, and applies each of `transforms`. The operands of the source go on with those of each;
/// a last gradient's upstreams may be left out if the pipeline is not to be run. Raises
/// `Unbatchable` if a batch can't be one pipeline.
Pipeline fold_transformed(Source source, std::span<const Transform> transforms);

/// The message for an index outside its axis. `where` may be empty.
std::string out_of_bounds(__int128 index, std::string_view where, int axis, const Int& size);

}  // namespace indexjit
