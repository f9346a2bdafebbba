// Reads, writes and a fused gather and scatter on the class of tensor.h, and then a plan.
#include <cstdio>

#include "tensor.h"

namespace {

void show(const char* title, const Tensor<float>& tensor, const std::vector<float>& expected) {
  std::printf("%-34s", title);
  for (const float element : tensor.elements()) std::printf(" %g", element);
  std::printf("\n");
  if (tensor.elements() != expected) throw std::logic_error("that is not the expected result");
}

}  // namespace

int main() {
  Tensor<float> x({3, 2}, {0, 1, 2, 3, 4, 5});
  const Tensor<int> rows({3}, {2, 0, 2});

  show("x[rows, 1]", x[{rows, 1}], {5, 1, 5});
  show("x[::-1][rows][:2]", x[ij::slice({}, {}, -1)][rows][ij::slice({}, 2)], {0, 1, 4, 5});

  x[{rows, 0}] += 10;
  show("x[rows, 0] += 10", x, {10, 1, 2, 3, 24, 5});
  x[1] = x[-1];
  show("x[1] = x[-1]", x, {10, 1, 24, 5, 24, 5});

  Tensor<float> out({2, 2}, {});
  const Tensor<int> dst({3}, {1, 0, 1});
  const Tensor<float> w({3}, {1, 2, -0.5});
  out[dst] += w[{ij::all, ij::newaxis}] * x[rows];
  show("out[dst] += w[:, None] * x[rows]", out, {20, 2, 12, 2.5});

  // For a hot loop, a plan records the statement once.
  const ij::Plan step = ij::compile("out[dst] += w[:, None] * x[rows]");
  step(out, dst, w, x, rows);
  show("the same again, as a plan", out, {40, 4, 24, 5});

  try {
    out[rows] = 0;
    return 1;
  } catch (const ij::Error& error) {
    std::printf("out[rows] = 0 raises: %s\n", error.what());
  }
  show("and leaves out as it was", out, {40, 4, 24, 5});
}
