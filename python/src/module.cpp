// The extension module `indexjit._core`.
#define INDEXJIT_IMPORTS_NUMPY
#include "python/src/support.h"

#include "indexjit/indexjit.h"
#include "python/src/autograd.h"
#include "python/src/device.h"
#include "python/src/export.h"
#include "python/src/functions.h"
#include "python/src/plan.h"
#include "python/src/recipes.h"
#include "python/src/results.h"
#include "python/src/view.h"
#include "python/src/xla.h"
#include "runtime/cache/background.h"
#include "runtime/cpu/tuning.h"
#include "runtime/system/settings.h"

NB_MODULE(_core, module) {
  using namespace indexjit;
  using namespace indexjit::python;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // Types and caches are kept until the process ends.
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const Error&) {
      raise_current_exception();
    }
  });

  follow_numpy_huge_pages();
  note_package_folders();
  add_views(module);
  add_functions(module);
  add_plans(module);
  add_export(module);
  add_autograd(module);
  add_recipes(module);
  module.attr("xla_handler") = nb::capsule(reinterpret_cast<void*>(&xla::handle_call));
  module.attr("version") = INDEXJIT_VERSION;
  module.def("cache_counts", [] {
    const CacheInfo info = cache_info();
    return nb::make_tuple(info.hits, info.compiles, info.disk_hits, info.kernels);
  });
  module.def("cache_clear", cache_clear);
  module.def("begin_deferred_errors", detail::begin_deferred_errors);
  module.def("end_deferred_errors", detail::end_deferred_errors,
             nb::call_guard<nb::gil_scoped_release>());
  module.def("set_num_threads", set_num_threads);
  module.def("get_num_threads", get_num_threads);
  module.def("finish_builds", [] { finish_background_builds(false); });
  module.def("set_tier", [](int tier) { set_tier(static_cast<Tier>(tier)); });
  module.def("retune", [](const char* field, std::int64_t value) { return retune(field, value); });
  module.def("force_strategy", [](const char* name) { force_strategy(name); });
}
