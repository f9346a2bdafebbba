// The type `View`, and everything that makes one view from another.
#include "python/src/view.h"

#include "python/src/functions.h"
#include "python/src/operands.h"
#include "python/src/options.h"

namespace indexjit::python {

PyTypeObject* view_type = nullptr;

namespace {

/// Each link of a chain makes a view and soon drops it, so the memory of a few is kept for the
/// next. The GIL guards them. Without it none is kept, and Python's allocator has lists per thread.
#ifdef Py_GIL_DISABLED
constexpr bool kKeepsViews = false;
#else
constexpr bool kKeepsViews = true;
#endif
constexpr std::size_t kSpareViews = 8;
InlineVector<ViewObject*, kSpareViews> spare_views;

[[gnu::hot]] nb::object at(PyObject* /*module*/, Arguments arguments) {
  const auto [x, mode, fill_value, wrap_negative, dialect, padding, sparse_grad] = match(
      {"at", 1, 1},
      {"x", "mode", "fill_value", "wrap_negative", "dialect", "padding", "sparse_grad"}, arguments);
  if (PyArray_CheckExact(x)) [[likely]] {
    dtype_of_array(x);  // Refuses arrays of objects.
  } else if (PyArray_IsScalar(x, Generic) || library_of(x).protocol == Protocol::None) {
    fail(ErrorKind::Type, "at() needs an array (NumPy, PyTorch, DLPack or a buffer), but got ",
         Py_TYPE(x)->tp_name);
  }
  Recorder recorder;
  recorder.recording.push_operand(Handle{x});
  if (arguments.keywords == nullptr) [[likely]] {
    recorder.recording.postfix.push_back(Token::at({}, false));
    return recorder.to_view();
  }
  Rules rules = read_rules(mode, wrap_negative, dialect, padding);
  rules.sparse_gradient = read_flag(sparse_grad, false);
  const bool fills = fill_value != nullptr && has_fill(fill_value);
  if (fills) {
    if (is_view(fill_value)) fail(ErrorKind::Type, "fill_value must be a scalar, but got a view");
    recorder.push_converted(convert_for_assignment(fill_value, x), fill_value);
  }
  recorder.recording.postfix.push_back(Token::at(rules, fills));
  return recorder.to_view();
}

[[gnu::hot]] nb::object subscript(PyObject* view, PyObject* key, Indexing how) {
  Recorder recorder;
  recorder.recording.push(recording_of(view));
  const bool tuple = PyTuple_Check(key);
  const Py_ssize_t items = tuple ? PyTuple_GET_SIZE(key) : 1;
  // An item takes an axis or makes one, but for `...` and bools.
  constexpr Py_ssize_t kMaxItems = 3 * Py_ssize_t{kMaxRank};
  if (items > kMaxItems) fail(ErrorKind::Index, "too many indices: got ", items);
  for (Py_ssize_t at = 0; at < items; ++at)
    recorder.push_index(tuple ? PyTuple_GET_ITEM(key, at) : key);
  recorder.recording.end_link(Token::subscript(how, items), recording_of(view).links);
  return recorder.to_view();
}

int links_of(PyObject* value) { return is_view(value) ? recording_of(value).links : 0; }

bool is_operand(PyObject* value) {
  return is_view(value) || is_number(value) || PyArray_IsScalar(value, Datetime) ||
         PyList_Check(value) || PyTuple_Check(value) ||
         library_of(value).protocol != Protocol::None;
}

nb::object operate(Op op, PyObject* a, PyObject* b) {
  if (!is_operand(a) || !is_operand(b)) return nb::borrow(Py_NotImplemented);
  Recorder recorder;
  recorder.push_value(a);
  recorder.push_value(b);
  recorder.recording.end_link(Token::arithmetic(op), std::max(links_of(a), links_of(b)));
  return recorder.to_view();
}

PyObject* compare(PyObject* self, PyObject* other, int how) {
  static_assert(Py_LT == 0 && Py_LE == 1 && Py_EQ == 2 && Py_NE == 3 && Py_GT == 4 && Py_GE == 5);
  constexpr std::array kComparisons{Op::Less,     Op::LessEqual, Op::Equal,
                                    Op::NotEqual, Op::Greater,   Op::GreaterEqual};
  return guarded([&] { return operate(kComparisons[how], self, other); });
}

PyObject* power(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return guarded([&] {
    return is_view(base) && modulus == Py_None ? record_call("power", std::array{base, exponent})
                                               : nb::borrow(Py_NotImplemented);
  });
}

/// Python's operators. A view has those that the table of operations has.
struct Operator {
  const char* symbol;
  int inputs;
  int slot;
};
constexpr std::array<Operator, 13> kOperators{{{"+", 2, Py_nb_add},
                                               {"-", 2, Py_nb_subtract},
                                               {"*", 2, Py_nb_multiply},
                                               {"/", 2, Py_nb_true_divide},
                                               {"//", 2, Py_nb_floor_divide},
                                               {"%", 2, Py_nb_remainder},
                                               {"&", 2, Py_nb_and},
                                               {"|", 2, Py_nb_or},
                                               {"^", 2, Py_nb_xor},
                                               {"<<", 2, Py_nb_lshift},
                                               {">>", 2, Py_nb_rshift},
                                               {"-", 1, Py_nb_negative},
                                               {"~", 1, Py_nb_invert}}};
std::array<Op, kOperators.size()> operator_ops;

template <std::size_t kOperator>
PyObject* binary(PyObject* a, PyObject* b) {
  return guarded([&] { return operate(operator_ops[kOperator], a, b); });
}

nb::object unary(PyObject* view, Token token) {
  Recorder recorder;
  recorder.recording.push(recording_of(view));
  recorder.recording.end_link(token, links_of(view));
  return recorder.to_view();
}

template <std::size_t kOperator>
PyObject* prefix(PyObject* self) {
  return guarded([&] { return unary(self, Token::arithmetic(operator_ops[kOperator])); });
}

template <std::size_t... kEach>
void add_operators(std::vector<PyType_Slot>& slots, std::index_sequence<kEach...> /*all*/) {
  const auto add = [&](std::size_t at, binaryfunc of_two, unaryfunc of_one) {
    const auto [symbol, inputs, id] = kOperators[at];
    const OpRow* row = find_operator(symbol, inputs);
    if (row == nullptr) return;
    operator_ops[at] = row->op;
    slots.push_back(inputs == 2 ? slot(id, of_two) : slot(id, of_one));
  };
  (add(kEach, binary<kEach>, prefix<kEach>), ...);
}

[[gnu::hot]] void dealloc_view(PyObject* self) {
  PyObject_GC_UnTrack(self);
  for (const Handle& handle : recording_of(self).operands) Py_DECREF(handle.object);
  free_view(reinterpret_cast<ViewObject*>(self));
  Py_DECREF(view_type);
}

int traverse_view(PyObject* self, visitproc visit, void* arg) {
  for (const Handle& handle : recording_of(self).operands) Py_VISIT(handle.object);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

int refuse(const char* message) {
  PyErr_SetString(PyExc_TypeError, message);
  return -1;
}

struct Indexer {
  nb::object view;
  Indexing how;
};

int traverse_indexer(PyObject* self, visitproc visit, void* arg) {
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Indexer>(self)->view.ptr());
  Py_VISIT(Py_TYPE(self));
  return 0;
}

PyTypeObject* make_view_type() {
  std::vector slots{
      slot(Py_tp_doc, "A lazy expression over arrays; see `indexjit.at`."),
      slot(Py_tp_dealloc, dealloc_view),
      slot(Py_tp_traverse, traverse_view),
      slot(
          Py_tp_repr, +[](PyObject* self) { return guarded([&] { return show_view(self); }); }),
      slot(Py_tp_methods, view_methods()),
      slot(Py_tp_getset, view_attributes()),
      slot(
          Py_mp_subscript,
          +[](PyObject* self, PyObject* key) {
            return guarded([&] { return subscript(self, key, Indexing::Plain); });
          }),
      slot(
          Py_mp_ass_subscript,
          +[](PyObject*, PyObject*, PyObject*) {
            return refuse(
                "a view has no item assignment: write view[key].set(values) or .add(values)");
          }),
      slot(
          Py_tp_iter,
          +[](PyObject*) -> PyObject* {
            refuse("a view can't be iterated over: call .get() first");
            return nullptr;
          }),
      slot(
          Py_nb_bool,
          +[](PyObject*) { return refuse("a view has no truth value: call .get() first"); }),
      slot(Py_tp_richcompare, compare),
      slot(Py_nb_power, power),
      slot(
          Py_nb_absolute,
          +[](PyObject* self) {
            return guarded([&] { return unary(self, Token::arithmetic(Op::Absolute)); });
          }),
      slot(Py_tp_hash, PyBaseObject_Type.tp_hash),
  };
  add_operators(slots, std::make_index_sequence<kOperators.size()>());
  slots.emplace_back();
  PyType_Spec spec{"indexjit.View", sizeof(ViewObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  nb::object type = own(PyType_FromSpec(&spec));
  type.attr("__array_ufunc__") = nb::none();  // Makes `array * view` lazy too.
  type.attr("__pandas_priority__") = 5000;    // And `series * view`; a `DataFrame` has 4000.
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace

[[gnu::hot]] ViewObject* allocate_view() {
  ViewObject* view = nullptr;
  if (const std::size_t spare = spare_views.size(); spare > 0) [[likely]] {
    view = spare_views[spare - 1];
    spare_views.truncate(spare - 1);
  } else {
    view = PyObject_GC_New(ViewObject, view_type);
    if (view == nullptr) throw nb::python_error();
    Py_DECREF(view_type);  // `PyObject_Init` takes this reference again.
  }
  new (&view->recording) Recording<Handles>;
  return view;
}

[[gnu::hot]] void free_view(ViewObject* view) {
  view->recording.~Recording();
  if (!kKeepsViews || spare_views.size() == kSpareViews) return PyObject_GC_Del(view);
  spare_views.push_back(view);
}

nb::object transpose_view(PyObject* self) { return unary(self, Token::transpose()); }

nb::object permute_view(PyObject* self, Arguments arguments) {
  if (arguments.keywords != nullptr) fail(ErrorKind::Type, "permute() takes no keyword arguments");
  std::span<PyObject* const> axes(arguments.values, arguments.positional);
  nb::object sequence;
  if (axes.size() == 1 && (PyTuple_Check(axes[0]) || PyList_Check(axes[0]))) {
    sequence = own(PySequence_Tuple(axes[0]));
    axes = {PySequence_Fast_ITEMS(sequence.ptr()), nb::len(sequence)};
  }
  Recorder recorder;
  recorder.recording.push(recording_of(self));
  for (PyObject* axis : axes) {
    const Py_ssize_t value = PyNumber_AsSsize_t(axis, nullptr);
    if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    recorder.recording.postfix.push_back(Token::integer(value));
  }
  recorder.recording.end_link(Token::permute(axes.size()), links_of(self));
  return recorder.to_view();
}

nb::object make_indexer(PyObject* view, Indexing how) {
  return nb::cast(Indexer{nb::borrow(view), how});
}

void add_views(nb::module_& module) {
  view_type = make_view_type();
  module.attr("View") = nb::handle(reinterpret_cast<PyObject*>(view_type));
  static const std::array indexer_slots{slot(Py_tp_traverse, traverse_indexer), PyType_Slot{}};
  nb::class_<Indexer>(module, "_Indexer", nb::type_slots(indexer_slots.data()))
      .def("__repr__",
           [](const Indexer& self) {
             return nb::str("{!r}.{}").format(self.view,
                                              self.how == Indexing::Outer ? "oindex" : "vindex");
           })
      .def(
          "__getitem__",
          [](const Indexer& self, nb::handle key) {
            return subscript(self.view.ptr(), key.ptr(), self.how);
          },
          nb::arg().none())
      .attr("__iter__") = nb::none();
  static std::array functions{
      method<at>(
          "at",
          "at(x, *, mode='raise', fill_value=0, wrap_negative=True, dialect=None, padding=None, "
          "sparse_grad=False)\n--\n\n"
          "A lazy view of the array x. Subscript it as you would x, then call a verb such as get "
          "or add.\n\n"
          "mode says what an index does outside its axis: 'raise', 'wrap', 'clip' or 'fill'.\n"
          "dialect is 'numpy' or 'torch'; by default it follows x.\n"
          "An index that equals padding makes its element void: writes and reductions skip it.\n"
          "With sparse_grad, a tensor's gradient lists only the rows that were read."),
      PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error();
}

}  // namespace indexjit::python
