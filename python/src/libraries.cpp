#include "python/src/libraries.h"

#include <unordered_map>

namespace indexjit::python {
namespace {

const DLPackExchangeAPI* exchange_table(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* table =
      static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  const bool usable = table->header.version.major == DLPACK_MAJOR_VERSION &&
                      table->dltensor_from_py_object_no_sync != nullptr;
  return usable ? table : nullptr;
}

}  // namespace

const Library& find_library(PyObject* object) {
  // Holds a reference to each type, so that no address is used twice.
  static auto& known = *new std::unordered_map<PyTypeObject*, Library>;
  static nb::ft_mutex mutex;
  PyTypeObject* type = Py_TYPE(object);
  {
    const nb::ft_lock_guard lock(mutex);
    if (const auto found = known.find(type); found != known.end()) [[likely]]
      return found->second;
  }

  const nb::object answer = interop("inspect_type")(nb::handle(object));
  Library library{.protocol = static_cast<Protocol>(nb::cast<int>(answer.attr("protocol"))),
                  .immutable = nb::cast<bool>(answer.attr("immutable")),
                  .jax = nb::cast<bool>(answer.attr("jax")),
                  .type = type};
  static constexpr Library kNone;
  if (library.protocol == Protocol::None) return kNone;
  if (nb::object wrap = answer.attr("wrap"); !wrap.is_none()) library.wrap = wrap.release().ptr();
  if (library.protocol == Protocol::Torch)
    library.exchange = exchange_table(nb::handle(object).type());
  library.has_streams = nb::cast<bool>(interop("has_streams")(nb::handle(object)));
  Py_INCREF(type);
  const nb::ft_lock_guard lock(mutex);
  return known.try_emplace(type, library).first->second;
}

}  // namespace indexjit::python
