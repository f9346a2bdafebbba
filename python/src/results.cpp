#include "python/src/results.h"

#include <cstring>
#include <unordered_map>

#include "python/src/dtypes.h"
#include "python/src/operands.h"
#include "python/src/tensors.h"
#include "runtime/api/dlpack_types.h"
#include "runtime/system/memory.h"

namespace indexjit::python {
namespace {

/// A NumPy allocator over our blocks, so that a large result owns its memory as any array does.
class BlockHandler {
 public:
  /// Makes arrays that are created meanwhile use the blocks.
  explicit BlockHandler(bool zeroed) : previous_(own(PyDataMem_SetHandler(capsule()))) {
    zeroed_ = zeroed;
  }
  BlockHandler(const BlockHandler&) = delete;
  BlockHandler& operator=(const BlockHandler&) = delete;
  ~BlockHandler() {
    const nb::error_scope pending;
    zeroed_ = false;
    Py_XDECREF(PyDataMem_SetHandler(previous_.ptr()));
  }

 private:
  static PyObject* capsule() {
    static PyDataMem_Handler handler{
        "indexjit",
        1,
        {nullptr, [](void*, std::size_t bytes) { return allocate(bytes, zeroed_); },
         // NumPy asks for zeros for any array of strings, but a kernel writes all of a result.
         [](void*, std::size_t count, std::size_t size) { return allocate(count * size, zeroed_); },
         resize, [](void*, void* block, std::size_t) { release(block); }}};
    static PyObject* const object =
        own(PyCapsule_New(&handler, "mem_handler", nullptr)).release().ptr();
    return object;
  }

  /// NumPy passes no size to `realloc`, and not always the right one to `free`.
  static std::unordered_map<void*, std::size_t>& sizes() {
    static auto& by_address = *new std::unordered_map<void*, std::size_t>;
    return by_address;
  }

  static std::size_t size_of(void* block) {
    const nb::ft_lock_guard lock(sizes_mutex_);
    return sizes().find(block)->second;
  }

  static void* allocate(std::size_t bytes, bool zeroed) noexcept {
    void* block = allocate_block(bytes, zeroed);
    if (block == nullptr) return nullptr;
    try {
      const nb::gil_scoped_acquire gil;  // NumPy lets go of it around `calloc`.
      const nb::ft_lock_guard lock(sizes_mutex_);
      sizes()[block] = bytes;
      return block;
    } catch (const std::bad_alloc&) {
      release_block(block, bytes);
      return nullptr;
    }
  }

  static void release(void* block) noexcept {
    const nb::ft_lock_guard lock(sizes_mutex_);
    if (const auto entry = sizes().extract(block)) release_block(block, entry.mapped());
  }

  static void* resize(void* /*context*/, void* block, std::size_t bytes) noexcept {
    void* moved = allocate(bytes, false);
    if (moved == nullptr || block == nullptr) return moved;
    std::memcpy(moved, block, std::min(bytes, size_of(block)));
    release(block);
    return moved;
  }

  static inline nb::ft_mutex sizes_mutex_;
  static inline thread_local bool zeroed_ = false;
  nb::object previous_;
};

[[gnu::always_inline]] inline Allocated allocate_numpy(const NewArray& array, PyObject* like) {
  PyArray_Descr* descriptor = like != nullptr && PyArray_Check(like)
                                  ? PyArray_DESCR(reinterpret_cast<PyArrayObject*>(like))
                                  : nullptr;
  if (descriptor != nullptr && dtype_of_descriptor(descriptor) == array.dtype) [[likely]] {
    Py_INCREF(descriptor);
  } else {
    descriptor = reinterpret_cast<PyArray_Descr*>(descriptor_of(array.dtype).release().ptr());
  }
  const bool large = array.bytes >= kLargeBlock;
  std::optional<BlockHandler> handler;
  if (large) handler.emplace(array.zeroed);
  nb::object result = own(PyArray_NewFromDescr(
      &PyArray_Type, descriptor, static_cast<int>(array.shape.size()), array.shape.data(),
      array.strides.empty() ? nullptr : array.strides.data(), nullptr, 0, nullptr));
  char* data = PyArray_BYTES(reinterpret_cast<PyArrayObject*>(result.ptr()));
  if (array.zeroed && !large) std::memset(data, 0, array.bytes);
  return {std::move(result), data};
}

/// A block with its description. Freeing it needs no GIL.
struct Exported {
  DLManagedTensor managed{};
  InlineVector<std::int64_t, 12> layout;
  std::size_t bytes = 0;

