// The C API's plans and results, as a thin layer over the C++ API's.
#include <cstdlib>
#include <cstring>

#include "runtime/api/dlpack_types.h"
#include "runtime/api/internals.h"
#include "runtime/c_api/boundary.h"

using namespace indexjit;
using namespace indexjit::c_api;

struct indexjit_array {
  /// Declared first, since freeing the array calls through it. The results of one run share it.
  std::shared_ptr<indexjit_resources> host;
  std::optional<Array> array;
  Extents strides;  ///< In elements.
  DLTensor tensor{};
};

namespace {

DLDataType dlpack_type(DType dtype) {
  const auto [code, bits, lanes] = to_dlpack(dtype);
  return {code, bits, lanes};
}

/// The plan with the caller's resources, which are copied to `host` and used from there.
Plan bind(const indexjit_plan* handle, const indexjit_resources* resources,
          indexjit_resources& host) {
  const Plan& plan = required(handle, "plan")->plan;
  if (resources == nullptr) return plan;
  return plan.with(to_resources(resources, host));
}

/// Unlike `Plan::parameters`, this takes no lock and keeps nothing beyond the plan's life.
const std::vector<std::string>& parameters_of(const Plan& plan) {
  return Internals::compiled(plan).plan.parsed.parameters;
}

std::vector<PlanArgument> to_arguments(const Plan& plan, const indexjit_value* values,
                                       std::size_t count) {
  if (count != parameters_of(plan).size())
    Internals::compiled(plan).plan.fail_argument_count(count);
  std::vector<PlanArgument> arguments;
  arguments.reserve(count);
  for (const indexjit_value& value : items(values, count, "arguments")) {
    if (value.kind == INDEXJIT_TENSOR) {
      arguments.emplace_back(*required(value.tensor, "an argument's tensor"));
    } else if (value.kind == INDEXJIT_GROUPING) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): `indexjit_grouped` put it there.
      arguments.emplace_back(*required(reinterpret_cast<const indexjit_grouping*>(value.integer),
                                       "an argument's grouping")
                                  ->grouping);
    } else {
      arguments.emplace_back(to_scalar(value));
    }
  }
  return arguments;
}

/// Calls `act(plan, arguments)`, for what leaves no memory of the host's behind.
indexjit_status with_arguments(const indexjit_plan* handle, const indexjit_value* values,
                               std::size_t count, const indexjit_resources* resources, auto act) {
  return guarded([&] {
    indexjit_resources host;
    const Plan plan = bind(handle, resources, host);
    act(plan, to_arguments(plan, values, count));
  });
}

void describe_as_tensor(indexjit_array& result) {
  const Array& array = *result.array;
  for (const int64_t stride : array.strides())
    result.strides.push_back(stride / array.dtype().size);
  result.tensor = {.data = array.data(),
                   .device = to_c(array.device()),
                   .ndim = static_cast<int>(array.shape().size()),
                   .dtype = dlpack_type(array.dtype()),
                   .shape = const_cast<int64_t*>(array.shape().data()),
                   .strides = result.strides.data(),
                   .byte_offset = 0};
}

}  // namespace

indexjit_status indexjit_compile(const char* text, const indexjit_options* options,
                                 indexjit_plan** plan) {
  return guarded([&] {
    *required(plan, "plan") = nullptr;
    *plan = new indexjit_plan{compile(required(text, "text"), to_options(options))};
  });
}

void indexjit_plan_free(indexjit_plan* plan) { delete plan; }

size_t indexjit_plan_parameter_count(const indexjit_plan* plan) {
  return plan != nullptr ? parameters_of(plan->plan).size() : 0;
}

const char* indexjit_plan_parameter(const indexjit_plan* plan, size_t position) {
  if (position >= indexjit_plan_parameter_count(plan)) return nullptr;
  return parameters_of(plan->plan)[position].c_str();
}

