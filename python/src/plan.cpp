#include "python/src/plan.h"

#include <structmember.h>

#include "python/src/options.h"
#include "runtime/api/text_plan.h"

namespace indexjit::python {
namespace {

/// The layout of a pickle's arguments. `_pickle.load_plan` opens every version.
constexpr int kPickleVersion = 1;

struct PlanState {
  TextPlan plan;
  nb::object text;
  nb::dict options;  ///< The keyword arguments that `compile` was given.
  nb::object fill;   ///< Null for the default.
  nb::tuple parameters;
  nb::dict slots{};  ///< Each parameter's place, also under its name as Python normalises it.
  mutable nb::object key{};  ///< Made when first asked for.
};

struct PlanObject {
  PyObject_HEAD vectorcallfunc vectorcall;
  PlanState* state;
};

PyTypeObject* plan_type = nullptr;

const PlanState& state_of(PyObject* self) { return *reinterpret_cast<PlanObject*>(self)->state; }

/// A call's arguments in the order of the parameters, and its values for the keywords in `extra`.
struct Matched {
  InlineVector<PyObject*, 8> arguments;
  std::array<PyObject*, 2> extra{};
};

void match_by_name(const PlanState& state, const Arguments& given,
                   std::span<const char* const> extra, Matched& matched) {
  const std::vector<std::string>& names = state.plan.parsed.parameters;
  if (given.positional > std::ssize(names)) state.plan.fail_argument_count(given.positional);
  while (matched.arguments.size() < names.size()) matched.arguments.push_back(nullptr);
  for (Py_ssize_t at = 0; given.keywords != nullptr && at < PyTuple_GET_SIZE(given.keywords);
       ++at) {
    PyObject* keyword = PyTuple_GET_ITEM(given.keywords, at);
    PyObject* value = given.values[given.positional + at];
    PyObject* slot = PyDict_GetItem(state.slots.ptr(), keyword);
    PyObject** parameter = slot != nullptr ? &matched.arguments[PyLong_AsSize_t(slot)] : nullptr;
    const std::string_view name = text_of(keyword, "a keyword");
    if (parameter != nullptr && *parameter == nullptr) {
      *parameter = value;
    } else if (const auto option = std::ranges::find(extra, name); option != extra.end()) {
      matched.extra[option - extra.begin()] = value;
    } else {
      fail(ErrorKind::Type,
           parameter != nullptr ? "the plan got multiple values for '"
                                : "the plan has no parameter '",
           name, "'");
    }
  }
  for (std::size_t at = 0; at < names.size(); ++at) {
    if (matched.arguments[at] == nullptr)
      fail(ErrorKind::Type, "the plan is missing the argument '", names[at], "'");
  }
}

/// The parameter that is the whole value of an assignment, or -1.
std::int64_t assigned_parameter(const Parsed& parsed) {
  if (parsed.verb != Verb::Set || parsed.postfix.back().type != Token::Type::At) return -1;
  return parsed.postfix[parsed.postfix.size() - 1 - parsed.postfix.back().count].value;
}

/// Numbers go as they are, and are cast for each array that they fill. Anything else is converted
/// for the first array of a non-numeric type.
nb::object convert_fill(const PlanState& state, const PythonCall& call) {
  for (std::size_t slot = 0; slot < state.parameters.size(); ++slot) {
    const Operand& operand = call.operands()[slot];
    if (operand.dtype.kind == Kind::Opaque && operand.rank > 0) {
      return convert_for_assignment(state.fill.ptr(), call.object(slot));
    }
  }
  return state.fill;
}

void bind(const PlanState& state, const Arguments& given, std::span<const char* const> extra,
          Matched& matched, PythonCall& call) {
  const Parsed& parsed = state.plan.parsed;
  matched.arguments.append({given.values, static_cast<std::size_t>(given.positional)});
  if (given.keywords != nullptr || matched.arguments.size() != parsed.parameters.size())
      [[unlikely]] {
    match_by_name(state, given, extra, matched);
  }
  const std::int64_t assigned = assigned_parameter(parsed);
  for (std::int64_t slot = 0; slot < std::ssize(matched.arguments); ++slot) {
    PyObject* argument = matched.arguments[slot];
    if (slot == assigned && slot > 0) [[unlikely]] {
      nb::object converted = convert_for_assignment(argument, matched.arguments[0]);
      const bool literal = converted.ptr() != argument;
      call.add(std::move(converted), literal);
    } else {
      call.add(argument);
    }
  }
  for (const Operand& constant : state.plan.constants()) call.add(constant);
  if (state.fill) call.add(convert_fill(state, call), true);
}

PyObject* call_plan(PyObject* self, PyObject* const* values, std::size_t flagged_count,
                    PyObject* keywords) {
  return guarded([&] {
    const PlanState& state = state_of(self);
    static constexpr std::array kOut{"out"};
    Matched matched;
    PythonCall call;
    bind(state, {values, PyVectorcall_NARGS(flagged_count), keywords},
         std::span(kOut.data(), state.plan.parsed.verb == Verb::Get ? 1 : 0), matched, call);
    return call.run(state.plan.request(
        call.operands(), matched.extra[0] == nullptr ? nullptr : call.set_out(matched.extra[0])));
  });
}

nb::object prepare_plan(PyObject* self, Arguments arguments) {
  const PlanState& state = state_of(self);
  static constexpr std::array kOut{"out"};
  Matched matched;
  PythonCall call;
  bind(state, arguments, std::span(kOut.data(), state.plan.parsed.verb == Verb::Get ? 1 : 0),
       matched, call);
  const Request request = state.plan.request(call.operands(), call.set_out(matched.extra[0]));
  call.with_host([&](Host& host) { precompile(request, host); });
  return nb::none();
}

nb::object explain_plan(PyObject* self, Arguments arguments) {
  const PlanState& state = state_of(self);
  Matched matched;
  PythonCall call;
  bind(state, arguments, std::array{"target", "stage"}, matched, call);
  const ExplainOptions options = read_explain_options(matched.extra[0], matched.extra[1]);
  std::string report;
  call.with_host([&](Host& host) {
    report = explain(state.plan.request(call.operands(), nullptr), host, options);
  });
  return nb::str(report.data(), report.size());
}

nb::object export_plan(PyObject* self, Arguments arguments) {
  const PlanState& state = state_of(self);
  const nb::object function =
      nb::module_::import_("functools")
          .attr("partial")(nb::module_::import_("indexjit._export").attr("export_plan"), state.text,
                           state.options.attr("copy")());
  return own(PyObject_Vectorcall(function.ptr(), arguments.values, arguments.positional,
                                 arguments.keywords));
}

nb::object reduce_plan(PyObject* self, Arguments /*none*/) {
  const PlanState& state = state_of(self);
  return nb::make_tuple(nb::module_::import_("indexjit._pickle").attr("load_plan"),
                        nb::make_tuple(kPickleVersion, state.text, state.options.attr("copy")()));
}

nb::object parameters(PyObject* self) { return state_of(self).parameters; }

/// One string that says everything about the plan, which a traced graph can hold and guard on.
nb::object key(PyObject* self) {
  const PlanState& state = state_of(self);
  if (!state.key) {
    state.key =
        nb::module_::import_("indexjit._pickle").attr("plan_key")(state.text, state.options);
  }
  return state.key;
}

nb::object writes(PyObject* self) {
  return nb::bool_(state_of(self).plan.parsed.verb != Verb::Get);
}

/// Gives the type a `__call__` that a tracer can read. The slots stay, so calls don't go through
/// it.
void set_traceable_call(nb::handle function) {
  if (PyDict_SetItemString(plan_type->tp_dict, "__call__", function.ptr()) != 0)
    throw nb::python_error();
  PyType_Modified(plan_type);
}

nb::object compile(PyObject* /*module*/, Arguments arguments) {
  static constexpr const char* kNames[] = {"text",    "mode",    "fill_value", "wrap_negative",
                                           "dialect", "ordered", "duplicates"};
  const auto given = match({"compile", 1, 1}, kNames, arguments);
  const auto [source, mode, fill_value, wrap_negative, dialect, ordered, duplicates] = given;
  const bool fills = has_fill(fill_value);
  std::unique_ptr<PlanState> state(
      new PlanState{{text_of(source, "text"), read_rules(mode, wrap_negative, dialect), fills,
                     read_write_options(ordered, duplicates)},
                    nb::borrow(source),
                    {},
                    fills ? nb::borrow(fill_value) : nb::object(),
                    {}});
  for (std::size_t at = 1; at < given.size(); ++at) {
    if (given[at] != nullptr) state->options[kNames[at]] = nb::handle(given[at]);
  }
  nb::list names;
  for (const std::string& name : state->plan.parsed.parameters) {
    const nb::str spelled(name.data(), name.size());
    state->slots[spelled] = names.size();
    if (!PyUnicode_IS_ASCII(spelled.ptr())) {
      state->slots.attr("setdefault")(
          nb::module_::import_("unicodedata").attr("normalize")("NFKC", spelled), names.size());
    }
    names.append(spelled);
  }
  state->parameters = nb::tuple(names);
  auto* plan = PyObject_New(PlanObject, plan_type);
  if (plan == nullptr) throw nb::python_error();
  plan->vectorcall = call_plan;
  plan->state = state.release();
  return nb::steal(reinterpret_cast<PyObject*>(plan));
}

PyTypeObject* make_plan_type() {
  static std::array methods{
      method<prepare_plan>("prepare",
                           "prepare($self, *args, **named)\n--\n\nCompiles what these arguments "
                           "need, without running."),
      method<explain_plan>("explain",
                           "explain($self, *args, target=None, stage='plan', **named)\n--\n\n"
                           "What a call would do, as text. stage is 'plan', 'source' or 'asm'."),
      method<export_plan>("export",
                          "export($self, name, args, folder, *, target=None, cpu=None, "
                          "triple=None, arch=None)\n--\n\nWrites a C header and a static library "
                          "to folder. args holds types such as 'x:f32[rows,256]'."),
      method<reduce_plan>("__reduce__", nullptr), PyMethodDef{}};
  static std::array attributes{
      attribute<parameters>("parameters", "The names in the text, in order of first appearance."),
      attribute<key>("_key", nullptr), attribute<writes>("_writes", nullptr), PyGetSetDef{}};
  static std::array members{PyMemberDef{"__vectorcalloffset__", T_PYSSIZET,
                                        offsetof(PlanObject, vectorcall), READONLY, nullptr},
                            PyMemberDef{}};
  std::array slots{slot(Py_tp_doc, "A compiled statement; see `indexjit.compile`."),
                   slot(
                       Py_tp_dealloc,
                       +[](PyObject* self) {
                         delete &state_of(self);
                         PyObject_Free(self);
                         Py_DECREF(plan_type);
                       }),
                   slot(
                       Py_tp_repr,
                       +[](PyObject* self) {
                         return PyUnicode_FromFormat("<indexjit.Plan %R>",
                                                     state_of(self).text.ptr());
                       }),
                   slot(Py_tp_call, PyVectorcall_Call),
                   slot(Py_tp_methods, methods.data()),
                   slot(Py_tp_getset, attributes.data()),
                   slot(Py_tp_members, members.data()),
                   PyType_Slot{}};
  PyType_Spec spec{"indexjit.Plan", sizeof(PlanObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  return reinterpret_cast<PyTypeObject*>(own(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace

Request bind_plan(nb::handle plan, const nb::tuple& arguments, PythonCall& call) {
  if (Py_TYPE(plan.ptr()) != plan_type) fail(ErrorKind::Type, "expected a plan");
  const PlanState& state = state_of(plan.ptr());
  Matched matched;
  bind(state,
       {.values = PySequence_Fast_ITEMS(arguments.ptr()),
        .positional = PyTuple_GET_SIZE(arguments.ptr()),
        .keywords = nullptr},
       {}, matched, call);
  return state.plan.request(call.operands(), nullptr);
}

void add_plans(nb::module_& module) {
  plan_type = make_plan_type();
  module.attr("Plan") = nb::handle(reinterpret_cast<PyObject*>(plan_type));
  static std::array functions{
      method<compile>(
          "compile",
          "compile(text, *, mode='raise', fill_value=0, wrap_negative=True, dialect=None, "
          "ordered=False, "
          "duplicates='auto')\n--\n\n"
          "A reusable plan for an expression such as 'x[i]', or a statement such as 'x[i] += v'."),
      PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("set_traceable_call", set_traceable_call);
}

}  // namespace indexjit::python
