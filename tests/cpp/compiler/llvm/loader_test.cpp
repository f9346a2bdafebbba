#include "compiler/llvm/loader.h"

#include <gmock/gmock.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/llvm/machine.h"
#include "indexjit/indexjit.h"

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// An object that defines `forward`, which passes memcpy's three arguments on to `callee`.
std::string object_calling(const char* callee) {
  indexjit::cpu::Machine machine("", "");
  llvm::LLVMContext context;
  llvm::Module module("test", context);
  machine.adopt(module);
  llvm::IRBuilder<> builder(context);
  llvm::Type* pointer = builder.getPtrTy();
  auto* type = llvm::FunctionType::get(pointer, {pointer, pointer, builder.getInt64Ty()}, false);
  auto* forward = llvm::Function::Create(type, llvm::Function::ExternalLinkage, "forward", module);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", forward));
  builder.CreateRet(
      builder.CreateCall(module.getOrInsertFunction(callee, type),
                         {forward->getArg(0), forward->getArg(1), forward->getArg(2)}));
  return machine.generate(module);
}

TEST(Loader, KeepsObjectsWithTheSameSymbolApart) {
  indexjit::cpu::Loader loader;
  const std::string object = object_calling("memcpy");
  const auto first = loader.load(object, "forward");
  const auto second = loader.load(object, "forward");
  EXPECT_NE(first.address, second.address);
  loader.unload(first.allocation);
  std::string word = "....";
  reinterpret_cast<void* (*)(void*, const void*, std::size_t)>(second.address)(word.data(), "abc",
                                                                               3);
  EXPECT_EQ(word, "abc.");
  loader.unload(second.allocation);
}

TEST(Loader, SaysWhyItCannotLoadAnObject) {
  indexjit::cpu::Loader loader;
  EXPECT_THAT([&] { loader.load(object_calling("memmove"), "forward"); },
              ThrowsMessage<indexjit::Error>(HasSubstr("there is no symbol 'memmove'")));
  EXPECT_THAT([&] { loader.load(object_calling("memcpy"), "backward"); },
              ThrowsMessage<indexjit::Error>(HasSubstr("there is no symbol 'backward'")));
  EXPECT_THAT([&] { loader.load(std::string(100, 'x'), "forward"); },
              ThrowsMessage<indexjit::Error>(HasSubstr("could not load a kernel")));
}

}  // namespace
