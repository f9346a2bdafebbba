// The C++ API's plans.
#include <set>

#include "compiler/ir/error.h"
#include "runtime/api/internals.h"
#include "runtime/system/locks.h"

namespace indexjit {
namespace {

/// Calls `act(request, host)` with the plan bound to its arguments.
auto with_request(const Plan& plan, const Resources& resources, PlanArguments arguments,
                  const ArrayRef* out, auto act) {
  const auto& [text_plan, fill] = Internals::compiled(plan);
  if (arguments.size() != text_plan.parsed.parameters.size())
    text_plan.fail_argument_count(arguments.size());
  if (out != nullptr && !text_plan.takes_out) {
    fail(ErrorKind::Type, text_plan.written.empty()
                              ? "a plan with several results takes no out"
                              : "a statement writes in place, and takes no out");
  }
  InlineVector<Operand, 8> operands;
  Operand* next = operands.extend(arguments.size());
  // Built in place: copying fields that were just stored would stall.
  for (const PlanArgument& argument : arguments) new (next++) Operand(Internals::operand(argument));
  operands.append(text_plan.constants());
  if (fill) operands.push_back(Internals::operand(*fill));
  const Operand destination = out != nullptr ? Internals::operand(*out) : Operand{};
  ArrayHost host(resources);
  Postfix postfix;
  for (std::size_t slot = 0; slot < arguments.size(); ++slot) {
    const Internals::Recorded* grouping = Internals::grouping_in(arguments[slot]);
    if (grouping == nullptr) [[likely]]
      continue;
    postfix = text_plan.with_grouping(postfix, slot, grouping->postfix, operands.size());
    for (const Held& held : grouping->operands) operands.push_back(Internals::operand(held));
  }
  return act(text_plan.request(operands, out != nullptr ? &destination : nullptr, postfix), host);
}

}  // namespace

Plan Internals::plan(Parsed parsed, const PlanOptions& options) {
  return Plan(std::shared_ptr<const Plan::Compiled>(
      new Plan::Compiled{{std::move(parsed),
                          {.writing = {options.ordered, options.duplicates},
                           .copy = options.copy,
                           .any_order = options.order == Order::Any}},
                         has_fill(options) ? std::optional(options.fill_value) : std::nullopt}));
}

Plan compile(std::string_view text, const PlanOptions& options) {
  return Internals::plan(parse(text, Internals::rules(options), Internals::has_fill(options)),
                         options);
}

std::optional<Array> Plan::run(PlanArguments arguments, const ArrayRef* out) const {
  if (compiled_->plan.results > 1)
    fail(ErrorKind::Type, "the plan has ", compiled_->plan.results,
         " results: ask for all of them");
  return with_request(*this, resources_, arguments, out,
                      [](const Request& request, ArrayHost& host) {
                        execute(request, host);
                        return std::move(host.result);
                      });
}

std::vector<Array> Plan::run_all(PlanArguments arguments) const {
  return with_request(*this, resources_, arguments, nullptr,
                      [](const Request& request, ArrayHost& host) {
                        execute(request, host);
                        return host.results(request);
                      });
}

void Plan::prepare(const std::vector<PlanArgument>& arguments) const {
  with_request(*this, resources_, arguments, nullptr, precompile);
}

std::string Plan::explain(const std::vector<PlanArgument>& arguments,
                          ExplainOptions options) const {
  return with_request(*this, resources_, arguments, nullptr,
                      [&](const Request& request, Host& host) {
                        return indexjit::explain(request, host, options);
                      });
}

Extents Plan::shape(const std::vector<PlanArgument>& arguments) const {
  return with_request(
      *this, resources_, arguments, nullptr,
      [](const Request& request, Host& host) { return describe(request, host).shape; });
}

DType Plan::dtype(const std::vector<PlanArgument>& arguments) const {
  return with_request(
      *this, resources_, arguments, nullptr,
      [](const Request& request, Host& host) { return describe(request, host, false).dtype; });
}

const std::vector<std::string>& Plan::parameters() const {
  // Kept for good, once for each distinct list, so that a loop over a temporary plan's is safe.
  const std::scoped_lock lock(global_mutex(GlobalLock::Parameters));
  static auto* const lists = new std::set<std::vector<std::string>>;
  return *lists->insert(compiled_->plan.parsed.parameters).first;
}

Plan Plan::with(const Resources& resources) const {
  Plan bound = *this;
  bound.resources_ = resources;
  return bound;
}

}  // namespace indexjit
