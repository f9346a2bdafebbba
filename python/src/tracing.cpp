#include "python/src/tracing.h"

#include "runtime/api/recipe.h"

namespace indexjit::python {
namespace {

using From = Recipe::Slot::From;

struct TracedCall {
  nb::object host;  ///< The module that makes the operator's call.
  nb::str key;
  nb::list arguments;
  nb::list foreign;  ///< For each argument, whether the host must convert it first.
};

TracedCall traced_call(const PythonCall& call, const Request& request) {
  bool jax = false;
  for (std::size_t slot = 0; slot < request.operands.size(); ++slot) {
    if (request.operands[slot].traits.jax == Jax::No || call.object(slot) == nullptr) continue;
    jax = jax || library_of(call.object(slot)).protocol == Protocol::Traced;
  }
  TracedCall traced{
      .host = nb::module_::import_(jax ? "indexjit.jax._calls" : "indexjit.torch._calls"),
      .key = nb::str(""),
      .arguments = {},
      .foreign = {}};
  std::vector<From> from;
  for (std::size_t slot = 0; slot < request.operands.size(); ++slot) {
    const Traits traits = request.operands[slot].traits;
    if (call.object(slot) == nullptr || traits.role != Role::Array) {
      from.push_back(From::Constant);
      continue;
    }
    const bool own = jax ? traits.jax != Jax::No : traits.torch;
    from.push_back(own ? From::Argument : From::Foreign);
    traced.arguments.append(nb::handle(call.object(slot)));
    traced.foreign.append(!own);
  }
  traced.key = nb::str(key_of(recipe_of(request, from)).c_str());
  return traced;
}

}  // namespace

nb::object run_traced(const PythonCall& call, const Request& request) {
  if (call.numpy_result)
    fail(ErrorKind::Type, "a traced view can't become a NumPy array: call .get() instead");
  const auto& [host, key, arguments, foreign] = traced_call(call, request);
  const nb::handle out = call.out_object() != nullptr ? call.out_object() : Py_None;
  const nb::object results = host.attr("call")(key, arguments, foreign, request.copy, out);
  if (has_lines(request.postfix) || !request.transforms.empty()) return nb::tuple(results);
  return results[0];
}

std::pair<nb::object, nb::object> describe_traced(const PythonCall& call, const Request& request) {
  const auto& [host, key, arguments, foreign] = traced_call(call, request);
  const nb::object type = host.attr("describe")(key, arguments, foreign);
  return {type[0], type[1]};
}

}  // namespace indexjit::python
