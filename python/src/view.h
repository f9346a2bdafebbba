// The Python type `View`: tokens, and the objects that are their operands.
#pragma once

#include "python/src/support.h"
#include "runtime/api/recording.h"

namespace indexjit::python {

/// An operand of a view. The view owns a reference to the object.
struct Handle {
  PyObject* object;
  bool literal = false;  ///< A number, or an array that we made from a list.

  bool operator==(const Handle& other) const { return object == other.object; }
};

using Handles = InlineVector<Handle, 4>;

struct ViewObject {
  PyObject_HEAD Recording<Handles> recording;
};

extern PyTypeObject* view_type;

/// An empty view that the garbage collector doesn't track yet.
ViewObject* new_view();

inline bool is_view(PyObject* object) { return Py_TYPE(object) == view_type; }
inline const Recording<Handles>& recording_of(PyObject* view) {
  return reinterpret_cast<ViewObject*>(view)->recording;
}

/// A recording in the making. It borrows its objects, but owns those that it had to make.
class Recorder {
 public:
  Recorder() {}  // NOLINT(modernize-use-equals-default): that would zero the storage.

  Recording<Handles> recording;

  /// Pushes a view, an array, a number or a list.
  void push_value(PyObject* value);
  void push_index(PyObject* item);
  /// Pushes an object that `Recorder` keeps alive, as a literal unless it is `original`.
  void push_converted(nb::object object, PyObject* original = nullptr);

  nb::object to_view() const;

 private:
  void push_integer(PyObject* number);
  void push_slice(PyObject* slice);

  std::vector<nb::object> made_;
};

/// The methods and attributes that run or inspect a view.
PyMethodDef* view_methods();
PyGetSetDef* view_attributes();
/// The view's shape and dtype, or else the error that asking for them raises.
nb::object show_view(PyObject* self);

nb::object permute_view(PyObject* self, Arguments arguments);
nb::object transpose_view(PyObject* self);
/// The object whose subscript indexes `view` in the given way.
nb::object make_indexer(PyObject* view, Indexing how);

/// Adds `View` and `at`.
void add_views(nb::module_& module);

}  // namespace indexjit::python
