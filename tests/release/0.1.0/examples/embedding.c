// An embedding lookup from text, and its gradient from a syntax tree, with the host's allocator.
#include <indexjit/indexjit_c.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "%s\n", problem);
  abort();
}

static void check(indexjit_status status) { require(status == INDEXJIT_OK, indexjit_last_error()); }

/// Counts the blocks in use in `*user`. Rounding the size up suits `aligned_alloc`.
static void* allocate(void* user, size_t bytes, DLDevice device) {
  void* memory = device.device_type == kDLCPU ? aligned_alloc(64, (bytes + 63) / 64 * 64) : NULL;
  *(int*)user += memory != NULL;
  return memory;
}

static void release(void* user, void* memory, size_t bytes, DLDevice device) {
  (void)bytes, (void)device;
  *(int*)user -= 1;
  free(memory);
}

static DLTensor dense(void* data, uint8_t code, int rank, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, rank, {code, 32, 1}, shape, NULL, 0};
}

static void show(const char* title, const float* values, const float* expected, int count) {
  printf("%s:", title);
  for (int at = 0; at < count; ++at) {
    printf(" %g", values[at]);
    require(values[at] == expected[at], "that is not the expected result");
  }
  printf("\n");
}

/// The gradient of `table[words]`, built as a compiler would from its own tree.
static indexjit_plan* build_gradient(void) {
  indexjit_builder* builder = indexjit_builder_new();
  const indexjit_node table = indexjit_build_parameter(builder, "table");
  const indexjit_node words = indexjit_build_parameter(builder, "words");
  const indexjit_node upstream = indexjit_build_parameter(builder, "upstream");
  const indexjit_node lookup = indexjit_build_subscript(builder, table, INDEXJIT_INDEX, &words, 1);
  indexjit_plan* plan;
  check(indexjit_builder_finish(builder, INDEXJIT_VERB_GRAD, lookup, upstream, NULL, &plan));
  indexjit_builder_free(builder);
  return plan;
}

int main(void) {
  float weights[3][2] = {{0, 1}, {2, 3}, {4, 5}};
  int32_t ids[3] = {2, 0, 2};
  int64_t table_shape[] = {3, 2};
  int64_t words_shape[] = {3};
  const DLTensor table = dense(weights, kDLFloat, 2, table_shape);
  const DLTensor words = dense(ids, kDLInt, 1, words_shape);

  // Ask for the result's shape, and read into memory of our own.
  indexjit_plan* lookup;
  check(indexjit_compile("table[words]", NULL, &lookup));
  const indexjit_value inputs[] = {indexjit_tensor(&table), indexjit_tensor(&words)};
  indexjit_description type;
  check(indexjit_plan_describe(lookup, inputs, 2, NULL, &type));
  float* vectors = malloc((size_t)(type.shape[0] * type.shape[1]) * sizeof *vectors);
  const DLTensor out = dense(vectors, kDLFloat, type.rank, type.shape);
  check(indexjit_plan_run(lookup, inputs, 2, NULL, &out, NULL));
  show("vectors", vectors, (const float[]){4, 5, 0, 1, 4, 5}, 6);

  // Or let indexjit make the result, here through our allocator.
  int blocks = 0;
  const indexjit_resources host = {
      .size = sizeof host, .user = &blocks, .allocate = allocate, .release = release};
  indexjit_plan* backward = build_gradient();
  const indexjit_value with_upstream[] = {inputs[0], inputs[1], indexjit_tensor(&out)};
  indexjit_array* gradient;
  check(indexjit_plan_run(backward, with_upstream, 3, &host, NULL, &gradient));
  show("gradient", indexjit_array_tensor(gradient)->data, (const float[]){0, 1, 0, 0, 8, 10}, 6);
  require(blocks == 1, "the gradient should be the one block in use");
  indexjit_array_free(gradient);
  require(blocks == 0, "a block was not released");

  ids[1] = 7;
  const indexjit_status status = indexjit_plan_run(lookup, inputs, 2, NULL, &out, NULL);
  require(status == INDEXJIT_INDEX_ERROR, "a bad index should be an error");
  printf("error: %s\n", indexjit_last_error());

  free(vectors);
  indexjit_plan_free(backward);
  indexjit_plan_free(lookup);
  return 0;
}
