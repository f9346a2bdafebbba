// Calls the C API's builder in any order, with good and bad nodes and constants, and runs its plan.
#include <fuzzer/FuzzedDataProvider.h>

#include "tests/fuzz/exercise.h"

namespace {

indexjit_value any_number(FuzzedDataProvider& input) {
  const auto integer = input.PickValueInArray<std::int64_t>(
      {0, 1, -1, 2, -2, 3, 300, std::int64_t{1} << 62, INT64_MAX, INT64_MIN});
  return {input.ConsumeIntegralInRange(0, 4), integer, static_cast<double>(integer) / 2, 1};
}

/// `last` is the newest node. Inputs are mostly recent ones, which makes for deep trees.
indexjit_node any_node(FuzzedDataProvider& input, indexjit_builder* b, indexjit_node last) {
  const auto upto = [&](int most) { return input.ConsumeIntegralInRange(0, most); };
  const auto node = [&] { return last - upto(last + 1); };
  const auto bound = [&] { return input.ConsumeBool() ? node() : INDEXJIT_NO_NODE; };
  switch (upto(9)) {
    case 0: {
      const char name[] = {static_cast<char>('a' + upto(15)), '\0'};
      return indexjit_build_parameter(b, name);
    }
    case 1: return indexjit_build_number(b, any_number(input));
    case 2: return indexjit_build_slice(b, bound(), bound(), bound());
    case 3: return input.ConsumeBool() ? indexjit_build_ellipsis(b) : indexjit_build_new_axis(b);
    case 4: {
      std::vector<std::int64_t> axes(upto(4));
      std::ranges::generate(axes, [&] { return upto(6) - 3; });
      return indexjit_build_permute(b, node(), axes.data(), axes.size());
    }
    case 5:
      return (input.ConsumeBool() ? indexjit_build_transpose : indexjit_build_negate)(b, node());
    case 6: return indexjit_build_arithmetic(b, upto(6), node(), node());
    default: {
      std::vector<indexjit_node> key(upto(4));
      std::ranges::generate(key, node);
      return indexjit_build_subscript(b, node(), upto(3), key.data(), key.size());
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // Nodes can be reused, so a tree doubles with each step; more would only make runs slow.
  constexpr int kMostSteps = 12;
  FuzzedDataProvider input(data, size);
  const indexjit_options options = fuzz::options_from(input.ConsumeIntegral<std::uint8_t>());
  const int verb = input.ConsumeIntegralInRange(0, 7);
  const int values_age = input.ConsumeIntegralInRange(0, 3);
  indexjit_builder* builder = indexjit_builder_new();
  indexjit_node last = indexjit_build_parameter(builder, "a");
  for (int step = 0; step < kMostSteps && input.remaining_bytes() > 0; ++step) {
    last = std::max(last, any_node(input, builder, last));
  }
  const indexjit_node values = verb == INDEXJIT_VERB_GET ? INDEXJIT_NO_NODE : last - values_age;
  indexjit_plan* plan = nullptr;
  const indexjit_status status =
      indexjit_builder_finish(builder, verb, last, values, &options, &plan);
  indexjit_builder_free(builder);
  if (fuzz::succeeded(status)) fuzz::exercise(plan);
  indexjit_plan_free(plan);
  return 0;
}
