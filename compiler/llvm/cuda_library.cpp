// The CUDA side of an export: embeds each round's CUBINs, and builds the jobs that launch them.
#include <llvm/IR/Module.h>

#include <algorithm>
#include <map>

#include "compiler/cuda/facts.h"
#include "compiler/cuda/source.h"
#include "compiler/llvm/library.h"
#include "compiler/llvm/link.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"
#include "templates/export/cuda_round.h"

namespace indexjit::exported {
namespace {

constexpr Preferences kPlain{.bake_all = true};

/// The lists in the text that `round` is the first to read. They stay on the device after it.
std::vector<int> new_lists(const Blueprint& blueprint, const Round& round) {
  const auto reads = [](const Round& reader, int slot) {
    const auto loads = [&](const Statement& statement) {
      return std::ranges::any_of(statement.nodes, [&](const Node& node) {
        return node.op == Op::Load && node.operand.is(slot);
      });
    };
    const Folded& folded = reader.folded;
    return loads(folded.statement) || (folded.count && loads(*folded.count)) ||
           std::ranges::any_of(folded.checks, loads, &Check::statement);
  };
  std::vector<int> slots;
  int slot = blueprint.parameters;
  for (const Constant& constant : blueprint.constants) {
    const auto first = std::ranges::find_if(blueprint.rounds,
                                            [&](const Round& each) { return reads(each, slot); });
    if (!constant.bytes.empty() && std::to_address(first) == &round) slots.push_back(slot);
    ++slot;
  }
  return slots;
}

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(const CudaCompiler& compile) : compile_(compile) {}

  Value* run(EntryBuilder& b, const Round& round, Value* call, Value* arrays) override {
    const Blueprint& blueprint = b.blueprint;
    const Folded& folded = round.folded;
    Value* checks = b.null();
    for (auto check = folded.checks.rbegin(); check != folded.checks.rend(); ++check) {
      const Lowered lowered = lower(simplify(check->statement), kPlain);
      if (cuda::can_fail(lowered.program)) checks = job(b, lowered, kPlain, checks, &*check);
    }
    std::vector<Value*> lists;
    for (const int slot : new_lists(blueprint, round)) {
      lists.insert(lists.end(), {b.getInt64(slot), b.number(bytes_of(blueprint.operands[slot]))});
    }
    const auto [writes, destination, bytes, inputs, input_count] = operand_words(b, round);
    Value* record = b.record_of<CudaRound>({
        job(b, lower(folded.statement, blueprint.preferences), blueprint.preferences, checks),
        folded.count ? job(b, lower(*folded.count, kPlain), kPlain, b.null()) : b.null(),
        writes,
        destination,
        bytes,
        inputs,
        input_count,
        b.number(folded.count ? folded.statement.compact_stride : 0),
        b.record(lists),
        b.getInt64(lists.size() / 2),
    });
    return b.call("indexjit_export_cuda_run", {call, record, arrays});
  }

  /// Every round counts all of the lists, since those of earlier rounds are still there.
  Value* scratch(EntryBuilder& b, const Round& round) override {
    const Folded& folded = round.folded;
    const Preferences& preferences = folded.count ? kPlain : b.blueprint.preferences;
    const Lowered lowered = lower(folded.count.value_or(folded.statement), preferences);
    const std::vector<Int> words = cuda::job_words(lowered.program, lowered.arguments, preferences);
    const bool exact = std::ranges::none_of(variables_in(words), [&](int id) {
      return b.blueprint.variables[id].type == Variable::Type::Length;
    });
    std::vector<Value*> largest;
    for (const Int& word : words) largest.push_back(b.number(b.largest_size(word)));
    std::size_t lists = 0;
    for (const Constant& constant : b.blueprint.constants) {
      lists += llvm::alignTo(constant.bytes.size(), kAlignment);
    }
    return b.CreateAdd(
        b.call("indexjit_export_cuda_scratch", {b.record(largest), b.getInt64(exact ? 1 : 0)}),
        b.getInt64(lists));
  }

  Value* end(EntryBuilder& b, Value* call, Value* outcome) override {
    return b.call("indexjit_export_cuda_end", {call, outcome});
  }

 private:
  /// The words of a `CudaModule`. Jobs with the same source share its image.
  std::array<Value*, 4> module(EntryBuilder& b, const Program& program, cuda::Variant variant) {
    static_assert(sizeof(CudaModule) == 32);
    const std::string source = cuda::kernel_source(program, variant, kWarp);
    auto& [image, loaded] = images_[source];
    if (image == nullptr) {
      image = b.constant(compile_(source));
      loaded = new llvm::GlobalVariable(b.module(), b.getPtrTy(), /*isConstant=*/false,
                                        llvm::GlobalValue::PrivateLinkage,
                                        llvm::ConstantPointerNull::get(b.getPtrTy()));
    }
    return {b.getInt64(static_cast<int>(variant.part)),
            b.getInt64(static_cast<int>(variant.alignment)), image, loaded};
  }

  Value* job(EntryBuilder& b, const Lowered& lowered, const Preferences& preferences,
             Value* next_check, const Check* check = nullptr) {
    std::vector<Value*> words;
    for (const Int& word : cuda::job_words(lowered.program, lowered.arguments, preferences)) {
      words.push_back(b.number(word));
    }
    std::vector<Value*> modules;
    for (const cuda::Variant variant : cuda::possible_variants(lowered.program, preferences)) {
      std::ranges::copy(module(b, lowered.program, variant), std::back_inserter(modules));
    }
    const Node* node = check != nullptr ? &check->statement.nodes.back() : nullptr;
    const bool divides = node != nullptr && node->op != Op::Lookup;
    return b.record_of<CudaJob>({
        b.record(words),
        next_check,
        b.getInt64(check != nullptr && check->covered ? 1 : 0),
        b.record(modules),
        b.getInt64(modules.size() / 4),
        check != nullptr ? b.constant(b.blueprint.message_for(*check)) : b.null(),
        b.getInt64(divides ? INDEXJIT_EXPORT_ZERO_DIVISION_ERROR : INDEXJIT_EXPORT_INDEX_ERROR),
        b.getInt64(check != nullptr ? check->axis : 0),
        b.number(node != nullptr ? node->bound : 0),
    });
  }

  const CudaCompiler& compile_;
  std::map<std::string, std::pair<Value*, Value*>> images_;
};

}  // namespace

std::string build_cuda_library(const Blueprint& blueprint, const std::string& symbol,
                               cpu::Machine& machine, const CudaCompiler& compile) {
  CudaTarget target(compile);
  return link_library(blueprint, symbol, machine, target);
}

}  // namespace indexjit::exported
