// Describes what a request would do, at each stage of the way.
#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/ir/print.h"
#include "compiler/passes/simplify.h"
#include "runtime/call/execution.h"
#include "runtime/cpu/kernels.h"
#include "runtime/cpu/launch.h"
#include "runtime/cpu/toolchain.h"
#include "runtime/cuda/explain.h"

namespace indexjit {
namespace {

std::string describe_specialisation(const CpuJob& job, const Forecast& forecast) {
  const Program& program = job.program;
  std::string line = text("rank ", program.statement.rank());
  if (program.has_row) {
    const Argument& width = program.statement.extents.back();
    line += width.baked() ? text(", rows of ", width.value, " baked in") : ", rows of any width";
  }
  if (program.statement.head >= 0) line += ", with all heads in one pass";
  if (program.short_rows != ShortRowTerms::None || program.uneven_segments)
    line += ", short segments may go without branches";
  if (program.spreads) line += ", vectors may cross segments";
  if (program.numbered >= 0) line += ", listing segments' numbers";
  if (program.reduces_row) line += ", each reduced in registers";
  if (program.abreast > 1) line += text(", ", program.abreast, " passes abreast");
  if (program.tiled) line += text(", in tiles of ", job.facts.tile, " columns");
  const auto fetches = [&](Fetch::Type type) { return program.fetches_by(type); };
  if (fetches(Fetch::Type::Crosswise)) line += ", transposing blocks";
  if (program.copy_route.is_long) line += " that are long";
  if (program.copy_route.by_stack) line += " on the stack";
  if (fetches(Fetch::Type::Elements)) line += ", prefetching elements";
  if (fetches(Fetch::Type::Rows) || fetches(Fetch::Type::Stacks) || fetches(Fetch::Type::Window))
    line += ", prefetching rows";
  if (fetches(Fetch::Type::Shuffle)) line += ", a table that fits in registers";
  if (forecast.streams) line += ", streaming the result";
  return text(line, "; ", job.numbers.size(), " run-time arguments");
}

std::string describe_strategy(const BoundStep& step, const Forecast& forecast) {
  const cpu::Statistics& statistics = forecast.statistics;
  const cpu::Choice& choice = forecast.choice;
  const cpu::Facts& facts = step.main->facts;
  std::string lines = "duplicates: ";
  if (statistics.sampled == 0) {
    lines += facts.slice > 1 ? "not sampled\n" : "none are possible\n";
  } else {
    lines +=
        text(statistics.distinct, " distinct destinations in ", statistics.runs, " runs, among ",
             statistics.sampled, " sampled of ", facts.positions, " positions\n");
  }
  if (step.count >= 0) return lines + "strategy: compact, because the last subscript is a mask\n";
  return text(
      lines, "strategy: ", row_of(choice.strategy).name,
      reorders(choice.strategy) && choice.pieces > 1 ? text(" in ", choice.pieces, " pieces") : "",
      ", because ", choice.reason, "\n");
}

/// For `Stage::Plan`, the lines that follow the statement. Otherwise the code of the kernels.
std::string explain_step(Execution& execution, BoundStep& step, const ExplainOptions& options) {
  const Device device = execution.routine().device;
  if (options.target.value_or(device.type) == DeviceType::Cuda) {
    execution.host.will_take_long();
    return cuda::explain(step, device, execution.arrays(), options.stage);
  }
  if (device.type == DeviceType::Cuda) {
    fail(ErrorKind::Value,
         "the CPU's plan depends on the indices, which it can't read on a device");
  }
  const Forecast forecast = CpuLaunch(execution, step).forecast();
  execution.host.will_take_long();
  if (options.stage == Stage::Plan) {
    return text("specialised: ", describe_specialisation(*step.main, forecast), "\n",
                describe_strategy(step, forecast), "target: ", describe_cpu(), "\n");
  }
  std::string code;
  for (const cpu::Part part : forecast.parts) {
    code += text(options.stage == Stage::Source ? "; " : "# ", "The ", part_name(part), " kernel\n",
                 show_cpu_kernel(step.main->program, part, options.stage));
  }
  return code;
}

/// The plan has every step's statement. The rest is about the last step, and in the plan also about
/// those that reduce.
std::string explain_complete(Request request, Host& host, const ExplainOptions& options) {
  request.as_on_device = options.target == DeviceType::Cuda;
  Execution execution(request, host);
  const Pipeline& pipeline = execution.routine().pipeline;
  const std::vector<std::string> names = buffer_names(pipeline, request.names);
  std::string report;
  std::size_t left = execution.routine().size();
  execution.rehearse([&](BoundStep& step) {
    if (options.stage == Stage::Plan) {
      Step shown = static_cast<const Step&>(step);
      if (step.unexpanded) shown.statement = simplify_for_reading(*step.unexpanded, step.aliased);
      report +=
          text(report.empty() ? "" : "\n",
               describe_step(shown, pipeline, Shape(step.shape.begin(), step.shape.end()), names));
    }
    if (--left == 0 || (options.stage == Stage::Plan && step.statement.reduces()))
      report += explain_step(execution, step, options);
  });
  return report.empty() ? "there is nothing to do\n" : report;
}

}  // namespace

std::string explain(const Request& request, Host& host, const ExplainOptions& options,
                    bool has_values) {
  if (has_values || request.verb == Verb::Get) return explain_complete(request, host, options);
  const Description view =
      describe({.postfix = request.postfix, .operands = request.operands}, host);
  Extents strides;
  for (const Int& stride :
       dense_strides(Shape(view.shape.begin(), view.shape.end()), view.dtype.size)) {
    strides.push_back(stride.value());
  }
  // The stand-in has no memory: explaining reads indices, but never values.
  std::vector<Operand> operands(request.operands.begin(), request.operands.end());
  operands.push_back({.shape = view.shape.data(),
                      .strides = strides.data(),
                      .dtype = native(view.dtype),
                      .rank = static_cast<std::uint16_t>(strides.size()),
                      .traits = Traits{.literal = true},
                      .device = view.origin >= 0 ? operands[view.origin].device : Device{}});
  Postfix postfix(request.postfix.begin(), request.postfix.end());
  postfix.push_back(Token::operand(operands.size() - 1));
  Request complete = request;
  complete.identity = 0;
  complete.postfix = postfix;
  complete.operands = operands;
  return explain_complete(complete, host, options);
}

}  // namespace indexjit
