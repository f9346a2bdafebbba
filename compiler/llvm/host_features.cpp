#include "compiler/llvm/host_features.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>

namespace indexjit::cpu {
namespace {

#ifdef __aarch64__
/// Where Linux reports an extension. The bits are those of its `asm/hwcap.h`, and older copies of
/// that header lack the later ones.
struct Capability {
  const char* feature;
  unsigned long word;
  int bit;
};

/// Those that LLVM may use without being asked to. A kernel or a hypervisor can turn them off, most
/// often SVE, and LLVM would still take them from the CPU's name.
constexpr Capability kCapabilities[] = {
    {"crc", AT_HWCAP, 7},    {"lse", AT_HWCAP, 8},      {"fullfp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12},   {"jsconv", AT_HWCAP, 13},  {"complxnum", AT_HWCAP, 14},
    {"rcpc", AT_HWCAP, 15},  {"sha3", AT_HWCAP, 17},    {"dotprod", AT_HWCAP, 20},
    {"sve", AT_HWCAP, 22},   {"fp16fml", AT_HWCAP, 23}, {"rcpc-immo", AT_HWCAP, 26},
    {"flagm", AT_HWCAP, 27}, {"sve2", AT_HWCAP2, 1},    {"fptoint", AT_HWCAP2, 8},
    {"i8mm", AT_HWCAP2, 13}, {"bf16", AT_HWCAP2, 14},   {"sme", AT_HWCAP2, 23},
    {"cssc", AT_HWCAP2, 34}, {"mops", AT_HWCAP2, 43}};
#endif

}  // namespace

std::map<std::string, bool> host_features() {
  std::map<std::string, bool> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features[feature.first().str()] = feature.second;
#ifdef __aarch64__
  for (const auto& [feature, word, bit] : kCapabilities)
    features[feature] = (getauxval(word) >> bit & 1) != 0;
#endif
  return features;
}

}  // namespace indexjit::cpu
