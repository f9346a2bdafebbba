// Compiles programs to machine code for one CPU. This header keeps LLVM's own out of sight.
#pragma once

#include <memory>
#include <string>

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace indexjit::cpu {

/// What the emitter may use, beyond what LLVM can always legalise.
struct Features {
  int vector_bytes = 16;
  bool avx512 = false;
  bool byte_shuffles = false;  ///< Within 16 bytes, by indices in a register.
  bool byte_permutes = false;  ///< The same across all 64 bytes.
  bool x86 = false;
  bool half_conversions = false;
  bool rounding = false;  ///< To whole numbers, in one instruction.
};

/// Not thread-safe.
class Machine {
 public:
  /// An empty `triple` is the host's. An empty `cpu` is the triple's portable level, and
  /// "native" the host's own. An unknown name is a `ValueError`.
  Machine(const std::string& triple, const std::string& cpu);
  ~Machine();

  /// An object file that defines the kernel as `symbol`.
  std::string compile(const Program& program, Part part, const std::string& symbol);
  /// Optimised IR, or assembly.
  std::string show(const Program& program, Part part, Stage stage);

  /// The triple, CPU and features: everything that the code depends on.
  [[nodiscard]] std::string description() const;
  [[nodiscard]] std::string triple() const;
  [[nodiscard]] std::string cpu() const;
  /// The instruction set extensions in use, separated by spaces.
  [[nodiscard]] std::string extensions() const;
  [[nodiscard]] bool runs_on_host() const;
  [[nodiscard]] const Features& features() const { return features_; }

  // For callers that put a module together themselves.
  void adopt(llvm::Module& module) const;
  /// With `briefly`, only the passes run that take linear time, and that move nothing out of a
  /// loop.
  void optimise(llvm::Module& module, bool briefly);
  std::string generate(llvm::Module& module, bool assembly = false);

 private:
  std::unique_ptr<llvm::TargetMachine> target_;
  Features features_;
};

std::string llvm_version();

/// The parts whose bits are set.
std::vector<Part> parts_in(std::int64_t bits);

}  // namespace indexjit::cpu
