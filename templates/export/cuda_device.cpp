#include "templates/export/cuda_device.h"

// Declared here, since this file is built without libc's headers.
extern "C" void* dlopen(const char* name, int flags) noexcept;
extern "C" void* dlsym(void* library, const char* name) noexcept;

namespace indexjit::exported {

/// Never freed: the driver unloads a module with its context, and never reuses a context's id.
struct LoadedModule {
  LoadedModule* next;
  unsigned long long context;
  void* functions[cuda::kMaxEntries];
};

namespace {

cuda::Result load(const cuda::Api& api, const CudaModule& module, LoadedModule& loaded) {
  void* handle = nullptr;
  cuda::Result result = api.load_module(&handle, module.image);
  if (result != 0) return result;
  for (int entry = 0; entry < cuda::kMaxEntries && result == 0; ++entry) {
    const char* name = cuda::kEntries[module.skeleton][entry];
    if (name != nullptr) result = api.module_function(&loaded.functions[entry], handle, name);
  }
  if (result != 0) api.unload_module(handle);
  return result;
}

}  // namespace

// Neither function takes a lock. Threads that race each load a copy, and all of them work.

const cuda::Api* find_driver() {
  static cuda::Api* known = nullptr;
  if (const cuda::Api* api = __atomic_load_n(&known, __ATOMIC_ACQUIRE)) return api;
  constexpr int kResolveNow = 2;
  void* library = dlopen("libcuda.so.1", kResolveNow);
  void* get = library != nullptr ? dlsym(library, "cuGetProcAddress_v2") : nullptr;
  if (get == nullptr) return nullptr;
  auto* api = static_cast<cuda::Api*>(__builtin_malloc(sizeof(cuda::Api)));
  if (api == nullptr || load_api(*api, reinterpret_cast<cuda::GetProcAddress>(get)) != nullptr) {
    __builtin_free(api);
    return nullptr;
  }
  __atomic_store_n(&known, api, __ATOMIC_RELEASE);
  return api;
}

cuda::Result find_kernel(const cuda::Api& api, const CudaModule& module, int entry,
                         void*& function) {
  LoadedModule wanted{.next = __atomic_load_n(module.loaded, __ATOMIC_ACQUIRE)};
  if (const cuda::Result result = api.context_id(nullptr, &wanted.context)) return result;
  for (const LoadedModule* each = wanted.next; each != nullptr; each = each->next) {
    if (each->context != wanted.context) continue;
    function = each->functions[entry];
    return 0;
  }
  auto* added = static_cast<LoadedModule*>(__builtin_malloc(sizeof(LoadedModule)));
  const cuda::Result result = added != nullptr ? load(api, module, wanted) : cuda::kOutOfMemory;
  if (result != 0) {
    __builtin_free(added);
    return result;
  }
  *added = wanted;
  while (!__atomic_compare_exchange_n(module.loaded, &added->next, added, true, __ATOMIC_RELEASE,
                                      __ATOMIC_RELAXED)) {
  }
  function = wanted.functions[entry];
  return 0;
}

}  // namespace indexjit::exported
