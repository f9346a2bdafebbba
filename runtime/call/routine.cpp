#include "runtime/call/routine.h"

#include <algorithm>

#include "compiler/ir/error.h"
#include "compiler/passes/arrange.h"
#include "compiler/passes/column_totals.h"
#include "compiler/passes/expand.h"
#include "compiler/passes/finish.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/hoist.h"
#include "compiler/passes/in_place.h"
#include "compiler/passes/masked.h"
#include "compiler/passes/pack.h"
#include "compiler/passes/separate.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/tabulate.h"
#include "compiler/passes/truths.h"
#include "runtime/cpu/tuning.h"
#include "runtime/cuda/jobs.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

/// A step is kept bound to this many different counts.
constexpr std::size_t kMostBindings = 16;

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

bool is_on_cpu(const Request& request) {
  return std::ranges::count(request.operands, Device{}, &Operand::device) ==
         std::ssize(request.operands);
}

Pipeline pipeline_of(const Request& request) {
  Source source = source_of(request);
  std::vector<PreparedGrouping> prepared;
  if (request.as_on_device || !is_on_cpu(request)) source.prepared = &prepared;
  // The limit is on what users write, and a derivative has its upstreams too.
  if (request.transforms.empty()) count_arrays(request.operands);
  Pipeline pipeline = request.transforms.empty()
                          ? fold(std::move(source))
                          : fold_transformed(std::move(source), request.transforms);
  if (!prepared.empty()) arrange_by_groups(pipeline, prepared);
  return pipeline;
}

}  // namespace

OperandType type_of(const Operand& operand) {
  return {.dtype = operand.dtype,
          .shape = {operand.shape, operand.shape + operand.rank},
          .strides = {operand.strides, operand.strides + operand.rank},
          .traits = operand.traits,
          .bits = {operand.bits[0], operand.bits[1]}};
}

Source source_of(const Request& request) {
  Source source{.postfix = request.postfix,
                .verb = request.verb,
                .names = request.names,
                .dtype = request.dtype,
                .copy = request.copy,
                .any_order = request.any_order && is_on_cpu(request),
                .sparse_gradients = request.sparse_gradients,
                .all_results = request.all_results,
                .checks_again = request.checks_again};
  source.operands.reserve(request.operands.size());
  for (const Operand& operand : request.operands) source.operands.push_back(type_of(operand));
  if (request.out != nullptr) source.out = type_of(*request.out);
  return source;
}

Footprint footprint(const Operand& operand, int buffer) {
  Footprint bytes{buffer, 0, operand.dtype.size};
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (operand.shape[axis] == 0) return {buffer, 0, 0};
    const std::int64_t reach = operand.strides[axis] * (operand.shape[axis] - 1);
    (reach < 0 ? bytes.low : bytes.high) += reach;
  }
  return bytes;
}

BoundStep::BoundStep(Step step, const Buffer& destination, const Preferences& wishes)
    : Step(std::move(step)), preferences(wishes), released_words(released.begin(), released.end()) {
  for (const Requirement& each : requirements) {
    if (each.holds.is(0)) fail(each.kind, each.message());
  }
  const DType dtype = statement.destination.dtype;
  const Shape& shape = destination.type.shape;
  require_addressable(shape, dtype);
  require_addressable(statement.extents, dtype);
  for (const Int& extent : shape) this->shape.push_back(extent.value());
  if (creates && count < 0 && shape.size() > 1 && !product(shape).is(0) &&
      destination.type.strides != dense_strides(shape, dtype.size)) {
    for (const Int& stride : destination.type.strides) strides.push_back(stride.value());
  }

  // The interpreter's tier makes writes sum in order, on a device too.
  preferences.ordered = preferences.ordered || (tier() == Tier::Interpreter && !destination.totals);
  const Preferences plain{.tuning = preferences.tuning};
  preferences.aliased = aliased;
  if (count >= 0) counter = std::make_unique<CpuJob>(lower(simplify(Step::counter()), plain));
  if (has_expanded_functions(statement)) unexpanded = std::make_unique<Statement>(statement);
  statement = simplify(std::move(statement), aliased);
  Lowered lowered = lower_for_cpu(statement, preferences);
  const cpu::Cover cover = lowered.cover;
  main.emplace(std::move(lowered));
  work = main->work();
  cpu::Job* previous = &*main;
  for (const Check& check : checks) {
    CpuJob& job = *check_jobs.emplace_back(std::make_unique<CpuJob>(
        lower(simplify(check.statement), plain), static_cast<int>(check_jobs.size())));
    job.covered = cover_of(check, cover);
    if (job.covered != cpu::Cover::All) work = std::max(work, job.work());
    previous->next_check = &job;
    previous = &job;
  }
  record = {.job = &*main,
            .counter = counter.get(),
            .destination = Step::destination(),
            .bytes = dtype.size * product(shape).value(),
            .row_bytes = count >= 0 ? dtype.size * product(std::span(shape).subspan(1)).value() : 0,
            .creates = creates ? 1 : 0,
            .fresh = fresh ? 1 : 0,
            .released = released_words.data(),
            .released_count = std::ssize(released_words)};
}

