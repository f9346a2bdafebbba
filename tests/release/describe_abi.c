// Prints what a compiled program takes from the C header, so that two headers can be compared.
#include <indexjit/indexjit_c.h>
#include <stdio.h>

#define CONSTANT(name) printf(#name " = %d\n", (int)(name))
#define SIZE(type) printf(#type ": %zu bytes\n", sizeof(indexjit_##type))
#define FIELD(type, field)                                                                 \
  printf(#type "." #field ": %zu bytes at %zu\n", sizeof(((indexjit_##type*)NULL)->field), \
         offsetof(indexjit_##type, field))
// The program links only if the library defines the function.
#define FUNCTION(name) (address = (void (*)(void))(name))

void (*volatile address)(void);

int main(void) {
#include "names.inc"

  // The structs without a `size` can't grow.
  SIZE(value);
  SIZE(description);
  SIZE(cache_counts);
  SIZE(node);
  SIZE(status);

  FIELD(value, kind);
  FIELD(value, integer);
  FIELD(value, real);
  FIELD(value, imaginary);
  FIELD(value, tensor);

  FIELD(description, dtype);
  FIELD(description, rank);
  FIELD(description, shape);

  FIELD(cache_counts, hits);
  FIELD(cache_counts, compiles);
  FIELD(cache_counts, disk_hits);
  FIELD(cache_counts, kernels);

  FIELD(options, size);
  FIELD(options, mode);
  FIELD(options, wrap_negative);
  FIELD(options, dialect);
  FIELD(options, ordered);
  FIELD(options, duplicates);
  FIELD(options, fill_value);

  FIELD(resources, size);
  FIELD(resources, user);
  FIELD(resources, allocate);
  FIELD(resources, release);
  FIELD(resources, parallel_for);
  FIELD(resources, threads);
  FIELD(resources, stream);
  return 0;
}