  static DLManagedTensor* allocate(const NewArray& array) {
    const DlpackType type = to_dlpack(native(array.dtype));
    auto self = std::make_unique<Exported>();
    const auto rank = static_cast<int>(array.shape.size());
    self->layout.append(array.shape);
    std::int64_t* strides = self->layout.extend(rank);
    element_strides(array, strides);
    self->bytes = array.bytes;
    void* data = allocate_block(array.bytes, array.zeroed);
    if (data == nullptr) fail_allocation(array.bytes);
    self->managed.dl_tensor = {
        data, {kDLCPU, 0}, rank, {type.code, type.bits, type.lanes}, self->layout.data(), strides,
        0};
    self->managed.manager_ctx = self.get();
    self->managed.deleter = [](DLManagedTensor* managed) {
      const std::unique_ptr<Exported> owner(static_cast<Exported*>(managed->manager_ctx));
      release_block(managed->dl_tensor.data, owner->bytes);
    };
    return &self.release()->managed;
  }
};

[[gnu::hot]] Allocated allocate_tensor(const NewArray& array) {
  InlineVector<std::int64_t, 8> strides;
  element_strides(array, strides.extend(array.shape.size()));
  nb::object tensor = empty_tensor(array.shape, strides, array.dtype, array.bytes);
  char* data = address_of(tensor.ptr());
  adopt_block(data, array.bytes, array.zeroed);
  return {std::move(tensor), data};
}

Allocated allocate_capsule(const NewArray& array, PyObject* wrap, PyObject* like) {
  DLManagedTensor* managed = Exported::allocate(array);
  return {capsule_of(managed), static_cast<char*>(managed->dl_tensor.data), wrap, like};
}

}  // namespace

[[gnu::hot]] void element_strides(const NewArray& array, std::int64_t* strides) {
  std::int64_t stride = 1;
  for (std::size_t axis = array.shape.size(); axis-- > 0;)
    strides[axis] = std::exchange(stride, stride * std::max<std::int64_t>(array.shape[axis], 1));
  for (std::size_t axis = 0; axis < array.strides.size(); ++axis)
    strides[axis] = array.strides[axis] / array.dtype.size;
}

nb::object capsule_of(DLManagedTensor* managed) {
  PyObject* capsule = PyCapsule_New(managed, "dltensor", [](PyObject* self) {
    if (PyCapsule_IsValid(self, "dltensor") == 0) return;  // A consumer has taken it.
    auto* unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, "dltensor"));
    unused->deleter(unused);
  });
  if (capsule == nullptr) managed->deleter(managed);
  return own(capsule);
}

void follow_numpy_huge_pages() {
  // Not public, so a NumPy without it leaves the default.
  static std::atomic<PyObject*> ask;
  if (ask == nullptr) [[unlikely]] {
    ask = nb::getattr(nb::module_::import_("numpy._core.multiarray"), "_get_madvise_hugepage",
                      nb::none())
              .release()
              .ptr();
  }
  if (ask != Py_None) allow_huge_pages(own(PyObject_CallNoArgs(ask)).ptr() == Py_True);
}

[[gnu::hot]] Allocated allocate_array(const NewArray& array, PyObject* like) {
  if (array.bytes >= kLargeBlock) [[unlikely]]
    follow_numpy_huge_pages();
  if (like == nullptr || PyArray_CheckExact(like) ||
      (last_tensor_library(like) == nullptr && is_number(like)) || library_of(like).wrap == nullptr)
      [[likely]]
    return allocate_numpy(array, like);
  const Library& library = library_of(like);
  if (array.dtype.swapped) fail(ErrorKind::Type, "only NumPy has arrays of non-native byte order");
  return library.exchange != nullptr ? allocate_tensor(array)
                                     : allocate_capsule(array, library.wrap, like);
}

nb::object library_dtype(DType dtype, PyObject* like) {
  if (is_number(like) || library_of(like).protocol != Protocol::Torch) return descriptor_of(dtype);
  return torch_dtype(dtype);
}

}  // namespace indexjit::python
