#include "compiler/export/describe.h"

#include <algorithm>

#include "compiler/cuda/facts.h"
#include "compiler/cuda/source.h"
#include "compiler/ir/error.h"
#include "compiler/ir/print.h"
#include "compiler/passes/lower.h"
#include "templates/export/cuda_device.h"

namespace indexjit::exported {
namespace {

std::string describe_round(const Blueprint& blueprint, const Round& round) {
  const Folded& folded = round.folded;
  std::string lines = text(&round == &blueprint.rounds.back() ? "destination" : "temporary", ": ",
                           blueprint.names[round.destination], ", ", folded.dtype, " ",
                           folded.shape, folded.count ? " at most" : "", "\n");
  for (const Requirement& each : folded.requirements) lines += text("requires: ", each.holds, "\n");
  const auto covered = std::ranges::count_if(folded.checks, &Check::covered);
  return text(lines, "statement, with offsets in bytes:\n",
              print(folded.statement, blueprint.names), "checks: ", covered,
              " within the statement, ", std::ssize(folded.checks) - covered, " apart\n");
}

std::string describe_strategies(const Round& round, const driver::BasicFacts<Int>& facts) {
  if (round.folded.count) return "strategy: compact, because the last subscript is a mask\n";
  if (facts.slice.is(1)) {
    return "strategy: direct, because no two points meet in the destination\n";
  }
  std::string names;
  for (std::size_t at = 0; at < std::size(driver::kStrategies); ++at) {
    if ((facts.strategies.value() >> at & 1) != 0)
      names += text(names.empty() ? "" : ", ", driver::kStrategies[at].name);
  }
  return text("strategy: one of ", names, ", chosen at run time from the sizes and ",
              facts.hint.is(0) ? "a sample of the indices\n" : "the duplicates hint\n");
}

}  // namespace

std::string describe_rounds(const Blueprint& blueprint) {
  std::string lines;
  for (const Round& round : blueprint.rounds) {
    lines += text(lines.empty() ? "" : "\n", describe_round(blueprint, round));
  }
  return lines;
}

std::string explain_for_cpu(const Blueprint& blueprint, Stage stage, cpu::Machine& machine) {
  const Round& last = blueprint.rounds.back();
  const Lowered lowered = lower_for_cpu(last.folded.statement, blueprint.preferences);
  if (stage == Stage::Plan) {
    return text(describe_rounds(blueprint), describe_strategies(last, lowered.facts),
                "target: ", describe_machine(machine), "\n");
  }
  std::string code;
  for (const driver::Part part : parts_for(lowered.facts)) {
    const Program& program = lowered.program;
    code += text(stage == Stage::Source ? "; " : "# ", "The ",
                 driver::kPartNames[static_cast<int>(part)], " kernel\n",
                 machine.show(program_for(part, program), part, stage));
  }
  return code;
}

std::string explain_for_cuda(const Blueprint& blueprint, Stage stage, int architecture,
                             const CudaCompiler& to_ptx) {
  const Program program =
      lower(blueprint.rounds.back().folded.statement, blueprint.preferences).program;
  std::vector<std::string_view> strategies;
  std::string code;
  for (const cuda::Variant variant : cuda::possible_variants(program, blueprint.preferences)) {
    const std::string_view name = cuda::part_name(variant.part);
    const bool vectors = variant.alignment == cuda::Alignment::Vectors;
    if (!vectors && variant.part != cuda::Part::Sort) strategies.push_back(name);
    if (stage == Stage::Plan) continue;
    const std::string source = cuda::kernel_source(program, variant, kWarp);
    code += text("// The ", name, " kernels", vectors ? ", for aligned rows\n" : "\n",
                 stage == Stage::Source ? source : to_ptx(source), "\n");
  }
  if (stage != Stage::Plan) return code;
  std::string names;
  for (const std::string_view name : strategies) names += text(names.empty() ? "" : ", ", name);
  return text(
      describe_rounds(blueprint), "strategy: ",
      strategies.size() > 1 ? text("one of ", names, ", chosen at run time from the sizes") : names,
      "\ntarget: sm_", architecture, " with warps of ", kWarp, "\n");
}

std::string describe_machine(const cpu::Machine& machine) {
  return text(machine.cpu(), " with ", machine.features().vector_bytes * 8, "-bit vectors");
}

}  // namespace indexjit::exported
