#include "runtime/cuda/failures.h"

#include "runtime/call/diagnose.h"

namespace indexjit::cuda {

unsigned long long Tickets::add(const std::shared_ptr<const Suspects>& suspects) {
  const auto ticket = reinterpret_cast<std::uintptr_t>(suspects.get());
  known_.try_emplace(ticket, suspects);
  return ticket;
}

std::shared_ptr<const Suspects> Tickets::find(unsigned long long ticket) const {
  const auto found = known_.find(ticket);
  return found != known_.end() ? found->second : nullptr;
}

void raise_failure(const Suspects* suspects, const Failure& failure) {
  const executor::Outcome outcome{.position = static_cast<std::int64_t>(failure.position),
                                  .index = failure.index};
  if (suspects == nullptr) indexjit::raise_failure({}, nullptr, outcome);
  indexjit::raise_failure(suspects->names, &suspects->checks.at(failure.check), outcome);
}

}  // namespace indexjit::cuda
