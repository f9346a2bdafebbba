#include "take_rows.h"

int take_rows(const float* x, const int64_t* i, float* out, int64_t rows, int64_t n,
              const take_rows_options* options); /* 0 on success */
int take_rows_shape(int64_t rows, int64_t n, int64_t shape[2]);
size_t take_rows_workspace_size(int64_t rows, int64_t n);

int main(void) {
  take_rows_error error;
  take_rows_options options = {.size = sizeof options, .error = &error};
  return take_rows(NULL, NULL, NULL, 0, 0, &options);
}
