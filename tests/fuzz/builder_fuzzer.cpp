// Calls the C API's builder in any order, with good and bad nodes and constants, and runs its plan.
#include <fuzzer/FuzzedDataProvider.h>

#include "tests/fuzz/exercise.h"

namespace {

constexpr const char* kFunctions[] = {
    "sum",       "mean",    "var",     "min",       "max",      "argmin", "argmax",
    "logsumexp", "softmax", "where",   "minimum",   "maximum",  "clip",   "abs",
    "floor",     "ceil",    "round",   "isnan",     "sqrt",     "exp",    "log",
    "astype",    "int",     "arange",  "groups",    "segments", "unique", "prepare",
    "size",      "counts",  "offsets", "positions", "order",    "keys",   "nothing"};
constexpr const char* kKeywords[] = {"axis",       "by",   "where", "keepdims", "empty", "dtype",
                                     "correction", "size", "mode",  "lengths",  "total"};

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
  switch (upto(14)) {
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
      return input.PickValueInArray(
          {indexjit_build_transpose, indexjit_build_negate, indexjit_build_invert})(b, node());
    case 6: return indexjit_build_arithmetic(b, upto(INDEXJIT_OP_POWER + 1), node(), node());
    case 7: {
      const std::int64_t axes[] = {upto(4) - 2, upto(4) - 2};
      const DLDataType dtype{static_cast<std::uint8_t>(upto(13)),
                             static_cast<std::uint8_t>(8 << upto(4)), 1};
      return input.ConsumeBool() ? indexjit_build_axes(b, axes, upto(2))
                                 : indexjit_build_dtype(b, dtype);
    }
    case 8:
    case 9:
    case 10:
    case 11: {
      std::vector<indexjit_node> arguments(upto(4));
      std::vector<const char*> keywords(arguments.size());
      std::ranges::generate(arguments, node);
      std::ranges::generate(keywords, [&] {
        return input.ConsumeBool() ? input.PickValueInArray(kKeywords) : nullptr;
      });
      return indexjit_build_call(b, input.PickValueInArray(kFunctions), arguments.data(),
                                 keywords.data(), arguments.size());
    }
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
  const int verb = input.ConsumeIntegralInRange(0, 8);
  const int second_verb = input.ConsumeIntegralInRange(-8, 8);
  const int values_age = input.ConsumeIntegralInRange(0, 3);
  indexjit_builder* builder = indexjit_builder_new();
  indexjit_node last = indexjit_build_parameter(builder, "a");
  for (int step = 0; step < kMostSteps && input.remaining_bytes() > 0; ++step) {
    last = std::max(last, any_node(input, builder, last));
  }
  const indexjit_node values = verb == INDEXJIT_VERB_GET ? INDEXJIT_NO_NODE : last - values_age;
  indexjit_plan* plan = nullptr;
  const indexjit_line lines[] = {
      {verb, last, values},
      {second_verb, last - 1, second_verb == INDEXJIT_VERB_GET ? INDEXJIT_NO_NODE : last - 2}};
  const indexjit_status status =
      second_verb < 0 ? indexjit_builder_finish(builder, verb, last, values, &options, &plan)
                      : indexjit_builder_finish_lines(builder, lines, 2, &options, &plan);
  indexjit_builder_free(builder);
  if (fuzz::succeeded(status))
    fuzz::exercise(plan, options.copy == 0 && (verb > 0 || second_verb > 0));
  indexjit_plan_free(plan);
  return 0;
}
