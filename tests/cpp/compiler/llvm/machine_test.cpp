#include "compiler/llvm/machine.h"

#include <sys/auxv.h>

#include "tests/cpp/api_support.h"

namespace {

bool uses(const ij::cpu::Machine& machine, const std::string& extension) {
  return (" " + machine.extensions() + " ").find(" " + extension + " ") != std::string::npos;
}

#ifdef __aarch64__

bool has_sve() { return (getauxval(AT_HWCAP) & HWCAP_SVE) != 0; }

TEST(Machine, UsesOnlyWhatTheHostReports) {
  const ij::cpu::Machine native("", "native");
  EXPECT_EQ(uses(native, "sve"), has_sve()) << native.description();
  EXPECT_EQ(uses(native, "sve2"), (getauxval(AT_HWCAP2) & HWCAP2_SVE2) != 0);
  EXPECT_EQ(uses(native, "dotprod"), (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
  EXPECT_TRUE(native.runs_on_host());
}

TEST(Machine, KnowsWhetherANamedCpuAsksTooMuchOfTheHost) {
  EXPECT_TRUE(ij::cpu::Machine("", "generic").runs_on_host());
  EXPECT_TRUE(has_sve() || !ij::cpu::Machine("", "neoverse-v2").runs_on_host());
  const bool is_beyond_armv8 = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  EXPECT_TRUE(is_beyond_armv8 || !ij::cpu::Machine("", "neoverse-n1").runs_on_host());
}

#else

TEST(Machine, UsesOnlyWhatTheHostReports) {
  const ij::cpu::Machine native("", "native");
  EXPECT_EQ(uses(native, "avx2"), __builtin_cpu_supports("avx2") != 0) << native.description();
  EXPECT_EQ(uses(native, "avx512f"), __builtin_cpu_supports("avx512f") != 0);
  EXPECT_TRUE(native.runs_on_host());
}

#endif

}  // namespace
