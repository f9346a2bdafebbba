// Passes a release's options and resources, which are shorter than today's. Each ends at a page
// that can't be read, so a library that looks past its `size` crashes.
#include <indexjit/indexjit_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(int holds, const char* problem) {
  if (holds) return;
  fprintf(stderr, "%s\n", problem);
  abort();
}

static void check(indexjit_status status) { require(status == INDEXJIT_OK, indexjit_last_error()); }

static void* before_a_fence(size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0, "no memory");
  return pages + page - bytes;
}

int main(void) {
  indexjit_options* options = before_a_fence(sizeof *options);
  *options = indexjit_default_options();
  options->mode = INDEXJIT_MODE_FILL;
  options->fill_value = indexjit_float(-1);
  indexjit_resources* resources = before_a_fence(sizeof *resources);
  *resources = (indexjit_resources){.size = sizeof *resources, .threads = 2};

  float items[] = {10, 11, 12};
  int64_t positions[] = {0, -1, 3};
  int64_t three = 3;
  const DLTensor x = {items, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &three, NULL, 0};
  const DLTensor i = {positions, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &three, NULL, 0};
  const indexjit_value arguments[] = {indexjit_tensor(&x), indexjit_tensor(&i)};

  indexjit_plan* plan = NULL;
  indexjit_array* result = NULL;
  check(indexjit_compile("x[i]", options, &plan));
  check(indexjit_plan_run(plan, arguments, 2, resources, NULL, &result));
  const float* read = indexjit_array_tensor(result)->data;
  require(read[0] == 10 && read[1] == 12 && read[2] == -1, "the options were misread");
  indexjit_array_free(result);
  indexjit_plan_free(plan);
  return 0;
}
