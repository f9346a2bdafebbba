// The CPU side of an export: compiles each round's kernels, and builds the jobs that run them.
#include <llvm/IR/Module.h>

#include <bit>

#include "compiler/ir/error.h"
#include "compiler/llvm/emit.h"
#include "compiler/llvm/library.h"
#include "compiler/llvm/link.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"
#include "templates/export/cpu_round.h"

namespace indexjit::exported {
namespace {

using driver::Part;
using driver::Strategy;

constexpr std::size_t kFactWords = sizeof(driver::Facts) / 8;

std::array<Value*, kFactWords> words_of(EntryBuilder& b, const driver::BasicFacts<Int>& facts) {
  return std::bit_cast<std::array<Value*, kFactWords>>(
      facts.map([&](const Int& fact) { return b.number(fact); }));
}

/// A statement with the check's positions that stores the index, instead of looking it up.
Statement probe_of(Statement check, int slot) {
  const int index = check.nodes.back().a;
  const bool wide = native(check.nodes[index].dtype) == i64;
  check.nodes.pop_back();
  if (!wide) check.nodes.push_back({.op = Op::Cast, .dtype = i64, .a = index});
  // The sum keeps the index from being taken for a plain copy, and retyped under its other users.
  const int value = wide ? index : static_cast<int>(check.nodes.size()) - 1;
  const int zero = static_cast<int>(check.nodes.size());
  check.nodes.push_back({.op = Op::Constant, .dtype = i64});
  check.nodes.push_back({.op = Op::Add, .dtype = i64, .a = value, .b = zero});
  check.value = zero + 1;
  check.combine = Combine::Set;
  check.destination = {slot, i64};
  return check;
}

class CpuTarget final : public Target {
 public:
  explicit CpuTarget(const cpu::Features& features) : features_(features) {}

  Value* run(EntryBuilder& b, const Round& round, Value* call, Value* arrays) override {
    const Blueprint& blueprint = b.blueprint;
    const Folded& folded = round.folded;
    Value* checks = b.null();
    for (auto check = folded.checks.rbegin(); check != folded.checks.rend(); ++check) {
      checks = job(b, lower(simplify(check->statement), kPlain), false, checks, check->covered);
    }
    const auto [writes, destination, bytes, inputs, input_count] = operand_words(b, round);
    Value* record = b.record_of<CpuRound>({
        job(b, lower_for_cpu(folded.statement, blueprint.preferences), true, checks),
        folded.count ? job(b, lower(*folded.count, kPlain), false, b.null()) : b.null(),
        diagnoses(b, round),
        writes,
        destination,
        bytes,
        inputs,
        input_count,
        b.number(folded.count ? folded.statement.compact_stride : 0),
    });
    return b.call("indexjit_export_run", {call, record, arrays});
  }

  Value* scratch(EntryBuilder& b, const Round& round) override {
    const auto facts = lower_for_cpu(round.folded.statement, b.blueprint.preferences).facts;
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
             bool covered = false) {
    std::vector<Value*> arguments;
    for (const Int& argument : lowered.arguments) arguments.push_back(b.number(argument));
    std::vector<Value*> words(sizeof(driver::Job) / 8, b.null());
    const auto field = [&](std::size_t offset) { return words.begin() + offset / 8; };
    *field(offsetof(driver::Job, arguments)) = b.record(arguments);
    std::ranges::copy(words_of(b, lowered.facts), field(offsetof(driver::Job, facts)));
    for (const Part part : any_strategy ? parts_for(lowered.facts) : std::vector{Part::Direct}) {
      field(offsetof(driver::Job, kernels))[static_cast<int>(part)] =
          kernel(b, lowered.program, part);
    }
    *field(offsetof(driver::Job, next_check)) = next_check;
    *field(offsetof(driver::Job, covered)) = b.getInt64(covered ? 1 : 0);
    return b.record(words);
  }

  Value* diagnoses(EntryBuilder& b, const Round& round) {
    static_assert(sizeof(Diagnosis) == 32);
    std::vector<Value*> words;
    for (const Check& check : round.folded.checks) {
      const Node& node = check.statement.nodes.back();
      Value* probe = b.null();
      if (node.op == Op::Lookup) {
        const Statement statement = simplify(probe_of(check.statement, round.destination + 1));
        probe = job(b, lower(statement, kPlain), false, b.null());
      }
      words.insert(words.end(), {b.constant(b.blueprint.message_for(check)), b.getInt64(check.axis),
                                 b.number(node.bound), probe});
    }
    return b.record(words);
  }

  const cpu::Features& features_;
  int kernels_ = 0;
};

}  // namespace

std::vector<Part> parts_for(const driver::BasicFacts<Int>& facts) {
  std::int64_t wanted = facts.slice.is(1) ? 0 : bit(Part::Keys);  // For the sample.
  for (int strategy = 0; strategy < driver::kStrategyCount; ++strategy) {
    if ((facts.strategies.value() >> strategy & 1) != 0)
      wanted |= driver::kStrategies[strategy].parts;
  }
  return cpu::parts_in(wanted);
}

std::string build_cpu_library(const Blueprint& blueprint, const std::string& symbol,
                              cpu::Machine& machine) {
  CpuTarget target(machine.features());
  return link_library(blueprint, symbol, machine, target);
}

}  // namespace indexjit::exported
