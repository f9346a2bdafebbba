// What the tests of the C++ API share.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "indexjit/indexjit.h"
#include "runtime/system/settings.h"

namespace ij = indexjit;
using testing::ElementsAre;
using testing::HasSubstr;

using Indices = std::vector<std::int64_t>;
using Floats = std::vector<float>;

/// 0, 1, 2 and so on, in a new array.
inline ij::Array counting(const ij::Extents& shape) {
  const auto items = std::make_shared<Floats>(
      std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies()));
  std::iota(items->begin(), items->end(), 0.0F);
  return {std::shared_ptr<void>(items, items->data()), ij::f32, shape};
}

inline Floats floats(const ij::Array& array) {
  return {array.values<float>().begin(), array.values<float>().end()};
}

inline testing::AssertionResult raises(ij::ErrorKind kind, const char* words,
                                       const std::function<void()>& action) {
  try {
    action();
  } catch (const ij::Error& error) {
    const bool right = error.kind() == kind && std::strstr(error.what(), words) != nullptr;
    return testing::AssertionResult(right)
           << "raised kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "raised nothing";
}

#define EXPECT_RAISES(kind, words, ...) \
  EXPECT_TRUE(raises(ij::ErrorKind::kind, words, [&] { static_cast<void>(__VA_ARGS__); }))

/// Chooses the tier for as long as it lives.
class UseTier {
 public:
  explicit UseTier(ij::Tier tier) { ij::set_tier(tier); }
  ~UseTier() { ij::set_tier(ij::Tier::Auto); }
  UseTier(const UseTier&) = delete;
  UseTier& operator=(const UseTier&) = delete;
};

/// A fixture for tests that run in the interpreter, and again compiled.
struct InEachTier : testing::TestWithParam<ij::Tier> {
  UseTier tier{GetParam()};
};

#define RUN_IN_EACH_TIER(Suite)                                       \
  INSTANTIATE_TEST_SUITE_P(                                           \
      , Suite, testing::Values(ij::Tier::Interpreter, ij::Tier::Jit), \
      [](const auto& test) { return test.index == 0 ? "Interpreter" : "Jit"; })
