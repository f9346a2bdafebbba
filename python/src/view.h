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

/// Memory for a view, with an empty recording. It is no Python object yet.
ViewObject* allocate_view();
/// Takes it back, once it is none any more, and holds no references.
void free_view(ViewObject* view);

inline bool is_view(PyObject* object) { return Py_TYPE(object) == view_type; }
inline const Recording<Handles>& recording_of(PyObject* view) {
  return reinterpret_cast<ViewObject*>(view)->recording;
}

/// A recording in the making, within the view that it may become. It borrows its objects, but owns
/// those that it had to make.
class Recorder {
  ViewObject* view_ = allocate_view();

 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() {
    if (view_ != nullptr) free_view(view_);
  }

  Recording<Handles>& recording = view_->recording;

  /// Pushes a view, an array, a number or a list.
  void push_value(PyObject* value);
  void push_index(PyObject* item);
  /// Pushes an object that `Recorder` keeps alive, as a literal unless it is `original`.
  void push_converted(nb::object object, PyObject* original = nullptr);

  /// Ends the recording.
  nb::object to_view();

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
