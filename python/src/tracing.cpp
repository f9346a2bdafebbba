#include "python/src/tracing.h"

#include <algorithm>
#include <unordered_map>

#include "python/src/dtypes.h"
#include "python/src/plan.h"
#include "runtime/api/dlpack_types.h"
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

  nb::object write(const Int& number) {
    const Formula* formula = number.formula();
    if (formula == nullptr) return nb::int_(number.value());
    if (formula->op == Formula::Op::Variable) return variables_[formula->variable];
    if (const auto found = written_.find(formula); found != written_.end()) return found->second;
    nb::object result =
        operations_[name_of(formula->op)](write(formula->left), write(formula->right));
    return written_[formula] = std::move(result);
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

/// Each of `types` is `(dtype, shape)` for a tensor, `(None, value)` for a symbolic integer, or a
/// number.
Source symbolic_source(nb::handle plan, const nb::tuple& types, Symbols& symbols) {
  nb::list numbers;
  for (const nb::handle item : types)
    numbers.append(nb::isinstance<nb::tuple>(item) ? nb::int_(0) : nb::borrow(item));
  PythonCall call;
  const Request request = bind_plan(plan, nb::tuple(numbers), call);
  Source source{.postfix = request.postfix, .verb = request.verb};
  for (const Operand& operand : request.operands) source.operands.push_back(type_of(operand));

  std::vector<bool> is_value(source.operands.size());
  const std::size_t values = expression_start(source.postfix, source.postfix.size());
  for (const auto part : {source.postfix.first(values), source.postfix.subspan(values)}) {
    const std::vector<bool> in_index = find_indices(part);
    for (std::size_t at = 0; at < part.size(); ++at) {
      if (part[at].type == Token::Type::Operand && !in_index[at]) is_value[part[at].value] = true;
    }
  }
  for (std::size_t slot = 0; slot < types.size(); ++slot) {
    const nb::object item = types[slot];
    if (!nb::isinstance<nb::tuple>(item)) continue;
    OperandType& type = source.operands[slot];
    if (const nb::object dtype = item[0]; !dtype.is_none()) {
      type = {.dtype = read_dtype(dtype.ptr()), .traits = Traits{.torch = true}};
      for (const nb::handle extent : nb::object(item[1]))
        type.shape.push_back(symbols.read(extent));
      type.strides = dense_strides(type.shape, type.dtype.size);
    } else if (is_value[slot]) {  // A symbol is a typed scalar to the fold, and would promote as
                                  // one.
      const auto value = nb::cast<std::int64_t>(nb::int_(nb::object(item[1])));
      type.bits = {value, value < 0 ? -1 : 0};
    } else {
      type = {
          .dtype = i64, .traits = Traits{.role = Role::Scalar}, .bits = {symbols.read(item[1]), 0}};
    }
  }
  source.variables = symbols.size();
  return source;
}

/// For each result its dtype and shape, and the argument that decides its device. None if two
/// symbolic extents turn out to differ.
nb::object infer_results(nb::handle plan, const nb::tuple& types, nb::handle operations) {
  Symbols symbols(operations);
  Source source = symbolic_source(plan, types, symbols);
  source.variables_broadcast = false;
  const Pipeline pipeline = fold(std::move(source));
  require_bounded(pipeline, "under torch.compile");
  if (!pipeline.counts.empty()) {
    fail(ErrorKind::Type,
         "a read through a mask can't be traced, since its shape depends on the mask's contents: "
         "call the plan outside torch.compile, or index with mask.nonzero()");
  }
  for (const Pipeline::Stage& stage : pipeline.stages) {
    for (const Requirement& requirement : stage.requirements) {
      if (symbols.write(requirement.holds).equal(nb::int_(0))) return nb::none();
    }
  }
  nb::list results;
  for (const int buffer : pipeline.results) {
    const Buffer& result = pipeline.buffers[buffer];
    nb::list extents;
    for (const Int& extent : result.type.shape) extents.append(symbols.write(extent));
    const DlpackType type = to_dlpack(native(result.type.dtype));
    results.append(nb::make_tuple(interop("torch_dtype")(type.code, type.bits), extents,
                                  result.is_new() ? result.origin : buffer));
  }
  return results;
}

Derivative derivative_for(std::size_t operands, const nb::list& wanted) {
  Derivative derivative{.arguments = static_cast<int>(operands), .wanted = {}};
  for (const nb::handle slot : wanted) {
    derivative.wanted.push_back(nb::cast<int>(slot));
    if (static_cast<std::size_t>(derivative.wanted.back()) >= operands)
      fail(ErrorKind::Value, "the plan has no argument ", derivative.wanted.back());
  }
  return derivative;
}

/// The operands whose elements the backward pass reads. Raises if there can be none.
nb::list saved_arguments(nb::handle plan, const nb::tuple& types, const nb::list& wanted) {
  Symbols symbols(Py_None);
  Source source = symbolic_source(plan, types, symbols);
  const Derivative derivative = derivative_for(source.operands.size(), wanted);
  Pipeline pipeline = fold_derivative(std::move(source), {&derivative, 1});
  nb::list saved;
  for (const Step& step : take_steps(pipeline)) {
    for (const int buffer : step.loaded) saved.append(buffer);
  }
  return saved;
}

/// C-ordered results, as the graph has inferred them. A single write goes to a copy; lines write in
/// place, and give all that they write.
nb::object run_traced(nb::handle plan, const nb::tuple& arguments) {
  PythonCall call;
  Request request = bind_plan(plan, arguments, call);
  request.copy = request.verb != Verb::Get;
  request.any_order = false;
  return call.run_plainly(request);
}

/// An argument that is not among `saved_arguments` needs only its type.
nb::object gradients(nb::handle plan, const nb::tuple& arguments, const nb::list& wanted,
                     const nb::list& upstreams) {
  PythonCall call;
  Request request = bind_plan(plan, arguments, call);
  const Derivative derivative = derivative_for(request.operands.size(), wanted);
  for (const nb::handle upstream : upstreams)
    call.add(upstream.is_none() ? Py_False : upstream.ptr());
  request.operands = call.operands();
  request.derivatives = {&derivative, 1};
  return call.run_plainly(request);
}

}  // namespace

void add_tracing(nb::module_& module) {
  module.def("infer_results", infer_results);
  module.def("saved_arguments", saved_arguments);
  module.def("run_traced", run_traced);
  module.def("gradients", gradients);
}

}  // namespace indexjit::python
