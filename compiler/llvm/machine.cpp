#include "compiler/llvm/machine.h"

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include <algorithm>
#include <mutex>

#include "compiler/ir/error.h"
#include "compiler/llvm/emit.h"
#include "compiler/llvm/host_features.h"

namespace indexjit::cpu {
namespace {

// LLVM 21 changed several interfaces from a triple's text to the parsed triple.
#if LLVM_VERSION_MAJOR >= 21
llvm::Triple as_argument(const llvm::Triple& triple) { return triple; }
#else
const std::string& as_argument(const llvm::Triple& triple) { return triple.str(); }
#endif

void register_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

std::string host_flags() {
  std::vector<std::string> flags;
  for (const auto& [name, present] : host_features()) flags.push_back((present ? "+" : "-") + name);
  std::ranges::sort(flags);  // So that a feature's "-" overrides any "+" that implies it.
  std::string joined;
  for (const std::string& flag : flags) joined += (joined.empty() ? "" : ",") + flag;
  return joined;
}

Features detect(const llvm::TargetMachine& target) {
  if (!target.getTargetTriple().isX86())
    return {.byte_shuffles = true, .half_conversions = true, .rounding = true};
  const auto has = [&](const char* flags) {
    return target.getMCSubtargetInfo()->checkFeatures(flags);
  };
  const bool avx512 = has("+avx512f") && has("+avx512bw") && has("+avx512vl") && has("+avx512dq");
  return {.vector_bytes = avx512         ? 64
                          : has("+avx2") ? 32
                                         : 16,
          .avx512 = avx512,
          .byte_shuffles = has("+ssse3"),
          .byte_permutes = avx512 && has("+avx512vbmi"),
          .x86 = true,
          .half_conversions = has("+f16c"),
          .rounding = has("+sse4.1")};
}

}  // namespace

Machine::Machine(const std::string& triple_name, const std::string& cpu) {
  register_targets();
  const llvm::Triple host(llvm::sys::getProcessTriple());
  const llvm::Triple triple(triple_name.empty() ? host.str()
                                                : llvm::Triple::normalize(triple_name));
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(as_argument(triple), error);
  const bool x86 = triple.getArch() == llvm::Triple::x86_64;
  if (target == nullptr || !triple.isOSLinux() || triple.isX32() ||
      (!x86 && triple.getArch() != llvm::Triple::aarch64)) {
    fail(ErrorKind::Value, "unsupported triple '", triple_name,
         "': use x86_64-linux-gnu or aarch64-linux-gnu");
  }
  const bool native = cpu == "native";
  if (native && triple.getArch() != host.getArch()) {
    fail(ErrorKind::Value, "the CPU 'native' can't be used with the triple '", triple_name, "'");
  }
  const std::string portable = x86 ? "x86-64" : "generic";
  const std::string name = native        ? llvm::sys::getHostCPUName().str()
                           : cpu.empty() ? portable
                                         : cpu;
  const auto describe = [&](const std::string& model) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        target->createMCSubtargetInfo(as_argument(triple), model, ""));
  };
  if (!describe(portable)->isCPUStringValid(name) ||
      (x86 && !native && !describe(name)->checkFeatures("+64bit"))) {
    fail(ErrorKind::Value, "unknown CPU '", cpu, "' for ", triple.getArchName().str(),
         x86 ? ": try x86-64-v2, x86-64-v3, x86-64-v4 or native" : ": try generic or neoverse-v2");
  }
  target_.reset(target->createTargetMachine(
      as_argument(triple), name, native ? host_flags() : "", llvm::TargetOptions(),
      llvm::Reloc::PIC_, llvm::CodeModel::Small, llvm::CodeGenOptLevel::Default));
  features_ = detect(*target_);
}

Machine::~Machine() = default;

void Machine::adopt(llvm::Module& module) const {
  module.setTargetTriple(as_argument(target_->getTargetTriple()));
  module.setDataLayout(target_->createDataLayout());
}

/// The emitter writes vector code with its steps already hoisted, so a few passes are enough.
void Machine::optimise(llvm::Module& module, bool briefly) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) internal_error("invalid IR: " + problems);
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(target_->getTargetIRAnalysis()));
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  if (!briefly) {
    passes.add(llvm::createInstructionCombiningPass());
    passes.add(llvm::createCFGSimplificationPass());
    passes.add(llvm::createLICMPass());
  }
  passes.run(module);
}

std::string Machine::generate(llvm::Module& module, bool assembly) {
  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  const auto type =
      assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  if (target_->addPassesToEmitFile(passes, stream, nullptr, type)) {
    internal_error("LLVM can't emit code for this target");
  }
  passes.run(module);
  return std::string(code);
}

std::string Machine::compile(const Program& program, Part part, const std::string& symbol) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("indexjit", context);
  adopt(module);
  emit_kernel(module, features_, program, part, symbol);
  optimise(module, is_long(program.statement));
  return generate(module);
}

std::string Machine::show(const Program& program, Part part, Stage stage) {
  llvm::LLVMContext context;
  llvm::Module module("indexjit", context);
  adopt(module);
  emit_kernel(module, features_, program, part, "kernel");
  optimise(module, is_long(program.statement));
  if (stage == Stage::Assembly) return generate(module, true);
  std::string source;
  llvm::raw_string_ostream stream(source);
  module.print(stream, nullptr);
  return source;
}

std::string Machine::description() const {
  return text(triple(), " ", cpu(), " ", target_->getTargetFeatureString().str());
}

std::string Machine::triple() const { return target_->getTargetTriple().str(); }

std::string Machine::extensions() const {
  const auto known = host_features();  // Leaves out the flags that only tune.
  std::string names;
  for (const auto& feature : target_->getMCSubtargetInfo()->getEnabledProcessorFeatures()) {
    if (known.contains(feature.Key)) names += text(names.empty() ? "" : " ", feature.Key);
  }
  return names;
}

std::string Machine::cpu() const { return target_->getTargetCPU().str(); }

bool Machine::runs_on_host() const {
  const auto host = host_features();
  const auto enabled = target_->getMCSubtargetInfo()->getEnabledProcessorFeatures();
  return std::ranges::none_of(enabled, [&](const llvm::SubtargetFeatureKV& feature) {
    const auto known = host.find(feature.Key);
    return known != host.end() && !known->second;
  });
}

std::string llvm_version() { return LLVM_VERSION_STRING; }

std::vector<Part> parts_in(std::int64_t bits) {
  std::vector<Part> parts;
  for (int part = 0; part < kParts; ++part) {
    if ((bits >> part & 1) != 0) parts.push_back(static_cast<Part>(part));
  }
  return parts;
}

}  // namespace indexjit::cpu