Routine::Routine(const Request& request, std::span<const Overlap> overlaps)
    : pipeline(pipeline_of(request)),
      device(cuda::device_of(request, pipeline)),
      preferences_{
          .ordered = request.ordered, .duplicates = request.duplicates, .tuning = tuning()} {
  // A write's hint is about its target, and its backward pass writes through other indices.
  if (differentiates(request.transforms) && request.verb != Verb::Get)
    preferences_.duplicates = Duplicates::Auto;
  const bool on_cpu = device.type == DeviceType::Cpu && !request.as_on_device;
  if (on_cpu) {
    if (!request.ordered) pipeline = total_by_columns(std::move(pipeline));
    pipeline = fuse(std::move(pipeline), request.ordered || tier() == Tier::Interpreter);
    pipeline = pack_tables(tabulate_functions(drop_masked_lists(std::move(pipeline))));
    pipeline = store_truths(hoist_indices(std::move(pipeline)));
    pipeline = finish_in_place(finish_in_segments(std::move(pipeline), preferences_));
  } else {
    pipeline = fuse_for_device(std::move(pipeline));
  }
  std::vector<int> overlapping;
  for (const auto& [read, coincides] : overlaps) {
    if (!on_cpu || !coincides || !read_in_place(pipeline, read)) overlapping.push_back(read);
  }
  if (!overlapping.empty()) pipeline = separate(std::move(pipeline), overlapping);
  steps_ = take_steps(pipeline);
  bound_.resize(steps_.size());
  for (std::size_t at = 1; at < steps_.size(); ++at)
    counting_steps = steps_[at - 1].finds_count() ? at : counting_steps;
  const auto is_operand = [&](int buffer) { return buffer < std::ssize(request.operands); };
  if (differentiates(request.transforms)) {
    for (const Step& step : steps_)
      std::ranges::copy_if(step.loaded, std::back_inserter(loaded), is_operand);
    std::ranges::sort(loaded);
    loaded.erase(std::unique(loaded.begin(), loaded.end()), loaded.end());
    return;
  }
  for (const Step& step : steps_) {
    const int destination = step.destination();
    if (pipeline.buffers[destination].is_new()) continue;
    const Footprint written = footprint(
        is_operand(destination) ? request.operands[destination] : *request.out, destination);
    for (const int buffer : step.exposed) {
      if (is_operand(buffer))
        hazards.push_back({footprint(request.operands[buffer], buffer), written});
    }
  }
}

const std::shared_ptr<BoundStep>& Routine::bind_anew(std::size_t step,
                                                     std::span<const std::int64_t> counts) {
  std::vector<std::shared_ptr<BoundStep>>& known = bound_[step];
  const auto found = std::ranges::find_if(
      known, [&](const auto& each) { return std::ranges::equal(each->counts, counts); });
  if (found != known.end()) return *found;

  Step own = steps_[step];
  Buffer destination = pipeline.buffers[own.destination()];
  if (own.count >= 0) destination.type.shape[0] = pipeline.counts[own.count].limit;
  if (!counts.empty()) {
    Binding binding;
    for (std::size_t at = 0; at < counts.size(); ++at)
      binding.define(pipeline.counts[at].variable, counts[at]);
    own.bind(binding);
    binding.bind(destination);
  }
  auto bound = std::make_shared<BoundStep>(std::move(own), destination, preferences_);
  bound->counts.assign(counts.begin(), counts.end());
  // No count comes before this step, so it is bound for good, and its first form can go.
  if (counts.empty()) steps_[step] = Step{.count = bound->count};
  if (known.size() == kMostBindings) known.erase(known.begin());
  return known.emplace_back(std::move(bound));
}

}  // namespace indexjit
