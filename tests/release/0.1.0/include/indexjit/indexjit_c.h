// The C API of indexjit, a JIT compiler for array indexing. It is C99, and its ABI is stable:
// handles are opaque, constants keep their values, and structs with a `size` only grow at the end.
//
// A function that fails leaves null in the handle that it would have made. Every `_free` takes
// null.
#ifndef INDEXJIT_INDEXJIT_C_H
#define INDEXJIT_INDEXJIT_C_H

#include <stddef.h>
#include <stdint.h>

// Any DLPack from 0.6 on will do, so the host's own comes before the one installed with indexjit.
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#elif !defined(DLPACK_DLPACK_H_)
#include "indexjit/dlpack/dlpack.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// Each error is the Python exception of the same name.
typedef enum {
  INDEXJIT_OK,
  INDEXJIT_INDEX_ERROR,
  INDEXJIT_VALUE_ERROR,
  INDEXJIT_TYPE_ERROR,
  INDEXJIT_OVERFLOW_ERROR,
  INDEXJIT_ZERO_DIVISION_ERROR,
  INDEXJIT_MEMORY_ERROR,
  INDEXJIT_RUNTIME_ERROR
} indexjit_status;

/// The message of this thread's last failure. It lasts until the next one.
const char* indexjit_last_error(void);

// Arguments and options.
// NOLINTBEGIN(modernize-use-nullptr): this is C.

enum { INDEXJIT_INTEGER, INDEXJIT_FLOAT, INDEXJIT_COMPLEX, INDEXJIT_BOOL, INDEXJIT_TENSOR };

/// A borrowed array, or a number that takes the type of the array it meets.
typedef struct {
  int32_t kind;
  int64_t integer;  ///< Also a bool.
  double real, imaginary;
  const DLTensor* tensor;
} indexjit_value;

static inline indexjit_value indexjit_tensor(const DLTensor* tensor) {
  const indexjit_value value = {INDEXJIT_TENSOR, 0, 0, 0, tensor};
  return value;
}
static inline indexjit_value indexjit_integer(int64_t number) {
  const indexjit_value value = {INDEXJIT_INTEGER, number, 0, 0, NULL};
  return value;
}
static inline indexjit_value indexjit_float(double number) {
  const indexjit_value value = {INDEXJIT_FLOAT, 0, number, 0, NULL};
  return value;
}

enum { INDEXJIT_MODE_RAISE, INDEXJIT_MODE_WRAP, INDEXJIT_MODE_CLIP, INDEXJIT_MODE_FILL };
enum { INDEXJIT_DIALECT_NUMPY, INDEXJIT_DIALECT_TORCH };
enum {
  INDEXJIT_DUPLICATES_AUTO,
  INDEXJIT_DUPLICATES_RARE,
  INDEXJIT_DUPLICATES_FREQUENT,
  INDEXJIT_DUPLICATES_SORTED
};

/// Start from `indexjit_default_options()`. A null pointer means the same.
typedef struct {
  size_t size;  ///< `sizeof(indexjit_options)`
  int32_t mode, wrap_negative, dialect, ordered, duplicates;
  indexjit_value fill_value;  ///< A number.
} indexjit_options;

static inline indexjit_options indexjit_default_options(void) {
  const indexjit_options options = {sizeof options, 0, 1, 0, 0, 0, {0, 0, 0, 0, NULL}};
  return options;
}
// NOLINTEND(modernize-use-nullptr)

/// A host's own memory, threads and stream. Whatever is left zero, indexjit provides.
typedef struct {
  size_t size;  ///< `sizeof(indexjit_resources)`
  void* user;   ///< The first argument of each function. It must outlive the results.
  /// Results and scratch. Memory must be aligned to 64 bytes; null means there is none.
  /// Device scratch is released while its kernels are still queued, so reuse it in stream order.
  void* (*allocate)(void* user, size_t bytes, DLDevice device);
  void (*release)(void* user, void* memory, size_t bytes, DLDevice device);
  /// Calls `task(closure, i)` for each i below `count`, on any threads, and waits for all.
  void (*parallel_for)(void* user, int64_t count, void (*task)(void*, int64_t), void* closure);
  int64_t threads;  ///< How many threads to cut work for.
  void* stream;     ///< A CUDA stream.
} indexjit_resources;

// Plans. One plan may be used by many threads at once. `resources` may always be null.

typedef struct indexjit_plan indexjit_plan;
typedef struct indexjit_array indexjit_array;

indexjit_status indexjit_compile(const char* text, const indexjit_options* options,
                                 indexjit_plan** plan);
void indexjit_plan_free(indexjit_plan* plan);

size_t indexjit_plan_parameter_count(const indexjit_plan* plan);
/// Null past the last. The name lasts as long as the plan.
const char* indexjit_plan_parameter(const indexjit_plan* plan, size_t position);

/// An expression or a gradient goes either into `out` or into a new `*result`; the other is null.
/// A statement writes in place, and takes neither.
indexjit_status indexjit_plan_run(const indexjit_plan* plan, const indexjit_value* arguments,
                                  size_t count, const indexjit_resources* resources,
                                  const DLTensor* out, indexjit_array** result);

