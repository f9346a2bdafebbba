// Reads variables of other packages' modules, for calls that can't afford to look up a name.
#pragma once

#include "python/src/support.h"

namespace indexjit::python {

/// A variable of a module, which it takes no search to tell has kept its value.
class Global {
 public:
  /// Raises if the module has no such variable.
  Global(const char* module, const char* name);

  [[nodiscard]] nb::object value() const;

  /// Never falls, and has risen whenever the value has changed.
  [[nodiscard]] std::uint64_t version() const {
#if PY_VERSION_HEX < 0x030C0000
    return reinterpret_cast<PyDictObject*>(variables_.ptr())->ma_version_tag;
#else
    return watched_ ? changes.load(std::memory_order_acquire) : ++changes;
#endif
  }

 private:
  nb::object variables_, name_;
#if PY_VERSION_HEX >= 0x030C0000
  static inline std::atomic<std::uint64_t> changes{1};  ///< To any watched module.
  bool watched_ = false;  ///< Python has room for only a few watchers.
#endif
};

}  // namespace indexjit::python
