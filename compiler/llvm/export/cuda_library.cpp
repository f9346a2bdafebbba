// The CUDA side of an export: embeds each step's CUBINs, and builds the jobs that launch them.
#include <llvm/IR/Module.h>

#include <algorithm>
#include <map>

#include "compiler/cuda/loops.h"
#include "compiler/cuda/outline.h"
#include "compiler/cuda/source.h"
#include "compiler/llvm/export/library.h"
#include "compiler/llvm/export/link.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"
#include "templates/export/cuda_step.h"

namespace indexjit::exported {
namespace {

constexpr Preferences kPlain{.bake_all = true};

/// The lists in the text that `step` is the first to read. They stay on the device after it.
std::vector<int> new_lists(const Blueprint& blueprint, const Step& step) {
  std::vector<int> buffers;
  int buffer = blueprint.parameters;
  for (const Constant& constant : blueprint.constants) {
    const auto first = std::ranges::find_if(blueprint.steps, [&](const Step& each) {
      return std::ranges::count(each.loaded, buffer) > 0;
    });
    if (!constant.bytes.empty() && std::to_address(first) == &step) buffers.push_back(buffer);
    ++buffer;
  }
  return buffers;
}

class CudaTarget final : public Target {
 public:
  explicit CudaTarget(const CudaCompiler& compile) : compile_(compile) {}

  Value* run(EntryBuilder& b, const Step& step, Value* call, Value* arrays) override {
    const Blueprint& blueprint = b.blueprint;
    Value* checks = check_jobs(b, step);
    std::vector<Value*> lists;
    for (const int buffer : new_lists(blueprint, step)) {
      lists.insert(lists.end(),
                   {b.getInt64(buffer), b.number(bytes_of(blueprint.type_of(buffer)))});
    }
    const Preferences& preferences = blueprint.preferences;
    Value* main = main_job(b, step.statement, preferences, checks);
    Value* counter = step.count >= 0 ? main_job(b, step.counter(), kPlain, b.null()) : nullptr;
    return b.call("indexjit_export_cuda_run", {call, step_record(b, step, main, counter), arrays,
                                               b.record(lists), b.getInt64(lists.size() / 2)});
  }

  /// Every step counts all of the lists, since those of earlier steps are still there.
  Value* scratch(EntryBuilder& b, const Step& step) override {
    const Preferences& preferences = step.count >= 0 ? kPlain : b.blueprint.preferences;
    const Lowered lowered = cuda::lower_for_cuda(
        simplify(step.count >= 0 ? step.counter() : step.statement), preferences);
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
  std::array<Value*, 4> module(EntryBuilder& b, cuda::Programs programs, cuda::Variant variant) {
    static_assert(sizeof(CudaModule) == 32);
    const std::string source = cuda::kernel_source(programs, variant, kWarp);
    auto& [image, loaded] = images_[source];
    if (image == nullptr) {
      image = b.constant(compile_(source));
      loaded = new llvm::GlobalVariable(b.module(), b.getPtrTy(), /*isConstant=*/false,
                                        llvm::GlobalValue::PrivateLinkage,
                                        llvm::ConstantPointerNull::get(b.getPtrTy()));
    }
    return {b.getInt64(static_cast<int>(variant.skeleton)),
            b.getInt64(static_cast<int>(variant.alignment)), image, loaded};
  }

  Value* main_job(EntryBuilder& b, const Statement& statement, const Preferences& preferences,
                  Value* checks) {
    const Lowered lowered = cuda::lower_for_cuda(simplify(statement), preferences);
    return job(b, lowered, preferences, std::array{&lowered.program}, checks);
  }

  /// The first of the list.
  Value* check_jobs(EntryBuilder& b, const Step& step) {
    std::vector<std::pair<const Check*, Lowered>> checks;
    for (const Check& check : step.checks) {
      Lowered lowered = lower(simplify(check.statement), kPlain);
      if (cuda::can_fail(lowered.program)) checks.emplace_back(&check, std::move(lowered));
    }
    std::vector<const Program*> programs;
    programs.reserve(checks.size());
    for (const auto& [_, lowered] : checks) programs.push_back(&lowered.program);
    const std::vector<cuda::Programs> modules = cuda::modules_of_checks(programs);
    Value* next = b.null();
    for (std::size_t at = checks.size(); at-- > 0;)
      next = job(b, checks[at].second, kPlain, modules[at], next, checks[at].first);
    return next;
  }

  /// `programs` make its modules.
  Value* job(EntryBuilder& b, const Lowered& lowered, const Preferences& preferences,
             cuda::Programs programs, Value* next_check, const Check* check = nullptr) {
    std::vector<Value*> words;
    for (const Int& word : cuda::job_words(lowered.program, lowered.arguments, preferences)) {
      words.push_back(b.number(word));
    }
    std::vector<Value*> modules;
    for (const cuda::Variant variant : cuda::possible_variants(lowered.program, preferences)) {
      if (!programs.empty())
        std::ranges::copy(module(b, programs, variant), std::back_inserter(modules));
    }
    const auto [message, status, axis, axis_size] = diagnosis_words(b, check);
    return b.record_of<CudaJob>({
        b.record(words),
        next_check,
        b.getInt64(check != nullptr && check->covered ? 1 : 0),
        b.getInt64(programs.size()),
        b.record(modules),
        b.getInt64(modules.size() / 4),
        message,
        status,
        axis,
        axis_size,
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
