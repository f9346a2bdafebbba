/* Looks up and updates an embedding table with three exported kernels, and nothing but libc. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "add_rows.h"
#include "keep.h"
#include "take_rows.h"

enum { kRows = 3, kWidth = 4, kTokens = 5 };

/* A real program hands these tasks to its thread pool. */
static void parallel_for(void* user, int64_t count, void (*task)(void*, int64_t), void* closure) {
  (void)user;
  for (int64_t i = 0; i < count; ++i) task(closure, i);
}

int main(void) {
  float table[kRows][kWidth] = {{0, 1, 2, 3}, {10, 11, 12, 13}, {20, 21, 22, 23}};
  const int64_t padded[kTokens] = {2, 0, 99, 2, 99};
  const bool wanted[kTokens] = {true, true, false, true, false};

  int64_t tokens[kTokens];
  int64_t n = 0;
  if (keep(padded, wanted, tokens, &n, kTokens, NULL) != 0) return EXIT_FAILURE;

  float rows[kTokens][kWidth];
  if (take_rows(table[0], tokens, rows[0], kRows, n, NULL) != 0) return EXIT_FAILURE;

  add_rows_error error;
  add_rows_options options = {.size = sizeof options,
                              .parallel_for = parallel_for,
                              .threads = 2,
                              .workspace_size = add_rows_workspace_size(kRows, n),
                              .error = &error};
  options.workspace = malloc(options.workspace_size);
  const int good = add_rows(table[0], tokens, rows[0], kRows, n, &options);
  /* A bad index leaves the table as it is. */
  const int bad = add_rows(table[0], padded, rows[0], kRows, n, &options);
  free(options.workspace);
  if (good != 0 || bad != INDEXJIT_EXPORT_INDEX_ERROR) return EXIT_FAILURE;

  printf("%s: %" PRId64 " at position %" PRId64 "\n", error.message, error.index, error.position);
  printf("%" PRId64 " tokens; the last row starts with %g\n", n, table[2][0]);
  return n == 3 && table[2][0] == 60 ? EXIT_SUCCESS : EXIT_FAILURE;
}
