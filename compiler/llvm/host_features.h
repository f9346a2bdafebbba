// The instruction set extensions that this process may use.
#pragma once

#include <map>
#include <string>

namespace indexjit::cpu {

/// By LLVM's names. One that is `false` must stay unused, whatever the CPU's name implies.
std::map<std::string, bool> host_features();

}  // namespace indexjit::cpu
