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

}  // namespace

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
    default: fail(ErrorKind::Value, "there is no kind of value numbered ", value.kind);
  }
}

PlanOptions to_options(const indexjit_options* options) {
  if (options == nullptr) return {};
  const indexjit_options& given = sized(options, "indexjit_options");
  return {.mode = choice(given.mode, std::array{Mode::Raise, Mode::Wrap, Mode::Clip, Mode::Fill},
                         "mode"),
          .fill_value = to_scalar(given.fill_value),
          .wrap_negative = given.wrap_negative != 0,
          .dialect = choice(given.dialect, std::array{Dialect::NumPy, Dialect::Torch}, "dialect"),
          .ordered = given.ordered != 0,
          .duplicates = choice(given.duplicates,
                               std::array{Duplicates::Auto, Duplicates::Rare, Duplicates::Frequent,
                                          Duplicates::Sorted},
                               "duplicates")};
}

}  // namespace indexjit::c_api

const char* indexjit_last_error() { return indexjit::c_api::last_message; }
