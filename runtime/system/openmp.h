// Reaches the OpenMP runtime that a host has loaded. indexjit neither links nor loads one.
#pragma once

namespace indexjit {

/// Null without such a runtime.
void* openmp_symbol(const char* name);

template <class Function>
Function* openmp(const char* name) {
  return reinterpret_cast<Function*>(openmp_symbol(name));
}

/// Calls `body(data, number)` on each thread of the caller's OpenMP team. The caller is number 0.
/// False, with nothing run, if the team has under `threads` threads or is not safe to use.
bool run_in_openmp_team(int threads, void (*body)(void*, int), void* data);

}  // namespace indexjit
