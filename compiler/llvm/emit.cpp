#include "compiler/llvm/emit.h"

#include <llvm/IR/Module.h>

#include "compiler/llvm/parts.h"
#include "templates/cpu/tuning.h"

namespace indexjit::cpu {

llvm::Function* emit_kernel(llvm::Module& module, const Features& features, const Program& program,
                            Part part, const std::string& symbol) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  auto* type =
      llvm::FunctionType::get(llvm::Type::getInt64Ty(context), {pointer, pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->setDoesNotThrow();
  function->addFnAttr("no-builtins");
  function->addFnAttr("prefer-vector-width", std::to_string(features.vector_bytes * 8));
  function->addFnAttr("min-legal-vector-width", std::to_string(features.vector_bytes * 8));

  Builder builder(function, features,
                  program.ahead.style == kL2Prefetches ? Keep::InL2 : Keep::InL1);
  Nest nest(builder, program);
  builder.CreateRet(kEmitters[static_cast<int>(part)](nest));
  return function;
}

}  // namespace indexjit::cpu
