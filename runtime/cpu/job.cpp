#include "runtime/cpu/job.h"

#include "runtime/system/settings.h"

namespace indexjit {

CpuJob::CpuJob(Lowered lowered, int check)
    : Job{}, program(std::move(lowered.program)), check(check) {
  numbers.reserve(lowered.arguments.size());
  for (const Int& argument : lowered.arguments) numbers.push_back(argument.value());
  arguments = numbers.data();
  facts = lowered.facts.map([](const Int& fact) { return fact.value(); });
  if (tier() == Tier::Interpreter) facts.cost = 0;
}

/// A job that may not use threads has no cost estimate, but still takes time.
std::int64_t CpuJob::work() const {
  constexpr std::int64_t kPerElement = 500;
  return facts.cost != 0 ? facts.cost : (Int(facts.positions) * facts.width * kPerElement).value();
}

}  // namespace indexjit
