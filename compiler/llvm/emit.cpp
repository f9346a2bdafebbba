#include "compiler/llvm/emit.h"

#include <llvm/IR/Module.h>

#include "compiler/llvm/parts.h"

namespace indexjit::cpu {

llvm::Function* emit_kernel(llvm::Module& module, const Features& features, const Program& program,
                            driver::Part part, const std::string& symbol) {
  constexpr std::array<Value* (*)(Nest&), driver::kParts> kEmitters{
      emit_direct,  emit_keys,    emit_bounds, emit_owned, emit_listed, emit_deal,  emit_apply,
      emit_grouped, emit_private, emit_hot,    emit_runs,  emit_merge,  emit_widen, emit_narrow};
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::get(context, 0);
  auto* type =
      llvm::FunctionType::get(llvm::Type::getInt64Ty(context), {pointer, pointer, pointer}, false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module);
  function->setDoesNotThrow();
  function->addFnAttr("no-builtins");
  function->addFnAttr("prefer-vector-width", std::to_string(features.vector_bytes * 8));
  function->addFnAttr("min-legal-vector-width", std::to_string(features.vector_bytes * 8));

  Builder builder(function, features);
  Nest nest(builder, program);
  builder.CreateRet(kEmitters[static_cast<int>(part)](nest));
  return function;
}

}  // namespace indexjit::cpu
