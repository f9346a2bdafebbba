#include "python/src/recipes.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/src/inference.h"
#include "python/src/plan.h"
#include "python/src/tensors.h"

namespace indexjit::python {
namespace {

/// Its arguments are the plan's own, which may be numbers too.
Recipe recipe_of_plan(nb::handle plan) {
  nb::list zeros;
  const std::size_t parameters = nb::len(nb::object(plan.attr("parameters")));
  for (std::size_t at = 0; at < parameters; ++at) zeros.append(0);
  const nb::tuple arguments(zeros);
  PythonCall call;
  const Request request = bind_plan(plan, arguments, call);
  std::vector from(request.operands.size(), Recipe::Slot::From::Constant);
  std::fill_n(from.begin(), parameters, Recipe::Slot::From::Argument);
  return recipe_of(request, from);
}

/// Gives all that it writes, and then its other results, as arrays of `like`'s library.
nb::object run(const Recipe& recipe, const nb::list& arguments, nb::handle like, bool copy) {
  PythonCall call;
  call.result_like = like.ptr();
  call.add_recipe(recipe, arguments);
  return call.run_for_tuple(recipe.request(call.operands(), copy));
}

/// The same for tensors, as a list; or None unless they are plain and nothing else need know of the
/// call.
[[gnu::hot]] nb::object run_unwatched(const Recipe& recipe, const nb::list& arguments,
                                      nb::handle like, bool copy) {
  const auto is_plain = [](nb::handle each) {
    return is_plain_tensor(each.ptr()) || is_number(each.ptr());
  };
  if (may_be_watched() || is_transformed() ||
      !std::all_of(arguments.begin(), arguments.end(), is_plain))
    return nb::none();
  PythonCall call;
  call.result_like = like.ptr();
  call.add_recipe(recipe, arguments);
  if (call.is_traced() || call.needs_graph()) return nb::none();
  const Request request = recipe.request(call.operands(), copy);
  if (request.verb != Verb::Get || !request.transforms.empty() || has_lines(request.postfix))
    return nb::list(call.run_for_tuple(request));
  nb::list result;  // A plain read has one, and needn't ask which.
  result.append(call.run_plainly(request));
  return result;
}

/// For a tangent: the recipe that it is the tangent of, and the arguments that have one. Otherwise
/// None.
nb::object primal(Recipe recipe) {
  if (recipe.transforms.empty() || recipe.transforms.back().kind != Transform::Kind::Tangent)
    return nb::none();
  Transform tangent = std::move(recipe.transforms.back());
  recipe.transforms.pop_back();
  recipe.slots.resize(tangent.arguments);
  const std::vector<int> slots = recipe.argument_slots();
  for (int& each : tangent.wanted)
    each = static_cast<int>(std::ranges::find(slots, each) - slots.begin());
  return nb::make_tuple(std::move(recipe), tangent.wanted);
}

/// For a gradient: the recipe that gives only those of its results that are `used`. Otherwise None.
nb::object narrowed(Recipe recipe, const std::vector<bool>& used) {
  if (recipe.transforms.empty() || recipe.transforms.back().kind != Transform::Kind::Gradient)
    return nb::none();
  std::vector<int>& wanted = recipe.transforms.back().wanted;
  std::vector<int> kept;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (used.at(at)) kept.push_back(wanted[at]);
  }
  wanted = std::move(kept);
  return nb::cast(std::move(recipe));
}

}  // namespace

void add_recipes(nb::module_& module) {
  using Arguments = const std::vector<int>&;
  nb::class_<Recipe>(module, "Recipe")
      .def_static("from_key", recipe_from_key)
      .def_static("of_plan", recipe_of_plan)
      .def_prop_ro("key", key_of)
      .def_prop_ro("written", &Recipe::written)
      .def_prop_ro("only_writes",
                   [](const Recipe& self) {
                     return !self.written().empty() &&
                            (!has_lines(self.postfix) || count_expressions(self.postfix) == 0);
                   })
      .def("gradient",
           [](const Recipe& self, Arguments wanted, const std::vector<bool>& used) {
             return with_gradient(self, wanted, used);
           })
      .def("tangent",
           [](const Recipe& self, Arguments wanted) { return with_tangent(self, wanted); })
      .def("batch", [](const Recipe& self, Arguments wanted) { return with_batch(self, wanted); })
      .def("primal", primal)
      .def("narrowed", narrowed)
      .def("infer",
           [](const Recipe& self, const nb::sequence& types, int jax, nb::handle operations) {
             const TypedRecipe typed{self, types, static_cast<Jax>(jax)};
             nb::object found = infer_results(typed, operations, false);
             return found.is_none() ? infer_results(typed, operations, true) : found;
           })
      .def("reads", [](const Recipe& self, const nb::sequence& types,
                       int jax) { return read_arguments({self, types, static_cast<Jax>(jax)}); })
      .def("runs_as_batch",
           [](const Recipe& self, const nb::sequence& types, int jax) {
             return runs_as_batch({self, types, static_cast<Jax>(jax)});
           })
      .def("run_unwatched", run_unwatched)
      .def("run", run);
}

}  // namespace indexjit::python
