#include "python/src/inference.h"

#include <unordered_map>

#include "compiler/frontend/functions.h"
#include "compiler/passes/batch.h"
#include "python/src/dtypes.h"
#include "python/src/operands.h"
#include "runtime/call/routine.h"

namespace indexjit::python {
namespace {

/// Translates between Python's symbolic integers and the compiler's.
class Symbols {
 public:
  explicit Symbols(nb::handle operations) : operations_(operations) {}

  [[nodiscard]] int size() const { return static_cast<int>(variables_.size()); }

  Int read(nb::handle number) {
    if (PyLong_Check(number.ptr())) return nb::cast<std::int64_t>(number);
    variables_.append(number);
    return Int::variable(size() - 1, nb::str(number).c_str());
  }

  /// None if it depends on a count, which only a run finds.
  nb::object write(const Int& number) {
    const Formula* formula = number.formula();
    if (formula == nullptr) return nb::int_(number.value());
    if (formula->op == Formula::Op::Variable)
      return formula->variable < size() ? nb::object(variables_[formula->variable]) : nb::none();
    if (const auto found = written_.find(formula); found != written_.end()) return found->second;
    const nb::object left = write(formula->left);
    const nb::object right = write(formula->right);
    const bool known = !left.is_none() && !right.is_none();
    return written_[formula] = known ? operations_[name_of(formula->op)](left, right) : nb::none();
  }

 private:
  static const char* name_of(Formula::Op op) {
    switch (op) {
      case Formula::Op::Add: return "add";
      case Formula::Op::Multiply: return "multiply";
      case Formula::Op::FloorDivide: return "floor_divide";
      case Formula::Op::Min: return "min";
      case Formula::Op::Max: return "max";
      case Formula::Op::Less: return "less";
      case Formula::Op::Equal: return "equal";
      case Formula::Op::Variable: break;
    }
    internal_error("a variable is not an operation");
  }

  nb::handle operations_;
  nb::list variables_;
  std::unordered_map<const Formula*, nb::object> written_;  ///< Formulas share their parts.
};

/// For each operand, whether it occurs other than in subscripts, groupings and ranges.
std::vector<bool> find_values(const Source& source) {
  const std::span<const Token> postfix = source.postfix;
  const std::size_t values = expression_start(postfix, postfix.size());
  std::vector<bool> apart = find_indices(postfix.first(values));
  std::ranges::copy(find_indices(postfix.subspan(values)), std::back_inserter(apart));
  for (std::size_t at = 0; at < postfix.size(); ++at) {
    if (!is_grouping(postfix[at]) && postfix[at] != call_token(Function::Arange)) continue;
    for (std::size_t inner = expression_start(postfix, at + 1); inner < at; ++inner)
      apart[inner] = true;
  }
  std::vector<bool> is_value(source.operands.size());
  for (std::size_t at = 0; at < postfix.size(); ++at) {
    if (postfix[at].type == Token::Type::Operand && !apart[at]) is_value[postfix[at].value] = true;
  }
  return is_value;
}

Pipeline symbolic_pipeline(const TypedRecipe& typed, Symbols& symbols, bool variables_broadcast) {
  const auto& [recipe, types, jax] = typed;
  OperandReader reader;
  std::vector<Operand> numbers;
  for (const nb::handle item : types)
    reader.read(nb::isinstance<nb::tuple>(item) ? reader.keep(nb::int_(0)) : item.ptr(),
                numbers.emplace_back());
  InlineVector<Operand, 8> operands;
  recipe.lay_out(numbers, operands);
  Source source = source_of(recipe.request(operands, true));

  Traits traits{.jax = jax};
  traits.torch = jax == Jax::No;
  const std::vector<bool> is_value = find_values(source);
  const std::vector<int> slots = recipe.argument_slots();
  for (std::size_t argument = 0; argument < slots.size(); ++argument) {
    const nb::object item = types[argument];
    if (!nb::isinstance<nb::tuple>(item)) continue;
    const int slot = slots[argument];
    OperandType& type = source.operands[slot];
    if (const nb::object dtype = item[0]; !dtype.is_none()) {
      type = {.dtype = read_dtype(dtype.ptr()), .traits = traits_in(recipe.slots[slot], traits)};
      for (const nb::handle extent : nb::object(item[1]))
        type.shape.push_back(symbols.read(extent));
      type.strides = dense_strides(type.shape, type.dtype.size);
    } else if (is_value[slot]) {
      // To the fold a symbol is a typed scalar, and it would promote as one.
      const auto value = nb::cast<std::int64_t>(nb::int_(nb::object(item[1])));
      type.bits = {value, value < 0 ? -1 : 0};
    } else {
      type = {
          .dtype = i64, .traits = Traits{.role = Role::Scalar}, .bits = {symbols.read(item[1]), 0}};
    }
  }
  source.variables = symbols.size();
  source.variables_broadcast = variables_broadcast;
  source.checks_again = jax != Jax::No;  // As xla.cpp will run it.
  return recipe.transforms.empty() ? fold(std::move(source))
                                   : fold_transformed(std::move(source), recipe.transforms);
}

}  // namespace

nb::object infer_results(const TypedRecipe& typed, nb::handle operations, bool broadcast) {
  const bool torch = typed.jax == Jax::No;
  const char* where = torch ? "under torch.compile" : "under jax.jit";
  Symbols symbols(operations);
  const Pipeline pipeline = symbolic_pipeline(typed, symbols, broadcast);
  require_bounded(pipeline, where);
  for (const Pipeline::Stage& stage : pipeline.stages) {
    for (const Requirement& requirement : stage.requirements) {
      if (requirement.holds.is(0)) fail(requirement.kind, requirement.message());
      if (symbols.write(requirement.holds).equal(nb::int_(0))) return nb::none();
    }
  }
  nb::list results;
  for (const int buffer : pipeline.results) {
    const OperandType& type = pipeline.buffers[buffer].type;
    nb::list extents;
    for (const Int& extent : type.shape) {
      const nb::object written = symbols.write(extent);
      if (written.is_none()) {
        fail(ErrorKind::Type, "a read through a mask can't be traced ", where,
             ", since its shape depends on the mask's contents: index with the mask's nonzero() "
             "instead");
      }
      extents.append(written);
    }
    const DType dtype = native(type.dtype);
    results.append(
        nb::make_tuple(torch ? torch_dtype(dtype) : descriptor_of(dtype), nb::tuple(extents)));
  }
  return results;
}

std::vector<int> read_arguments(const TypedRecipe& typed) {
  Symbols symbols(Py_None);
  Pipeline pipeline = symbolic_pipeline(typed, symbols, true);
  std::vector<bool> loaded(pipeline.buffers.size());
  for (const Step& step : take_steps(pipeline)) {
    for (const int buffer : step.loaded) loaded[buffer] = true;
  }
  const std::vector<int> slots = typed.recipe.argument_slots();
  std::vector<int> arguments;
  for (int argument = 0; argument < std::ssize(slots); ++argument) {
    if (loaded[slots[argument]]) arguments.push_back(argument);
  }
  return arguments;
}

bool runs_as_batch(const TypedRecipe& typed) {
  Symbols symbols(Py_None);
  try {
    symbolic_pipeline(typed, symbols, true);
  } catch (const Unbatchable&) {
    return false;
  }
  return true;
}

}  // namespace indexjit::python
