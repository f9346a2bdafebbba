/* The types that all functions exported by indexjit share. */
#ifndef INDEXJIT_EXPORT_OPTIONS_H
#define INDEXJIT_EXPORT_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  INDEXJIT_EXPORT_OK = 0,
  INDEXJIT_EXPORT_INDEX_ERROR = 1,         /* An index is out of bounds, or doesn't fit its axes. */
  INDEXJIT_EXPORT_VALUE_ERROR = 2,         /* Bad extents, a null array, or bad options. */
  INDEXJIT_EXPORT_ZERO_DIVISION_ERROR = 3, /* A divisor of // or % is zero. */
  INDEXJIT_EXPORT_MEMORY_ERROR = 4,        /* An allocation failed, or the workspace is full. */
  INDEXJIT_EXPORT_DEVICE_ERROR = 5         /* The CUDA driver is missing, or failed. */
};

typedef struct indexjit_export_error {
  const char* message; /* Static text. */
  int64_t position;    /* Of the first bad index or divisor, counted in C order; otherwise -1. */
  int64_t index;       /* That index. */
  int64_t axis;        /* The axis that it indexes. */
  int64_t axis_size;
} indexjit_export_error;

/* Set every field to zero, then `size`, then those that you want. */
typedef struct indexjit_export_options {
  size_t size; /* sizeof(indexjit_export_options) */

  /* Calls task(closure, i) once for each i below count, on any threads, and waits for all.
   * NULL means one thread. Results have the same bits either way. */
  void (*parallel_for)(void* user, int64_t count, void (*task)(void* closure, int64_t i),
                       void* closure);
  void* user;
  int64_t threads; /* How many threads parallel_for has; 0 is taken as 8. */

  /* Scratch memory of any alignment, for one call at a time. NULL means malloc, or for a CUDA
   * export the device's current memory pool. */
  void* workspace;
  size_t workspace_size;

  void* stream;                 /* The CUstream of a CUDA export. */
  indexjit_export_error* error; /* If not NULL, it receives the details of an error. */
} indexjit_export_options;

#endif
