#include "python/src/streams.h"

#include <list>

#include "runtime/cuda/device.h"

namespace indexjit::python {
namespace {

/// A producer that shows no stream has made its array ready for the legacy default stream.
void* stream_of(PyObject* object, Device device) {
  const Library& library = library_of(object);
  void* stream = nullptr;
  if (library.exchange != nullptr) {
    if (library.exchange->current_work_stream(kDLCUDA, device.index, &stream) != 0) {
      throw nb::python_error();
    }
  } else if (library.has_streams) {
    stream = reinterpret_cast<void*>(
        nb::cast<std::uintptr_t>(interop("current_stream")(nb::handle(object))));
  }
  return stream;
}

struct Held {
  cuda::Event work;
  std::vector<nb::object> objects;
};

nb::ft_mutex held_mutex;

std::list<Held>& held() {
  static auto& arrays = *new std::list<Held>;
  return arrays;
}

bool holds_any() {
  const nb::ft_lock_guard lock(held_mutex);
  return !held().empty();
}

void release_finished() {
  std::list<Held> finished;  // Freeing an array may run Python, so that comes last.
  const nb::ft_lock_guard lock(held_mutex);
  for (auto each = held().begin(); each != held().end();) {
    const auto current = each++;
    if (current->work.is_over()) finished.splice(finished.end(), held(), current);
  }
}

}  // namespace

DeviceWork::DeviceWork(Device device, std::span<PyObject* const> arrays) : device_(device) {
  if (arrays.empty()) return;
  resources_.stream = stream_of(arrays[0], device);
  for (PyObject* array : arrays) {
    const Library& library = library_of(array);
    void* const own = array == arrays[0] ? stream() : stream_of(array, device);
    if (library.exchange == nullptr && !library.has_streams)
      unordered_.push_back(nb::borrow(array));
    if (library.exchange != nullptr && own == stream()) allocator_ = library.exchange;
    if (own == stream() || std::ranges::count(other_streams_, own) > 0) continue;
    other_streams_.push_back(own);
    cuda::order_streams(device, own, stream());
  }
  if (allocator_ == nullptr) return;
  resources_.user = this;
  resources_.allocate = [](void* self, std::size_t bytes, Device) {
    return static_cast<DeviceWork*>(self)->allocate_scratch(bytes);
  };
  resources_.release = [](void* self, void* memory, std::size_t, Device) {
    DLManagedTensorVersioned* tensor =
        static_cast<DeviceWork*>(self)->scratch_.extract(memory).mapped();
    tensor->deleter(tensor);
  };
}

/// It needs no GIL.
void* DeviceWork::allocate_scratch(std::size_t bytes) {
  auto length = static_cast<std::int64_t>(bytes);
  DLTensor wanted{nullptr, {kDLCUDA, device_.index}, 1, {kDLUInt, 8, 1}, &length, nullptr, 0};
  DLManagedTensorVersioned* tensor = nullptr;
  const auto ignore = [](void*, const char*, const char*) {};
  if (allocator_->managed_tensor_allocator(&wanted, &tensor, nullptr, ignore) != 0) return nullptr;
  void* memory = static_cast<char*>(tensor->dl_tensor.data) + tensor->dl_tensor.byte_offset;
  scratch_[memory] = tensor;
  return memory;
}

void DeviceWork::finish(std::span<const nb::object> capsules) {
  for (void* other : other_streams_) cuda::order_streams(device_, stream(), other);
  if ((unordered_.empty() && !holds_any()) || cuda::is_capturing(device_, stream())) return;
  if (!unordered_.empty()) {
    unordered_.insert(unordered_.end(), capsules.begin(), capsules.end());
    const nb::ft_lock_guard lock(held_mutex);
    held().push_back({cuda::Event(device_, stream()), std::move(unordered_)});
  }
  release_finished();
}

}  // namespace indexjit::python
