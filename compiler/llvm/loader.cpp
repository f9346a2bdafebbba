#include "compiler/llvm/loader.h"

#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ExecutorProcessControl.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#if __has_include(<llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>)
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif
#if __has_include(<llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>)
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif

#include <cstring>

#include "compiler/ir/error.h"

namespace indexjit::cpu {

namespace orc = llvm::orc;

/// Kernels refer to no outside symbol but `memcpy`, so each gets a bare library of its own.
struct Loader::Session {
  explicit Session(std::unique_ptr<orc::ExecutorProcessControl> process)
      : execution(std::move(process)),
        memory(llvm::cantFail(llvm::jitlink::InProcessMemoryManager::Create())),
        linker(execution, *memory) {
    execution.setErrorReporter([this](llvm::Error error) { problem = toString(std::move(error)); });
  }

  orc::ExecutionSession execution;
  std::unique_ptr<llvm::jitlink::JITLinkMemoryManager> memory;
  orc::ObjectLinkingLayer linker;
  std::string problem;
  std::uint64_t libraries = 0;
};

Loader::Loader() {
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process) internal_error(toString(process.takeError()));
  session_ = std::make_unique<Session>(std::move(*process));
}

Loader::~Loader() { llvm::consumeError(session_->execution.endSession()); }

Loader::Code Loader::load(std::string_view object, const std::string& symbol) {
  orc::JITDylib& library = session_->execution.createBareJITDylib(to_text(session_->libraries++));
  const auto give_up = [&](llvm::Error error) {
    const std::string cause =
        text(toString(std::move(error)), " ", std::exchange(session_->problem, {}));
    unload(&library);
    const bool memory = cause.find("allocate memory") != std::string::npos;
    fail(memory ? ErrorKind::Memory : ErrorKind::Runtime, "could not load a kernel: ", cause);
  };
  if (const std::string_view name = "memcpy"; object.find(name) != std::string_view::npos) {
    const orc::ExecutorSymbolDef copy(orc::ExecutorAddr::fromPtr(&std::memcpy),
                                      llvm::JITSymbolFlags::Exported);
    if (auto error =
            library.define(orc::absoluteSymbols({{session_->execution.intern(name), copy}})))
      give_up(std::move(error));
  }
  if (auto error = session_->linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(object))) {
    give_up(std::move(error));
  }
  auto definition = session_->execution.lookup({&library}, symbol);
  if (!definition) give_up(definition.takeError());
  return {definition->getAddress().toPtr<void*>(), &library};
}

void Loader::unload(void* library) noexcept {
  llvm::consumeError(session_->execution.removeJITDylib(*static_cast<orc::JITDylib*>(library)));
}

}  // namespace indexjit::cpu
