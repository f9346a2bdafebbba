// Describes what a request would do, at each stage of the way.
#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/ir/print.h"
#include "runtime/call.h"
#include "runtime/cpu_kernels.h"
#include "runtime/cpu_launch.h"
#include "runtime/cuda/explain.h"

namespace indexjit {
namespace {

std::vector<std::string> operand_names(const Request& request, const Folded& folded) {
  std::vector<std::string> names(request.names.begin(), request.names.end());
  if (names.empty()) names.emplace_back("x");
  while (names.size() < request.operands.size()) names.push_back(text("a", names.size()));
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad;
  names.push_back(in_place ? std::string(names[folded.origin]) : "out");
  return names;
}

std::string describe_specialisation(const Step& step) {
  const Program& program = step.program;
  std::string line = text("rank ", program.statement.rank());
  if (program.has_row) {
    const Argument& width = program.statement.extents.back();
    line += width.baked() ? text(", rows of ", width.value, " baked in") : ", rows of any width";
  }
  if (program.tiled) line += text(", in tiles of ", step.facts.tile, " columns");
  const auto fetches = [&](Fetch::Type type) { return program.fetches_by(type); };
  if (fetches(Fetch::Type::Crosswise)) line += ", transposing blocks";
  if (fetches(Fetch::Type::Elements)) line += ", prefetching elements";
  if (fetches(Fetch::Type::Rows) || fetches(Fetch::Type::Window)) line += ", prefetching rows";
  if (fetches(Fetch::Type::Shuffle)) line += ", a table that fits in registers";
  return text(line, "; ", step.numbers.size(), " run-time arguments");
}

std::string describe_strategy(const Prepared& prepared, const Forecast& forecast) {
  const auto& [statistics, choice, parts] = forecast;
  const driver::Facts& facts = prepared.main->facts;
  std::string lines = "duplicates: ";
  if (statistics.sampled == 0) {
    lines += facts.slice > 1 ? "not sampled\n" : "none are possible\n";
  } else {
    lines +=
        text(statistics.distinct, " distinct destinations in ", statistics.runs, " runs, among ",
             statistics.sampled, " sampled of ", facts.positions, " positions\n");
  }
  if (prepared.count) return lines + "strategy: compact, because the last subscript is a mask\n";
  return text(
      lines, "strategy: ", row_of(choice.strategy).name,
      reorders(choice.strategy) && choice.pieces > 1 ? text(" in ", choice.pieces, " pieces") : "",
      ", because ", choice.reason, "\n");
}

std::string describe_plan(const Call& call) {
  const Prepared& prepared = call.prepared();
  const Folded& folded = prepared.folded;
  const auto covered = std::ranges::count_if(folded.checks, &Check::covered);
  return text("destination: ", folded.dtype, " ", folded.shape, prepared.count ? " at most" : "",
              "\nstatement, with offsets in bytes:\n",
              print(folded.statement, operand_names(call.request(), folded)), "checks: ", covered,
              " within the statement, ", std::ssize(folded.checks) - covered, " apart\n");
}

std::string explain_complete(const Request& request, Host& host, const ExplainOptions& options) {
  const Call call(request, host);
  const Prepared& prepared = call.prepared();
  if (options.target.value_or(prepared.device.type) == DeviceType::Cuda) {
    host.will_take_long();
    const std::span arrays(call.arrays(), call.request().operands.size() + 1);
    return (options.stage == Stage::Plan ? describe_plan(call) : "") +
           cuda::explain(prepared, arrays, options.stage);
  }
  if (prepared.device.type == DeviceType::Cuda) {
    fail(ErrorKind::Value,
         "the CPU's plan depends on the indices, which it can't read on a device");
  }
  const Forecast forecast =
      CpuLaunch(call.request(), call.prepared(), host, call.arrays()).forecast();
  host.will_take_long();
  if (options.stage == Stage::Plan) {
    return text(describe_plan(call), "specialised: ", describe_specialisation(*prepared.main), "\n",
                describe_strategy(call.prepared(), forecast), "target: ", describe_cpu(), "\n");
  }
  std::string code;
  for (const driver::Part part : forecast.parts) {
    code += text(options.stage == Stage::Source ? "; " : "# ", "The ", part_name(part), " kernel\n",
                 show_cpu_kernel(call.prepared().main->program, part, options.stage));
  }
  return code;
}

}  // namespace

std::string explain(const Request& request, Host& host, const ExplainOptions& options,
                    bool has_values) {
  if (has_values || request.verb == Verb::Get) return explain_complete(request, host, options);
  const Description view = describe({.tape = request.tape, .operands = request.operands}, host);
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
                      .device = operands[view.origin].device});
  Tape tape(request.tape.begin(), request.tape.end());
  tape.push_back(Token::operand(operands.size() - 1));
  Request complete = request;
  complete.tape = tape;
  complete.operands = operands;
  return explain_complete(complete, host, options);
}

}  // namespace indexjit
