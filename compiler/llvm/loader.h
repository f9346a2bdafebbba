// Links compiled objects into this process, through JITLink.
#pragma once

#include <memory>
#include <string_view>

namespace indexjit::cpu {

/// Not thread-safe.
class Loader {
 public:
  struct Code {
    void* address;
    void* allocation;  ///< What `unload` takes.
  };

  Loader();
  ~Loader();

  Code load(std::string_view object, std::string_view symbol);
  void unload(void* allocation) noexcept;

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace indexjit::cpu
