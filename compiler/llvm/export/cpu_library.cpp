// The CPU side of an export: compiles each step's kernels, and builds the jobs that run them.
#include <llvm/IR/Module.h>

#include <bit>

#include "compiler/ir/error.h"
#include "compiler/llvm/emit.h"
#include "compiler/llvm/export/library.h"
#include "compiler/llvm/export/link.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"
#include "templates/export/cpu_step.h"

namespace indexjit::exported {
namespace {

using cpu::Part;
using cpu::Strategy;

constexpr std::size_t kFactWords = sizeof(cpu::Facts) / 8;

std::array<Value*, kFactWords> words_of(EntryBuilder& b, const cpu::BasicFacts<Int>& facts) {
  return std::bit_cast<std::array<Value*, kFactWords>>(
      facts.map([&](const Int& fact) { return b.number(fact); }));
}

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(const cpu::Features& features) : features_(features) {}

  Value* run(EntryBuilder& b, const Step& step, Value* call, Value* arrays) override {
    const Lowered lowered = lower_for_cpu(simplify(step.statement), b.blueprint.preferences);
    Value* checks = b.null();
    for (auto check = step.checks.rbegin(); check != step.checks.rend(); ++check) {
      checks = job(b, lower(simplify(check->statement), kPlain), false, checks, &*check,
                   cover_of(*check, lowered.cover));
    }
    Value* main = job(b, lowered, true, checks);
    Value* counter = step.count >= 0
                         ? job(b, lower(simplify(step.counter()), kPlain), false, b.null())
                         : nullptr;
    return b.call("indexjit_export_run", {call, step_record(b, step, main, counter), arrays});
  }

  Value* scratch(EntryBuilder& b, const Step& step) override {
    const auto facts = lower_for_cpu(simplify(step.statement), b.blueprint.preferences).facts;
    const std::int64_t without_scratch = bit(Strategy::Direct) | bit(Strategy::Columns);
    if ((facts.strategies.value() & ~without_scratch) == 0) return b.getInt64(0);
    const auto at_most = [&](const Int& fact) { return b.largest_size(fact); };
    return b.call("indexjit_export_scratch", {b.record(words_of(b, facts.map(at_most)))});
  }

  Value* end(EntryBuilder& b, Value* call, Value* outcome) override {
    return b.call("indexjit_export_end", {call, outcome});
  }

 private:
  static constexpr Preferences kPlain{.bake_all = true};

  Value* kernel(EntryBuilder& b, const Program& program, Part part) {
    // The dot keeps these names apart from any that the user can choose.
    return cpu::emit_kernel(b.module(), features_, program_for(part, program), part,
                            text("indexjit.kernel.", kernels_++));
  }

  /// With `any_strategy` false, the job is only ever run directly.
  Value* job(EntryBuilder& b, const Lowered& lowered, bool any_strategy, Value* next_check,
             const Check* check = nullptr, cpu::Cover cover = cpu::Cover::None) {
    std::vector<Value*> arguments;
    for (const Int& argument : lowered.arguments) arguments.push_back(b.number(argument));
    std::vector<Value*> words(sizeof(cpu::Job) / 8, b.null());
    const auto field = [&](std::size_t offset) { return words.begin() + offset / 8; };
    *field(offsetof(cpu::Job, arguments)) = b.record(arguments);
    std::ranges::copy(words_of(b, lowered.facts), field(offsetof(cpu::Job, facts)));
    for (const Part part : any_strategy ? parts_for(lowered.facts) : std::vector{Part::Direct}) {
      field(offsetof(cpu::Job, kernels))[static_cast<int>(part)] = kernel(b, lowered.program, part);
    }
    *field(offsetof(cpu::Job, next_check)) = next_check;
    *field(offsetof(cpu::Job, covered)) = b.getInt64(static_cast<std::int64_t>(cover));
    static_assert(sizeof(CpuJob) == sizeof(cpu::Job) + sizeof(Diagnosis));
    std::ranges::copy(diagnosis_words(b, check), std::back_inserter(words));
    return b.record(words);
  }

  const cpu::Features& features_;
  int kernels_ = 0;
};

}  // namespace

std::vector<Part> parts_for(const cpu::BasicFacts<Int>& facts) {
  const bool samples = !facts.slice.is(1) && (facts.strategies.value() & cpu::kSoleStrategies) == 0;
  std::int64_t wanted = samples ? bit(Part::Keys) : 0;
  for (int strategy = 0; strategy < cpu::kStrategyCount; ++strategy) {
    if ((facts.strategies.value() >> strategy & 1) != 0) wanted |= cpu::kStrategies[strategy].parts;
  }
  if (facts.holds_totals.is(1) && (wanted & bit(Part::Hot)) != 0) wanted |= bit(Part::Held);
  return cpu::parts_in(wanted);
}

std::string build_cpu_library(const Blueprint& blueprint, const std::string& symbol,
                              cpu::Machine& machine) {
  CpuTarget target(machine.features());
  return link_library(blueprint, symbol, machine, target);
}

}  // namespace indexjit::exported
