#include "python/src/options.h"

namespace indexjit::python {
namespace {

/// The enumerator at the place of `value` among `names`, counting from `first`.
template <class Enum>
Enum read_choice(PyObject* value, const char* what, std::initializer_list<const char*> names,
                 int first = 0) {
  if (value == nullptr) return Enum{};
  const std::string_view given = text_of(value, what);
  for (const char* name : names) {
    if (given == name) return static_cast<Enum>(first);
    ++first;
  }
  std::string listed;
  for (const char* name : names) listed += text(listed.empty() ? "'" : ", '", name, "'");
  fail(ErrorKind::Value, what, " must be one of ", listed, ", but got '", given, "'");
}

}  // namespace

bool read_flag(PyObject* value, bool absent) {
  const int truth = value == nullptr ? static_cast<int>(absent) : PyObject_IsTrue(value);
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

Rules read_rules(PyObject* mode, PyObject* wrap_negative, PyObject* dialect, PyObject* padding) {
  Rules rules{.mode = read_choice<Mode>(mode, "mode", {"raise", "wrap", "clip", "fill"}),
              .wrap_negative = read_flag(wrap_negative, true),
              .dialect = read_choice<Dialect>(is_given(dialect) ? dialect : nullptr, "dialect",
                                              {"numpy", "torch"}, 1)};
  if (!is_given(padding)) return rules;
  if (PyIndex_Check(padding) == 0 || PyBool_Check(padding))
    fail(ErrorKind::Type, "padding must be an integer or None, but got ",
         Py_TYPE(padding)->tp_name);
  int overflow = 0;
  rules.padding = PyLong_AsLongLongAndOverflow(own(PyNumber_Index(padding)).ptr(), &overflow);
  if (overflow != 0) fail(ErrorKind::Overflow, "padding must fit in an int64");
  return rules;
}

Mode read_label_mode(PyObject* mode) {
  return read_choice<int>(mode, "mode", {"raise", "fill"}) == 0 ? Mode::Raise : Mode::Fill;
}

bool read_order(PyObject* order) { return read_choice<int>(order, "order", {"C", "K"}) == 1; }

WriteOptions read_write_options(PyObject* ordered, PyObject* duplicates) {
  return {
      read_flag(ordered, false),
      read_choice<Duplicates>(duplicates, "duplicates", {"auto", "rare", "frequent", "sorted"})};
}

ExplainOptions read_explain_options(PyObject* target, PyObject* stage) {
  ExplainOptions options{read_choice<Stage>(stage, "stage", {"plan", "source", "asm"})};
  if (is_given(target)) options.target = read_choice<DeviceType>(target, "target", {"cpu", "cuda"});
  return options;
}

Verb read_verb(PyObject* op) {
  return read_choice<Verb>(op, "op", {"get", "set", "add", "multiply", "min", "max", "grad"});
}

bool has_fill(PyObject* fill_value) {
  return fill_value != nullptr &&
         !(PyLong_CheckExact(fill_value) && PyObject_IsTrue(fill_value) == 0);
}

}  // namespace indexjit::python
