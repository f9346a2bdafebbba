#include "compiler/llvm/loader.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/JITLink/ELF.h>
#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/Orc/SymbolStringPool.h>

#include <cstring>

#include "compiler/ir/error.h"

namespace indexjit::cpu {
namespace {

namespace jitlink = llvm::jitlink;
using Allocation = jitlink::JITLinkMemoryManager::FinalizedAlloc;
using Names = std::shared_ptr<llvm::orc::SymbolStringPool>;

// From LLVM 20 on, a graph keeps its names in a pool. That has to outlive the link, since a lookup
// still holds names when the graph is gone.
#if LLVM_VERSION_MAJOR >= 20
std::string_view spelling(const llvm::orc::SymbolStringPtr& name) { return *name; }
auto read_graph(llvm::MemoryBufferRef object, const Names& names) {
  return jitlink::createLinkGraphFromELFObject(object, names);
}
#else
std::string_view spelling(llvm::StringRef name) { return name; }
auto read_graph(llvm::MemoryBufferRef object, const Names& /*names*/) {
  return jitlink::createLinkGraphFromELFObject(object);
}
#endif

struct Linked {
  void* address = nullptr;
  Allocation allocation;
  std::string problem;
};

/// Kernels refer to no outside symbol but `memcpy`, so they need none of ORC's sessions and
/// libraries, which take longer than the linking. Each step is done before `link_ELF` returns.
class Linking final : public jitlink::JITLinkContext {
 public:
  Linking(jitlink::JITLinkMemoryManager& memory, std::string_view symbol, Linked& linked)
      : JITLinkContext(nullptr), memory_(memory), symbol_(symbol), linked_(linked) {}

  jitlink::JITLinkMemoryManager& getMemoryManager() override { return memory_; }

  void lookup(const LookupMap& symbols,
              std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    for (const auto& [name, flags] : symbols) {
      if (spelling(name) != "memcpy") return next->run(missing(spelling(name)));
      found[name] = {llvm::orc::ExecutorAddr::fromPtr(&std::memcpy),
                     llvm::JITSymbolFlags::Exported};
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph& graph) override {
    for (const jitlink::Symbol* each : graph.defined_symbols()) {
      if (!each->hasName() || spelling(each->getName()) != symbol_) continue;
      linked_.address = each->getAddress().toPtr<void*>();
      return llvm::Error::success();
    }
    return missing(symbol_);
  }

  void notifyFinalized(Allocation allocation) override {
    linked_.allocation = std::move(allocation);
  }
  void notifyFailed(llvm::Error error) override { linked_.problem = toString(std::move(error)); }

 private:
  static llvm::Error missing(std::string_view name) {
    return llvm::createStringError(llvm::inconvertibleErrorCode(),
                                   text("there is no symbol '", name, "'"));
  }

  jitlink::JITLinkMemoryManager& memory_;
  std::string_view symbol_;
  Linked& linked_;
};

}  // namespace

struct Loader::Memory {
  std::unique_ptr<jitlink::JITLinkMemoryManager> manager =
      llvm::cantFail(jitlink::InProcessMemoryManager::Create());
};

Loader::Loader() : memory_(std::make_unique<Memory>()) {}

Loader::~Loader() = default;

Loader::Code Loader::load(std::string_view object, std::string_view symbol) {
  // The copy is aligned as the reader of ELF expects.
  const auto aligned = llvm::MemoryBuffer::getMemBufferCopy(object);
  const Names names = std::make_shared<llvm::orc::SymbolStringPool>();
  Linked linked;
  if (auto graph = read_graph(*aligned, names)) {
    jitlink::link_ELF(std::move(*graph),
                      std::make_unique<Linking>(*memory_->manager, symbol, linked));
  } else {
    linked.problem = toString(graph.takeError());
  }
  if (!linked.allocation) {
    const bool memory = linked.problem.find("allocate memory") != std::string::npos;
    fail(memory ? ErrorKind::Memory : ErrorKind::Runtime,
         "could not load a kernel: ", linked.problem);
  }
  return {linked.address, linked.allocation.release().toPtr<void*>()};
}

void Loader::unload(void* allocation) noexcept {
  llvm::consumeError(
      memory_->manager->deallocate(Allocation(llvm::orc::ExecutorAddr::fromPtr(allocation))));
}

}  // namespace indexjit::cpu