/// Compiles what these arguments need, without running.
indexjit_status indexjit_plan_prepare(const indexjit_plan* plan, const indexjit_value* arguments,
                                      size_t count, const indexjit_resources* resources);

enum { INDEXJIT_MAX_RANK = 64 };

typedef struct {
  DLDataType dtype;
  int32_t rank;
  int64_t shape[INDEXJIT_MAX_RANK];
} indexjit_description;

/// The type of the result, or of a statement's destination. It reads no array but masks.
indexjit_status indexjit_plan_describe(const indexjit_plan* plan, const indexjit_value* arguments,
                                       size_t count, const indexjit_resources* resources,
                                       indexjit_description* description);

enum { INDEXJIT_STAGE_PLAN, INDEXJIT_STAGE_SOURCE, INDEXJIT_STAGE_ASSEMBLY };

/// `target` is `kDLCPU`, `kDLCUDA`, or 0 for the arrays' device.
indexjit_status indexjit_plan_explain(const indexjit_plan* plan, const indexjit_value* arguments,
                                      size_t count, const indexjit_resources* resources,
                                      int32_t stage, int32_t target, char** text);
void indexjit_text_free(char* text);

/// A C-ordered tensor, with strides. It lasts as long as the array.
const DLTensor* indexjit_array_tensor(const indexjit_array* array);
void indexjit_array_free(indexjit_array* array);

// Plans from a host's own syntax tree. A builder belongs to one thread at a time.
//
// A node can be used any number of times. After a mistake every function gives `INDEXJIT_NO_NODE`
// and `indexjit_builder_finish` reports the first, so that is the only call to check.

typedef struct indexjit_builder indexjit_builder;
typedef int32_t indexjit_node;
enum { INDEXJIT_NO_NODE };

/// Null if there is no memory, which `indexjit_builder_finish` reports too.
indexjit_builder* indexjit_builder_new(void);
void indexjit_builder_free(indexjit_builder* builder);

/// An array or a number, given at each run. Arguments come in the order of their names' first use.
indexjit_node indexjit_build_parameter(indexjit_builder* builder, const char* name);
indexjit_node indexjit_build_number(indexjit_builder* builder, indexjit_value number);

/// `INDEXJIT_NO_NODE` leaves a bound out.
indexjit_node indexjit_build_slice(indexjit_builder* builder, indexjit_node start,
                                   indexjit_node stop, indexjit_node step);
indexjit_node indexjit_build_ellipsis(indexjit_builder* builder);
indexjit_node indexjit_build_new_axis(indexjit_builder* builder);

enum { INDEXJIT_INDEX, INDEXJIT_OINDEX, INDEXJIT_VINDEX };

indexjit_node indexjit_build_subscript(indexjit_builder* builder, indexjit_node base,
                                       int32_t indexing, const indexjit_node* key, size_t count);
indexjit_node indexjit_build_permute(indexjit_builder* builder, indexjit_node base,
                                     const int64_t* axes, size_t count);
indexjit_node indexjit_build_transpose(indexjit_builder* builder, indexjit_node base);

enum {
  INDEXJIT_OP_ADD,
  INDEXJIT_OP_SUBTRACT,
  INDEXJIT_OP_MULTIPLY,
  INDEXJIT_OP_DIVIDE,
  INDEXJIT_OP_FLOOR_DIVIDE,
  INDEXJIT_OP_MODULO
};

indexjit_node indexjit_build_arithmetic(indexjit_builder* builder, int32_t op, indexjit_node a,
                                        indexjit_node b);
indexjit_node indexjit_build_negate(indexjit_builder* builder, indexjit_node a);

enum {
  INDEXJIT_VERB_GET,
  INDEXJIT_VERB_SET,
  INDEXJIT_VERB_ADD,
  INDEXJIT_VERB_MULTIPLY,
  INDEXJIT_VERB_MIN,
  INDEXJIT_VERB_MAX,
  INDEXJIT_VERB_GRAD
};

/// Makes a plan that takes all of the builder's parameters. `values` is what a write stores, a
/// gradient's upstream, or `INDEXJIT_NO_NODE` for a read. The builder can go on to make others.
indexjit_status indexjit_builder_finish(const indexjit_builder* builder, int32_t verb,
                                        indexjit_node target, indexjit_node values,
                                        const indexjit_options* options, indexjit_plan** plan);

// The process's settings.

/// The four counts of Python's `cache_info()`.
typedef struct {
  uint64_t hits, compiles, disk_hits, kernels;
} indexjit_cache_counts;

indexjit_status indexjit_cache_info(indexjit_cache_counts* counts);
indexjit_status indexjit_cache_clear(int32_t disk);

indexjit_status indexjit_set_num_threads(int32_t threads);
indexjit_status indexjit_get_num_threads(int32_t* threads);

enum { INDEXJIT_LOG_DEBUG, INDEXJIT_LOG_INFO, INDEXJIT_LOG_WARNING };

/// Runs on one thread at a time. It must not fork or call indexjit.
typedef void (*indexjit_log_sink)(void* user, int32_t level, const char* message);

/// Gives `sink` every message from `level` up, whatever INDEXJIT_LOG says; null restores the
/// default. Once this returns, the previous sink is no longer in use.
indexjit_status indexjit_set_log_sink(indexjit_log_sink sink, void* user, int32_t level);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
