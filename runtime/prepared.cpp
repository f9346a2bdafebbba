#include "runtime/prepared.h"

#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/passes/simplify.h"
#include "runtime/cuda/jobs.h"
#include "runtime/settings.h"
#include "runtime/tuning.h"

namespace indexjit {
namespace {

OperandType type_of(const Operand& operand) {
  return {operand.dtype,
          {operand.shape, operand.shape + operand.rank},
          {operand.strides, operand.strides + operand.rank},
          operand.traits,
          {operand.bits[0], operand.bits[1]}};
}

/// One array that is passed for several parameters counts once.
void count_arrays(std::span<const Operand> operands) {
  if (operands.size() <= kMaxArrays) return;
  std::vector<const Operand*> distinct;
  for (const Operand& operand : operands) {
    const auto same = [&](const Operand* other) {
      return other->data == operand.data && other->dtype == operand.dtype &&
             other->rank == operand.rank &&
             std::equal(other->shape, other->shape + other->rank, operand.shape) &&
             std::equal(other->strides, other->strides + other->rank, operand.strides);
    };
    const bool counts = operand.traits.role == Role::Array && !operand.traits.literal;
    if (counts && std::ranges::none_of(distinct, same)) distinct.push_back(&operand);
    check_arrays(distinct.size());
  }
}

/// A step that may not use threads has no cost estimate, but still takes time.
std::int64_t work_of(const Step& step) {
  constexpr std::int64_t kPerElement = 500;
  return step.facts.cost != 0
             ? step.facts.cost
             : (Int(step.facts.positions) * step.facts.width * kPerElement).value();
}

void note_footprints(const Request& request, Prepared& prepared) {
  const bool in_place = request.verb != Verb::Get && request.verb != Verb::Grad;
  if (prepared.folded.needs_positions || (request.out == nullptr && !in_place)) return;
  prepared.written = footprint(
      request.out != nullptr ? *request.out : request.operands[prepared.folded.origin], -1);
  const auto note_loads = [&](const Statement& statement) {
    for (const Node& node : statement.nodes) {
      const auto slot = static_cast<int>(node.operand.value());
      if (node.op == Op::Load &&
          std::ranges::find(prepared.read, slot, &Footprint::slot) == prepared.read.end()) {
        prepared.read.push_back(footprint(request.operands[slot], slot));
      }
    }
  };
  note_loads(prepared.folded.statement);
  if (in_place) return;
  // The checks of a read or a gradient may look at their indices after `out` has changed.
  for (const Check& check : prepared.folded.checks) note_loads(check.statement);
}

}  // namespace

Footprint footprint(const Operand& operand, int slot) {
  Footprint bytes{slot, 0, operand.dtype.size};
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (operand.shape[axis] == 0) return {slot, 0, 0};
    const std::int64_t reach = operand.strides[axis] * (operand.shape[axis] - 1);
    (reach < 0 ? bytes.low : bytes.high) += reach;
  }
  return bytes;
}

Step::Step(Lowered lowered) : Job{}, program(std::move(lowered.program)) {
  numbers.reserve(lowered.arguments.size());
  for (const Int& argument : lowered.arguments) numbers.push_back(argument.value());
  arguments = numbers.data();
  facts = lowered.facts.map([](const Int& fact) { return fact.value(); });
  if (tier() == Tier::Interpreter) {
    facts.strategies &= bit(driver::Strategy::Direct) | bit(driver::Strategy::Grouped);
    facts.cost = 0;
  }
}

std::shared_ptr<Prepared> prepare_afresh(const Request& request, int position_lists) {
  count_arrays(request.operands);
  Source source{.tape = request.tape,
                .verb = request.verb,
                .position_lists = position_lists,
                .dtype = request.dtype};
  source.operands.reserve(request.operands.size());
  for (const Operand& operand : request.operands) source.operands.push_back(type_of(operand));
  if (request.out != nullptr) source.out = type_of(*request.out);

  auto prepared = std::make_shared<Prepared>();
  Folded& folded = prepared->folded = fold(source);
  prepared->device = cuda::device_of(request, folded);
  prepared->bytes = folded.dtype.size * product(folded.shape).value();
  for (const Int& extent : folded.shape) prepared->shape.push_back(extent.value());

  folded.statement = simplify(std::move(folded.statement), folded.aliased);
  prepared->preferences = {.ordered = request.ordered,
                           .duplicates = request.duplicates,
                           .aliased = folded.aliased,
                           .tuning = tuning()};
  prepared->main.emplace(lower_for_cpu(folded.statement, prepared->preferences));
  const Preferences plain{.tuning = tuning()};
  if (folded.count) prepared->count.emplace(lower(simplify(*folded.count), plain));
  prepared->work = work_of(*prepared->main);
  driver::Job* previous = &*prepared->main;
  for (const Check& check : folded.checks) {
    Step& step = *prepared->checks.emplace_back(
        std::make_unique<Step>(lower(simplify(check.statement), plain)));
    step.covered = check.covered ? 1 : 0;
    if (!check.covered) prepared->work = std::max(prepared->work, work_of(step));
    previous->next_check = &step;
    previous = &step;
  }
  note_footprints(request, *prepared);
  return prepared;
}

}  // namespace indexjit
