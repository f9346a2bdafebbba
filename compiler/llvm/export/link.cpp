#include "compiler/llvm/export/link.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/passes/simplify.h"

namespace indexjit::embedded {
std::string_view export_driver_x86_64();
std::string_view export_driver_aarch64();
}  // namespace indexjit::embedded

namespace indexjit::exported {
namespace {

void link_driver(llvm::Module& module, const cpu::Machine& machine) {
  const bool x86 = llvm::Triple(module.getTargetTriple()).isX86();
  // The copy is aligned, as the reader asks.
  const auto bitcode = llvm::MemoryBuffer::getMemBufferCopy(
      x86 ? embedded::export_driver_x86_64() : embedded::export_driver_aarch64());
  auto driver = llvm::parseBitcodeFile(*bitcode, module.getContext());
  if (!driver) internal_error(toString(driver.takeError()));
  machine.adopt(**driver);
  if (llvm::Linker::linkModules(module, std::move(*driver), llvm::Linker::LinkOnlyNeeded)) {
    internal_error("the driver's bitcode doesn't link");
  }
}

void hide_all_but_entry_points(llvm::Module& module, const std::string& symbol) {
  for (llvm::GlobalObject& object : module.global_objects()) {
    const llvm::StringRef name = object.getName();
    const bool entry_point =
        name == symbol || name == symbol + "_shape" || name == symbol + "_workspace_size";
    if (entry_point || object.isDeclaration() || object.hasLocalLinkage()) continue;
    object.setComdat(nullptr);
    object.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
}

std::string archive(const std::string& object, const std::string& name) {
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, name));
  auto bytes = llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab,
                                          llvm::object::Archive::K_GNU, /*Deterministic=*/true,
                                          /*Thin=*/false);
  if (!bytes) internal_error(toString(bytes.takeError()));
  return (*bytes)->getBuffer().str();
}

}  // namespace

std::string link_library(const Blueprint& blueprint, const std::string& symbol,
                         cpu::Machine& machine, Target& target) {
  llvm::LLVMContext context;
  llvm::Module module(symbol, context);
  machine.adopt(module);
  emit_entry_points(module, blueprint, symbol, target);
  const bool any_long = std::ranges::any_of(
      blueprint.steps, [](const Step& step) { return is_long(simplify(step.statement)); });
  machine.optimise(module, any_long);  // Before linking: the driver is optimised already.
  link_driver(module, machine);
  hide_all_but_entry_points(module, symbol);
  return archive(machine.generate(module), symbol + ".o");
}

}  // namespace indexjit::exported
