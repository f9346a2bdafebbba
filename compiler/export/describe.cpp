#include "compiler/export/describe.h"

#include <algorithm>

#include "compiler/cuda/loops.h"
#include "compiler/cuda/outline.h"
#include "compiler/cuda/source.h"
#include "compiler/ir/error.h"
#include "compiler/passes/lower.h"
#include "compiler/passes/simplify.h"
#include "templates/export/cuda_device.h"

namespace indexjit::exported {
namespace {

/// Each step's statement, and what is checked before and during it.
std::string describe_steps(const Blueprint& blueprint) {
  std::string lines;
  for (Step step : blueprint.steps) {
    step.statement = simplify_for_reading(std::move(step.statement));
    lines += text(
        lines.empty() ? "" : "\n",
        describe_step(step, blueprint.pipeline, blueprint.largest_shape(step), blueprint.names));
  }
  return lines;
}

std::string describe_strategies(const Step& step, const cpu::BasicFacts<Int>& facts) {
  if (step.count >= 0) return "strategy: compact, because the last subscript is a mask\n";
  if (facts.slice.is(1)) {
    return "strategy: direct, because no two points meet in the destination\n";
  }
  std::vector<std::string_view> names;
  for (std::size_t at = 0; at < std::size(cpu::kStrategies); ++at) {
    if ((facts.strategies.value() >> at & 1) != 0) names.emplace_back(cpu::kStrategies[at].name);
  }
  return text("strategy: one of ", with_commas(names), ", chosen at run time from the sizes and ",
              facts.hint.is(0) ? "a sample of the indices\n" : "the duplicates hint\n");
}

}  // namespace

std::string explain_for_cpu(const Blueprint& blueprint, Stage stage, cpu::Machine& machine) {
  const Step& last = blueprint.steps.back();
  const Lowered lowered = lower_for_cpu(simplify(last.statement), blueprint.preferences);
  if (stage == Stage::Plan) {
    return text(describe_steps(blueprint), describe_strategies(last, lowered.facts),
                "target: ", describe_machine(machine), "\n");
  }
  std::string code;
  for (const cpu::Part part : parts_for(lowered.facts)) {
    const Program& program = lowered.program;
    code +=
        text(stage == Stage::Source ? "; " : "# ", "The ", cpu::kPartNames[static_cast<int>(part)],
             " kernel\n", machine.show(program_for(part, program), part, stage));
  }
  return code;
}

std::string explain_for_cuda(const Blueprint& blueprint, Stage stage, int architecture,
                             const CudaCompiler& to_ptx) {
  const Program program =
      cuda::lower_for_cuda(simplify(blueprint.steps.back().statement), blueprint.preferences)
          .program;
  std::vector<std::string_view> strategies;
  std::string code;
  for (const cuda::Variant variant : cuda::possible_variants(program, blueprint.preferences)) {
    const std::string_view name = cuda::skeleton_name(variant.skeleton);
    const bool vectors = variant.alignment == cuda::Alignment::Vectors;
    if (!vectors && variant.skeleton != cuda::Skeleton::Sort) strategies.push_back(name);
    if (stage == Stage::Plan) continue;
    const std::string source = cuda::kernel_source(program, variant, kWarp);
    code += text("// The ", name, " kernels", vectors ? ", for aligned rows\n" : "\n",
                 stage == Stage::Source ? source : to_ptx(source), "\n");
  }
  if (stage != Stage::Plan) return code;
  const std::string names = with_commas(strategies);
  return text(
      describe_steps(blueprint), "strategy: ",
      strategies.size() > 1 ? text("one of ", names, ", chosen at run time from the sizes") : names,
      "\ntarget: sm_", architecture, " with warps of ", kWarp, "\n");
}

std::string describe_machine(const cpu::Machine& machine) {
  return text(machine.cpu(), " with ", machine.features().vector_bytes * 8, "-bit vectors");
}

}  // namespace indexjit::exported
