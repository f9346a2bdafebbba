#include "python/src/tapes.h"

#include <cstring>
#include <unordered_map>

#include "python/src/call.h"
#include "python/src/dtypes.h"
#include "runtime/dlpack_types.h"

namespace indexjit::python {
namespace {

nb::object torch_dtype(DType dtype) {
  const DlpackType type = to_dlpack(native(dtype));
  return interop("torch_dtype")(type.code, type.bits);
}

Tape read_tape(const nb::bytes& bytes, std::size_t operands, Verb verb) {
  Tape tape(bytes.size() / sizeof(Token), Token::none());
  std::memcpy(tape.data(), bytes.data(), tape.size() * sizeof(Token));
  std::size_t depth = 0;
  for (const Token& token : tape) {
    const bool stray =
        token.type == Token::Type::Operand && static_cast<std::size_t>(token.value) >= operands;
    if (stray || token.count > depth) internal_error("a tape lacks an operand");
    depth = depth - token.count + 1;
  }
  if (depth != (verb == Verb::Get ? 1 : 2)) internal_error("a tape does not fit its verb");
  return tape;
}

nb::object run_tape(const nb::bytes& bytes, int verb, bool ordered, int duplicates, bool copy,
                    nb::handle dtype, const nb::tuple& names, const nb::tuple& operands,
                    nb::handle out) {
  const Tape tape = read_tape(bytes, operands.size(), static_cast<Verb>(verb));
  std::vector<std::string> spelled;
  for (const nb::handle name : names) spelled.emplace_back(text_of(name, "a name"));
  PythonCall call;
  for (const nb::handle operand : operands) call.add(operand.ptr());
  return call.run(
      {.tape = tape,
       .operands = call.operands(),
       .names = spelled,
       .verb = static_cast<Verb>(verb),
       .ordered = ordered,
       .duplicates = static_cast<Duplicates>(duplicates),
       .copy = copy,
       .out = call.set_out(out.ptr()),
       .dtype = dtype.is_none() ? std::nullopt : std::optional(read_dtype(dtype.ptr()))});
}

nb::tuple describe_tape(const nb::bytes& bytes, const nb::tuple& operands) {
  const Tape tape = read_tape(bytes, operands.size(), Verb::Get);
  PythonCall call;
  for (const nb::handle operand : operands) call.add(operand.ptr());
  Description description;
  call.with_host([&](Host& host) {
    description = describe({.tape = tape, .operands = call.operands()}, host);
  });
  nb::list extents;
  for (const std::int64_t extent : description.shape) extents.append(extent);
  return nb::tuple(extents);
}

/// Translates between Python's symbolic integers and the folder's.
class Symbols {
 public:
  explicit Symbols(nb::handle apply) : apply_(apply) {}

  Int read(nb::handle number) {
    if (PyLong_Check(number.ptr())) return nb::cast<std::int64_t>(number);
    variables_.append(number);
    return Int::variable(static_cast<int>(variables_.size()) - 1, nb::str(number).c_str());
  }

  nb::object write(const Int& number) {
    const Formula* formula = number.formula();
    if (formula == nullptr) return nb::int_(number.value());
    if (formula->op == Formula::Op::Variable) return variables_[formula->variable];
    if (const auto found = written_.find(formula); found != written_.end()) return found->second;
    nb::object result =
        apply_(static_cast<int>(formula->op), write(formula->left), write(formula->right));
    return written_[formula] = std::move(result);
  }

 private:
  nb::handle apply_;
  nb::list variables_;
  std::unordered_map<const Formula*, nb::object> written_;  ///< Formulas share their parts.
};

/// `item` is `(dtype, shape)` for a tensor, `(None, value)` for a symbolic integer, or an operand.
OperandType symbolic_type(nb::handle item, Symbols& symbols) {
  if (!nb::isinstance<nb::tuple>(item)) {
    OperandReader reader;
    Operand operand;
    reader.read(item.ptr(), operand);
    return {operand.dtype,
            {operand.shape, operand.shape + operand.rank},
            {operand.strides, operand.strides + operand.rank},
            operand.traits,
            {operand.bits[0], operand.bits[1]}};
  }
  const nb::object dtype = item[0];
  if (dtype.is_none()) {
    return {
        .dtype = i64, .traits = Traits{.role = Role::Scalar}, .bits = {symbols.read(item[1]), 0}};
  }
  OperandType type{.dtype = read_dtype(dtype.ptr()), .traits = Traits{.torch = true}};
  for (const nb::handle extent : nb::object(item[1])) type.shape.push_back(symbols.read(extent));
  type.strides = dense_strides(type.shape, type.dtype.size);
  return type;
}

nb::object infer_tape(const nb::bytes& bytes, const nb::tuple& operands, nb::handle apply) {
  const Tape tape = read_tape(bytes, operands.size(), Verb::Get);
  Symbols symbols(apply);
  Source source{.tape = tape};
  for (const nb::handle item : operands) source.operands.push_back(symbolic_type(item, symbols));
  const Folded folded = fold(source);
  if (folded.needs_positions || folded.count) {
    fail(ErrorKind::Type,
         "a read through a mask can't be traced, since its shape depends on the mask's contents: "
         "call the plan outside torch.compile, or index with mask.nonzero()");
  }
  for (const Requirement& requirement : folded.requirements) {
    if (symbols.write(requirement.holds).equal(nb::int_(0))) return nb::none();
  }
  nb::list extents;
  for (const Int& extent : folded.shape) extents.append(symbols.write(extent));
  return nb::make_tuple(torch_dtype(folded.dtype), extents, folded.origin);
}

}  // namespace

nb::tuple statement_fields(const Request& request) {
  nb::list names;
  for (const std::string& name : request.names) names.append(nb::str(name.data(), name.size()));
  return nb::make_tuple(nb::bytes(request.tape.data(), request.tape.size_bytes()),
                        static_cast<int>(request.verb), request.ordered,
                        static_cast<int>(request.duplicates), request.copy,
                        request.dtype ? torch_dtype(*request.dtype) : nb::none(), nb::tuple(names));
}

nb::object constant_object(const Operand& constant) {
  if (constant.traits.role == Role::Array) {
    const nb::object borrowed = own(
        PyArray_SimpleNewFromData(constant.rank, constant.shape,
                                  constant.dtype == boolean ? NPY_BOOL : NPY_INT64, constant.data));
    return borrowed.attr("copy")();
  }
  if (constant.dtype == boolean) return nb::bool_(constant.bits[0] != 0);
  if (constant.dtype == i64) {
    return (nb::int_(constant.bits[1]) << nb::int_(64)) |
           nb::int_(static_cast<std::uint64_t>(constant.bits[0]));
  }
  Py_complex value;
  std::memcpy(&value, constant.bits, sizeof value);
  return own(constant.dtype == f64 ? PyFloat_FromDouble(value.real)
                                   : PyComplex_FromCComplex(value));
}

void add_tapes(nb::module_& module) {
  module.def("run_tape", run_tape, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("describe_tape", describe_tape);
  module.def("infer_tape", infer_tape);
}

}  // namespace indexjit::python
