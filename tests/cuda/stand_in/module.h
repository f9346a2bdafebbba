// Turns a CUBIN back into something that runs: its source, built by the host's compiler with
// UBSan and with a call for every memory access.
#pragma once

#include <span>
#include <string>

namespace stand_in {

struct Module;

struct Function {
  const Module* module;
  void* address;
  std::string name;
};

struct Module {
  int device = 0;
  bool loaded = true;
  void* library = nullptr;
  void (*call)(void* function, const void* parameters) = nullptr;
  std::size_t parameter_bytes = 0;
  std::span<char> image, shared;
};

/// Modules are never freed, so that a use after unloading is caught.
Module* load_module(const void* cubin, int device, int architecture);
Function* find_function(const Module& module, const char* name);

/// In later modules, `replacement` takes the place of `original`. Returns how many modules the
/// previous mutation changed.
int mutate(std::string original, std::string replacement);

}  // namespace stand_in
