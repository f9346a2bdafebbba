#include "python/src/plan.h"

#include <structmember.h>

#include "python/src/autograd.h"
#include "python/src/functions.h"
#include "python/src/help.h"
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
  PyObject* weak_references;  ///< `jax.jit` keeps one to its function.
};

PyTypeObject* plan_type = nullptr;
PyObject* out_name = nullptr;  ///< Interned, as the keywords in source code are.

const PlanState& state_of(PyObject* self) { return *reinterpret_cast<PlanObject*>(self)->state; }

/// A call's arguments in the order of the parameters, and its values for the keywords in `extra`.
struct Matched {
  InlineVector<PyObject*, 8> arguments;
  std::array<PyObject*, 3> extra{};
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

/// Adds an argument that may be the whole value of an `=`, and so depend on its destination.
void add_assigned(const Parsed& parsed, const Matched& matched, int slot, PythonCall& call) {
  PyObject* argument = matched.arguments[slot];
  const auto assignment = std::ranges::find(parsed.assignments, slot, &std::pair<int, int>::first);
  if (assignment == parsed.assignments.end() || assignment->second == slot)
    return call.add(argument);
  nb::object converted = convert_for_assignment(argument, matched.arguments[assignment->second]);
  const bool literal = converted.ptr() != argument;
  call.add(std::move(converted), literal);
}

/// A grouping's own operands follow all others, and a number holds its place.
[[gnu::noinline]] void add_groupings(const PlanState& state, const Matched& matched,
                                     PythonCall& call) {
  for (std::size_t slot = 0; slot < matched.arguments.size(); ++slot) {
    if (Py_TYPE(matched.arguments[slot]) != grouping_type) continue;
    const nb::object view = view_of_grouping(matched.arguments[slot]);
    const Recording<Handles>& grouping = recording_of(view.ptr());
    call.tokens =
        state.plan.with_grouping(call.tokens, slot, grouping.postfix, call.operands().size());
    for (const Handle& handle : grouping.operands)
      call.add(nb::borrow(handle.object), handle.literal);
  }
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

[[gnu::hot]] void bind_arguments(const PlanState& state, const Arguments& given,
                                 std::span<const char* const> extra, Matched& matched,
                                 PythonCall& call) {
  const Parsed& parsed = state.plan.parsed;
  matched.arguments.append({given.values, static_cast<std::size_t>(given.positional)});
  if (given.keywords != nullptr || matched.arguments.size() != parsed.parameters.size())
      [[unlikely]] {
    match_by_name(state, given, extra, matched);
  }
  bool grouped = false;
  for (int slot = 0; slot < std::ssize(matched.arguments); ++slot) {
    if (Py_TYPE(matched.arguments[slot]) == grouping_type) [[unlikely]] {
      grouped = true;
      call.add(Py_False);
    } else if (parsed.assignments.empty()) [[likely]] {
      call.add(matched.arguments[slot]);
    } else {
      add_assigned(parsed, matched, slot, call);
    }
  }
  for (const Operand& constant : state.plan.constants()) call.add(constant);
  if (state.fill) call.add(convert_fill(state, call), true);
  if (grouped) [[unlikely]]
    add_groupings(state, matched, call);
}

/// Whether the parameters are all given by position, and the keywords are just `out`.
bool has_only_out(const PlanState& state, const Arguments& given) {
  return state.plan.takes_out && given.positional == std::ssize(state.plan.parsed.parameters) &&
         PyTuple_GET_SIZE(given.keywords) == 1 && PyTuple_GET_ITEM(given.keywords, 0) == out_name;
}

[[gnu::hot]] PyObject* call_plan(PyObject* self, PyObject* const* values, std::size_t flagged_count,
                                 PyObject* keywords) {
  return guarded([&]() __attribute__((always_inline)) {
    const PlanState& state = state_of(self);
    static constexpr std::array kOut{"out"};
    Arguments given{values, PyVectorcall_NARGS(flagged_count), keywords};
    Matched matched;
    if (keywords != nullptr && has_only_out(state, given)) {
      matched.extra[0] = values[given.positional];
      given.keywords = nullptr;
    }
    PythonCall call;
    bind_arguments(state, given, std::span(kOut.data(), state.plan.takes_out ? 1 : 0), matched,
                   call);
    return call.run(state.plan.request(
        call.operands(), matched.extra[0] == nullptr ? nullptr : call.set_out(matched.extra[0]),
        call.tokens));
  });
}

nb::object prepare_plan(PyObject* self, Arguments arguments) {
  const PlanState& state = state_of(self);
  static constexpr std::array kOut{"out"};
  Matched matched;
  PythonCall call;
  bind_arguments(state, arguments, std::span(kOut.data(), state.plan.takes_out ? 1 : 0), matched,
                 call);
  const Request request =
      state.plan.request(call.operands(), call.set_out(matched.extra[0]), call.tokens);
  call.with_host([&](Host& host) { precompile(request, host); });
  return nb::none();
}

/// For the tensors that require a gradient; if none does, for all arrays that could.
Transform derivative_to_explain(const PythonCall& call) {
  Transform derivative{.arguments = static_cast<int>(call.operands().size()),
                       .wanted = gradient_operands(call)};
  if (!derivative.wanted.empty()) return derivative;
  for (int slot = 0; slot < derivative.arguments; ++slot) {
    const Operand& operand = call.operands()[slot];
    if (operand.traits.role == Role::Array && is_inexact(operand.dtype))
      derivative.wanted.push_back(slot);
  }
  return derivative;
}

nb::object explain_plan(PyObject* self, Arguments arguments) {
  const PlanState& state = state_of(self);
  Matched matched;
  PythonCall call;
  bind_arguments(state, arguments, std::array{"target", "stage", "backward"}, matched, call);
  const ExplainOptions options = read_explain_options(matched.extra[0], matched.extra[1]);
  Request request = state.plan.request(call.operands(), nullptr, call.tokens);
  Transform derivative{};
  if (read_flag(matched.extra[2], false)) {
    derivative = derivative_to_explain(call);
    request.transforms = {&derivative, 1};
    request.sparse_gradients = asks_for_sparse_gradient(request.postfix);
  }
  std::string report;
  call.with_host([&](Host& host) { report = explain(request, host, options); });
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

/// For `inspect.signature`. None, which it skips, if Python has no such names.
nb::object signature(PyObject* self) {
  const PlanState& state = state_of(self);
  const nb::object inspect = nb::module_::import_("inspect");
  const nb::object parameter = inspect.attr("Parameter");
  nb::list listed;
  for (const nb::handle name : state.parameters) {
    if (PyUnicode_IsIdentifier(name.ptr()) == 0) return nb::none();
    listed.append(parameter(name, parameter.attr("POSITIONAL_OR_KEYWORD")));
  }
  if (state.plan.takes_out)
    listed.append(
        parameter("out", parameter.attr("KEYWORD_ONLY"), nb::arg("default") = nb::none()));
  return inspect.attr("Signature")(listed);
}

/// One string that says everything about the plan, which a traced graph can hold and guard on.
nb::object key(PyObject* self) {
  const PlanState& state = state_of(self);
  const nb::ft_object_guard lock(self);
  if (!state.key) {
    state.key =
        nb::module_::import_("indexjit._pickle").attr("plan_key")(state.text, state.options);
  }
  return state.key;
}

nb::list sparse_names(PyObject* given) {
  if (!is_given(given)) return {};
  if (!PyList_Check(given) && !PyTuple_Check(given) && PyAnySet_Check(given) == 0)
    fail(ErrorKind::Type, "sparse_grad must be a list of parameters' names, but got ",
         Py_TYPE(given)->tp_name);
  return nb::steal<nb::list>(own(PySequence_List(given)).release());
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
                                           "dialect", "ordered", "duplicates", "padding",
                                           "copy",    "order",   "sparse_grad"};
  const auto given = match({"compile", 1, 1}, kNames, arguments);
  const auto [source, mode, fill_value, wrap_negative, dialect, ordered, duplicates, padding, copy,
              order, sparse_grad] = given;
  const bool fills = has_fill(fill_value);
  const nb::list sparse = sparse_names(sparse_grad);
  std::vector<std::string> sparse_parameters;
  for (const nb::handle name : sparse)
    sparse_parameters.emplace_back(text_of(name, "each item of sparse_grad"));
  std::unique_ptr<PlanState> state(new PlanState{
      {parse(text_of(source, "text"), read_rules(mode, wrap_negative, dialect, padding), fills,
             sparse_parameters),
       {.writing = read_write_options(ordered, duplicates),
        .copy = read_flag(copy, false),
        .any_order = read_order(order)}},
      nb::borrow(source),
      {},
      fills ? nb::borrow(fill_value) : nb::object(),
      {}});
  for (std::size_t at = 1; at < given.size(); ++at) {
    if (given[at] != nullptr) state->options[kNames[at]] = nb::handle(given[at]);
  }
  if (sparse_grad != nullptr) state->options["sparse_grad"] = sparse;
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
  auto* plan = PyObject_GC_New(PlanObject, plan_type);
  if (plan == nullptr) throw nb::python_error();
  plan->vectorcall = call_plan;
  plan->weak_references = nullptr;
  plan->state = state.release();
  PyObject_GC_Track(plan);
  return nb::steal(reinterpret_cast<PyObject*>(plan));
}

void dealloc_plan(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  delete &state_of(self);
  PyObject_GC_Del(self);
  Py_DECREF(plan_type);
}

/// Only what the caller gave can lead back to the plan.
int traverse_plan(PyObject* self, visitproc visit, void* arg) {
  const PlanState& state = state_of(self);
  Py_VISIT(state.text.ptr());
  Py_VISIT(state.options.ptr());
  Py_VISIT(state.fill.ptr());
  Py_VISIT(Py_TYPE(self));
  return 0;
}

PyTypeObject* make_plan_type() {
  static std::array methods{
      method<prepare_plan>("prepare",
                           "prepare($self, *args, **named)\n--\n\nCompiles what these arguments "
                           "need, without running."),
      method<explain_plan>(
          "explain",
          "explain($self, *args, target=None, stage='plan', backward=False, **named)\n--\n\n"
          "What a call or its backward pass would do, as text. stage is 'plan', 'source' or "
          "'asm'."),
      method<export_plan>("export",
                          "export($self, name, args, folder, *, target=None, cpu=None, "
                          "triple=None, arch=None)\n--\n\nWrites a C header and a static library "
                          "to folder. args holds types such as 'x:f32[rows,256]'."),
      method<reduce_plan>("__reduce__", nullptr), PyMethodDef{}};
  static std::array attributes{
      attribute<parameters>("parameters", "The names in the text, in order of first appearance."),
      attribute<signature>("__signature__", nullptr), attribute<key>("_key", nullptr),
      PyGetSetDef{}};
  static std::array members{PyMemberDef{"__vectorcalloffset__", T_PYSSIZET,
                                        offsetof(PlanObject, vectorcall), READONLY, nullptr},
                            PyMemberDef{"__weaklistoffset__", T_PYSSIZET,
                                        offsetof(PlanObject, weak_references), READONLY, nullptr},
                            PyMemberDef{}};
  std::array slots{slot(Py_tp_doc, "A compiled statement; see `indexjit.compile`."),
                   slot(Py_tp_dealloc, dealloc_plan),
                   slot(Py_tp_traverse, traverse_plan),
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
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  return reinterpret_cast<PyTypeObject*>(own(PyType_FromSpec(&spec)).release().ptr());
}

}  // namespace

Request bind_plan(nb::handle plan, const nb::tuple& arguments, PythonCall& call) {
  if (Py_TYPE(plan.ptr()) != plan_type) fail(ErrorKind::Type, "expected a plan");
  const PlanState& state = state_of(plan.ptr());
  Matched matched;
  bind_arguments(state,
                 {.values = PySequence_Fast_ITEMS(arguments.ptr()),
                  .positional = PyTuple_GET_SIZE(arguments.ptr()),
                  .keywords = nullptr},
                 {}, matched, call);
  return state.plan.request(call.operands(), nullptr, call.tokens);
}

void add_plans(nb::module_& module) {
  out_name = own(PyUnicode_InternFromString("out")).release().ptr();
  plan_type = make_plan_type();
  module.attr("Plan") = nb::handle(reinterpret_cast<PyObject*>(plan_type));
  static std::array functions{method<compile>("compile", compile_help()), PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
  module.def("set_traceable_call", set_traceable_call);
}

}  // namespace indexjit::python
