// Links compiled objects into this process, through ORC.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace indexjit::cpu {

/// Not thread-safe.
class Loader {
 public:
  struct Code {
    void* address;
    void* library;  ///< What `unload` takes.
  };

  Loader();
  ~Loader();

  Code load(std::string_view object, const std::string& symbol);
  void unload(void* library) noexcept;

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

}  // namespace indexjit::cpu
