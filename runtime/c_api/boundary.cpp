#include "runtime/c_api/boundary.h"

namespace indexjit::c_api {
namespace {

// A fixed buffer, so that reporting needs no memory and works while a thread exits.
constexpr std::size_t kMessageBytes = 2048;
thread_local char last_message[kMessageBytes];

indexjit_status report(ErrorKind kind, std::string_view message) {
  last_message[message.copy(last_message, kMessageBytes - 1)] = '\0';
  switch (kind) {
    case ErrorKind::Index: return INDEXJIT_INDEX_ERROR;
    case ErrorKind::Value: return INDEXJIT_VALUE_ERROR;
    case ErrorKind::Type: return INDEXJIT_TYPE_ERROR;
    case ErrorKind::Overflow: return INDEXJIT_OVERFLOW_ERROR;
    case ErrorKind::ZeroDivision: return INDEXJIT_ZERO_DIVISION_ERROR;
    case ErrorKind::Memory: return INDEXJIT_MEMORY_ERROR;
    case ErrorKind::Runtime: break;
  }
  return INDEXJIT_RUNTIME_ERROR;
}

indexjit_resources& host_of(void* user) { return *static_cast<indexjit_resources*>(user); }

}  // namespace

DLDevice to_c(Device device) {
  return {device.type == DeviceType::Cuda ? kDLCUDA : kDLCPU, device.index};
}

Resources to_resources(const indexjit_resources* resources, indexjit_resources& host) {
  host = sized(resources, "indexjit_resources");
  Resources bound{.user = &host,
                  .threads = static_cast<int>(std::clamp<int64_t>(host.threads, 0, INT32_MAX)),
                  .stream = host.stream};
  if (host.allocate != nullptr) {
    bound.allocate = [](void* user, std::size_t bytes, Device device) {
      return host_of(user).allocate(host_of(user).user, bytes, to_c(device));
    };
  }
  if (host.release != nullptr) {
    bound.release = [](void* user, void* memory, std::size_t bytes, Device device) {
      host_of(user).release(host_of(user).user, memory, bytes, to_c(device));
    };
  }
  if (host.parallel_for != nullptr) {
    bound.parallel_for = [](void* user, int64_t count, void (*task)(void*, int64_t),
                            void* closure) {
      host_of(user).parallel_for(host_of(user).user, count, task, closure);
    };
  }
  return bound;
}

indexjit_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::Memory, "out of memory");
  } catch (const std::exception& error) {
    return report(ErrorKind::Runtime, error.what());
  } catch (...) {
    return report(ErrorKind::Runtime, "a callback threw an exception");
  }
}

Scalar to_scalar(const indexjit_value& value) {
  switch (value.kind) {
    case INDEXJIT_INTEGER: return value.integer;
    case INDEXJIT_FLOAT: return value.real;
    case INDEXJIT_COMPLEX: return std::complex(value.real, value.imaginary);
    case INDEXJIT_BOOL: return value.integer != 0;
    case INDEXJIT_TENSOR: fail(ErrorKind::Type, "expected a number, but got a tensor");
    case INDEXJIT_GROUPING: fail(ErrorKind::Type, "expected a number, but got a grouping");
    default: fail(ErrorKind::Value, "there is no kind of value numbered ", value.kind);
  }
}

PlanOptions to_options(const indexjit_options* options) {
  if (options == nullptr) return {};
  const indexjit_options given =
      sized(options, "indexjit_options", offsetof(indexjit_options, padding));
  return {.mode = choice(given.mode, std::array{Mode::Raise, Mode::Wrap, Mode::Clip, Mode::Fill},
                         "mode"),
          .fill_value = to_scalar(given.fill_value),
          .wrap_negative = given.wrap_negative != 0,
          .dialect = choice(given.dialect, std::array{Dialect::NumPy, Dialect::Torch}, "dialect"),
          .ordered = given.ordered != 0,
          .duplicates = choice(given.duplicates,
                               std::array{Duplicates::Auto, Duplicates::Rare, Duplicates::Frequent,
                                          Duplicates::Sorted},
                               "duplicates"),
          .padding = given.has_padding != 0 ? std::optional(given.padding) : std::nullopt,
          .copy = given.copy != 0,
          .order = given.any_order != 0 ? Order::Any : Order::C};
}

}  // namespace indexjit::c_api

const char* indexjit_last_error() { return indexjit::c_api::last_message; }
