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

Rules read_rules(PyObject* mode, PyObject* wrap_negative, PyObject* dialect) {
  return {read_choice<Mode>(mode, "mode", {"raise", "wrap", "clip", "fill"}),
          read_flag(wrap_negative, true),
          read_choice<Dialect>(is_given(dialect) ? dialect : nullptr, "dialect", {"numpy", "torch"},
                               1)};
}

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