indexjit_status indexjit_plan_run(const indexjit_plan* plan, const indexjit_value* arguments,
                                  size_t count, const indexjit_resources* resources,
                                  const DLTensor* out, indexjit_array** result) {
  return guarded([&] {
    if (result != nullptr) *result = nullptr;
    auto made = result != nullptr ? std::make_unique<indexjit_array>() : nullptr;
    indexjit_resources host;
    if (made && resources != nullptr) made->host = std::make_shared<indexjit_resources>();
    const Plan bound = bind(plan, resources, made && made->host ? *made->host : host);
    if (Internals::compiled(bound).plan.results == 0) {
      if (made) fail(ErrorKind::Type, "a statement writes in place, and has no result");
    } else if ((out != nullptr) == (made != nullptr)) {
      fail(ErrorKind::Type, "an expression needs exactly one of out and result");
    }
    const std::optional<ArrayRef> into =
        out != nullptr ? std::optional<ArrayRef>(*out) : std::nullopt;
    std::optional<Array> array =
        bound.run(to_arguments(bound, arguments, count), into ? &*into : nullptr);
    if (!made) return;
    made->array = std::move(array);
    describe_as_tensor(*made);
    *result = made.release();
  });
}

size_t indexjit_plan_result_count(const indexjit_plan* plan) {
  return plan != nullptr ? Internals::compiled(plan->plan).plan.results : 0;
}

indexjit_status indexjit_plan_run_all(const indexjit_plan* plan, const indexjit_value* arguments,
                                      size_t count, const indexjit_resources* resources,
                                      indexjit_array** results) {
  return guarded([&] {
    std::vector<std::unique_ptr<indexjit_array>> made(indexjit_plan_result_count(plan));
    if (!made.empty()) std::fill_n(required(results, "results"), made.size(), nullptr);
    const auto host = std::make_shared<indexjit_resources>();
    for (auto& each : made) each = std::make_unique<indexjit_array>(host);
    const Plan bound = bind(plan, resources, *host);
    std::vector<Array> arrays = bound.run_all(to_arguments(bound, arguments, count));
    for (std::size_t at = 0; at < made.size(); ++at) {
      made[at]->array = std::move(arrays[at]);
      describe_as_tensor(*made[at]);
    }
    for (std::size_t at = 0; at < made.size(); ++at) results[at] = made[at].release();
  });
}

indexjit_status indexjit_plan_prepare(const indexjit_plan* plan, const indexjit_value* arguments,
                                      size_t count, const indexjit_resources* resources) {
  return with_arguments(plan, arguments, count, resources,
                        [](const Plan& bound, const auto& given) { bound.prepare(given); });
}

indexjit_status indexjit_plan_describe(const indexjit_plan* plan, const indexjit_value* arguments,
                                       size_t count, const indexjit_resources* resources,
                                       indexjit_description* description) {
  static_assert(INDEXJIT_MAX_RANK == kMaxRank);
  return with_arguments(plan, arguments, count, resources,
                        [&](const Plan& bound, const auto& given) {
                          const Extents shape = bound.shape(given);
                          check_rank(shape.size());
                          *required(description, "description") = {
                              dlpack_type(bound.dtype(given)), static_cast<int32_t>(shape.size())};
                          std::ranges::copy(shape, description->shape);
                        });
}

indexjit_status indexjit_plan_explain(const indexjit_plan* plan, const indexjit_value* arguments,
                                      size_t count, const indexjit_resources* resources,
                                      int32_t stage, int32_t target, char** text) {
  if (text != nullptr) *text = nullptr;
  return with_arguments(
      plan, arguments, count, resources, [&](const Plan& bound, const auto& given) {
        constexpr std::array kStages{Stage::Plan, Stage::Source, Stage::Assembly};
        constexpr std::array<std::optional<DeviceType>, 3> kTargets{std::nullopt, DeviceType::Cpu,
                                                                    DeviceType::Cuda};
        const std::string explanation = bound.explain(
            given, {choice(stage, kStages, "stage"), choice(target, kTargets, "target")});
        required(text, "text");
        *text = strdup(explanation.c_str());
        if (*text == nullptr) throw std::bad_alloc();
      });
}

void indexjit_text_free(char* text) { std::free(text); }

const DLTensor* indexjit_array_tensor(const indexjit_array* array) {
  return array != nullptr ? &array->tensor : nullptr;
}

void indexjit_array_free(indexjit_array* array) { delete array; }
