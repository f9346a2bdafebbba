#include "compiler/passes/simplify.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "compiler/passes/expand.h"

namespace indexjit {
namespace {

/// Keeps the axes in `order`, in that order. Terms of the others are dropped.
Statement keep_axes(Statement s, const std::vector<int>& order) {
  if (std::ssize(order) == s.rank() && std::ranges::is_sorted(order)) return s;
  Shape extents;
  for (const int axis : order) extents.push_back(s.extents[axis]);
  s.for_each_form([&](Form& form) {
    for (Term& term : form.axes) {
      term.id = static_cast<int>(std::ranges::find(order, term.id) - order.begin());
    }
    std::erase_if(form.axes, [&](const Term& term) { return term.id == std::ssize(order); });
    std::ranges::sort(form.axes, {}, &Term::id);
  });
  s.mask_rank =
      static_cast<int>(std::ranges::count_if(order, [&](int a) { return a < s.mask_rank; }));
  s.extents = std::move(extents);
  return s;
}

Statement drop_unit_axes(Statement s) {
  const bool empty = std::ranges::any_of(s.extents, [](const Int& extent) { return extent.is(0); });
  std::vector<int> order;
  for (int axis = 0; axis < s.rank() && !empty; ++axis) {
    const bool last_of_mask = axis + 1 == s.mask_rank && order.empty();
    if (!s.extents[axis].is(1) || last_of_mask) order.push_back(axis);
  }
  s = keep_axes(std::move(s), order);
  if (empty) s.extents = {0};
  if (empty && s.compacts) s.mask_rank = 1;
  return s;
}

/// The nodes through which a plain copy's value passes, or none if it is computed.
std::vector<int> copied_nodes(const Statement& s) {
  const DType dtype = s.destination.dtype;
  std::vector<int> path{s.value};
  for (std::size_t at = 0; at < path.size(); ++at) {
    const Node& node = s.nodes[path[at]];
    const bool picks = node.op == Op::Fill || node.op == Op::Select;
    if (picks || node.op == Op::Guard || node.op == Op::When) {
      for (const int input : {node.a, picks ? node.b : node.a}) {
        if (std::ranges::find(path, input) == path.end()) path.push_back(input);
      }
      continue;
    }
    const bool zero = node.bits[0].is(0) && node.bits[1].is(0);
    const bool same_bytes = node.op == Op::Load ? node.dtype == dtype
                                                : node.op == Op::Constant &&
                                                      (zero || (!dtype.swapped && dtype.size <= 8));
    if (!same_bytes) return {};
  }
  return path;
}

/// Whether anything but the value's own path computes with one of its nodes.
bool is_shared(const Statement& s, const std::vector<int>& path) {
  if (path.size() == s.nodes.size()) return false;
  std::vector<bool> roots = destination_nodes(s);
  for (std::size_t id = 0; id < roots.size(); ++id)
    roots[id] = roots[id] || s.nodes[id].check >= 0 || s.nodes[id].can_fail();
  for (const int id : path) {
    const Node& node = s.nodes[id];
    for (const Term& term : node.form.lookups) roots[term.id] = true;
    if (node.op == Op::Guard || node.op == Op::When) roots[node.b] = true;
    if (node.op == Op::Select) roots[node.c] = true;
  }
  roots = with_inputs(s.nodes, std::move(roots));
  return std::ranges::any_of(path, [&](int id) { return roots[id]; });
}

/// Has the nodes of the path, and the destination, take their items in parts of another type, along
/// one more axis.
Statement in_parts(Statement s, const std::vector<int>& path, DType part) {
  const std::uint32_t size = s.destination.dtype.size;
  const int axis = s.rank();
  const auto retype = [&](DType& dtype, Form* form) {
    dtype = part;
    if (form != nullptr && size != part.size) add_term(form->axes, axis, part.size);
  };
  for (const int id : path) {
    Node& node = s.nodes[id];
    retype(node.dtype, node.op == Op::Load ? &node.form : nullptr);
  }
  retype(s.destination.dtype, &s.destination.form);
  if (size != part.size) s.extents.emplace_back(size / part.size);
  return s;
}

/// A copy needs only its width, so all types of one width share a kernel. Wider or odd items are
/// moved in words, along one more axis.
Statement move_as_words(Statement s) {
  const std::uint32_t size = s.destination.dtype.size;
  if (s.combine != Combine::Set || s.listing != Listing::None ||
      (s.compacts && s.destination.dtype == c128))
    return s;
  const std::vector<int> path = copied_nodes(s);
  if (path.empty() || is_shared(s, path)) return s;
  return in_parts(std::move(s), path, DType(Kind::UInt, 1U << std::countr_zero(size | 8)));
}

/// The non-numeric types that are left, such as dates, are as wide as an integer.
Statement treat_as_bits(Statement s) {
  const auto retype = [](DType& dtype) {
    if (is_float8(dtype) || is_time(dtype)) dtype = DType(Kind::UInt, dtype.size);
  };
  for (Node& node : s.nodes) retype(node.dtype);
  retype(s.destination.dtype);
  return s;
}

/// Drops the nodes that nothing needs, and those that repeat another.
Statement prune_nodes(Statement s) {
  std::vector<bool> wanted = destination_nodes(s);
  for (std::size_t id = 0; id < wanted.size(); ++id) {
    if (std::exchange(s.nodes[id].check, -1) >= 0 || static_cast<int>(id) == s.value)
      wanted[id] = true;
  }
  const std::vector<int> ids = merge_equal_nodes(s.nodes, with_inputs(s.nodes, std::move(wanted)));
  renumber(s.destination.form, ids);
  if (s.value >= 0) s.value = ids[s.value];
  if (s.condition >= 0) s.condition = ids[s.condition];
  return s;
}

/// Passes over the truths that only repeat their input, of which gradients have many: `t & t`, and
/// a stand-in for a void that can't come. They would count towards a statement's length.
Statement skip_idle_truths(Statement s) {
  if (std::ranges::count(s.nodes, boolean, &Node::dtype) == 0) return s;
  const std::vector<bool> voids = voidable(s.nodes);
  std::vector<int> ids;
  bool skips = false;
  for (Node& node : s.nodes) {
    node.for_each_input([&](int& input) { input = ids[input]; });
    const bool idle = node.dtype == boolean && ((node.op == Op::BitAnd && node.a == node.b) ||
                                                (node.op == Op::Fill && !voids[node.a]));
    ids.push_back(idle ? node.a : static_cast<int>(ids.size()));
    skips = skips || idle;
  }
  if (!skips) return s;
  // What can fail stays, though only a check may have needed it.
  for (Node& node : s.nodes) node.check = node.can_fail() ? 0 : -1;
  // The value's own node stays. A plain load would be copied, and not made 0 or 1.
  if (s.condition >= 0) s.condition = ids[s.condition];
  return prune_nodes(std::move(s));
}

/// Walks the destination in the order of its memory. The axes along which writes may meet stay
/// together and in order, at the place of the lookups' smallest stride.
Statement order_loops(Statement s) {
  if (!s.writes() || s.compacts || s.rank() == 1) return s;
  const Form& form = s.destination.form;
  // A sum along an axis, as in the gradient of a broadcast, keeps to the order of what it reads.
  if (form.lookups.empty() && std::ssize(form.axes) < s.rank()) return s;
  const auto known = [](const Term& term) { return term.coefficient.known(); };
  if (!std::ranges::all_of(form.axes, known) || !std::ranges::all_of(form.lookups, known)) return s;
  std::int64_t lookup_stride = INT64_MAX;
  for (const Term& term : form.lookups) {
    lookup_stride = std::min(lookup_stride, std::abs(term.coefficient.value()));
  }
  const auto place = [&](int axis) {
    const bool repeats = s.repeats(axis);
    return std::pair(repeats ? lookup_stride : std::abs(form.coefficient(axis).value()), repeats);
  };
  std::vector<int> order(s.rank());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::is_sorted(order, std::greater{}, place)) return s;
  std::ranges::stable_sort(order, std::greater{}, place);
  return keep_axes(std::move(s), order);
}

Statement coalesce_axes(Statement s) {
  std::vector<int> order{s.rank() - 1};
  for (int axis = s.rank() - 2; axis >= 0; --axis) {
    const int inner = order.back();
    bool joins = axis + 1 != s.mask_rank;
    s.for_each_form(
        [&](const Form& form) { joins = joins && continues(form, axis, inner, s.extents[inner]); });
    if (joins) {
      s.extents[inner] = s.extents[axis] * s.extents[inner];
    } else {
      order.push_back(axis);
    }
  }
  std::ranges::reverse(order);
  return keep_axes(std::move(s), order);
}

Statement tidy(Statement s, bool aliased) {
  s = drop_unit_axes(std::move(s));
  s = move_as_words(std::move(s));  // Before pruning, which could share a value with an index.
  s = treat_as_bits(std::move(s));
  s = prune_nodes(std::move(s));
  s = skip_idle_truths(std::move(s));  // After pruning, which gives equal truths one id.
  if (s.extents.empty()) s.extents = {1};
  if (!aliased) s = order_loops(std::move(s));  // Before coalescing, which joins only neighbours.
  return coalesce_axes(std::move(s));
}

}  // namespace

Statement with_axes(Statement s, const std::vector<int>& order) {
  return coalesce_axes(keep_axes(std::move(s), order));
}

Statement with_last_axis(Statement s, int axis) {
  std::vector<int> order(s.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return with_axes(std::move(s), order);
}

std::optional<Statement> with_parts_as_reals(const Statement& s) {
  const DType dtype = s.destination.dtype;
  if (!is_complex(dtype) || dtype.swapped || s.combine != Combine::Add || s.twins ||
      s.listing != Listing::None)
    return {};
  const std::vector<int> path = copied_nodes(s);
  const auto has_two_parts = [&](int id) {
    return s.nodes[id].op == Op::Constant && !s.nodes[id].bits[0].is(0);
  };
  if (path.empty() || is_shared(s, path) || std::ranges::any_of(path, has_two_parts)) return {};
  return coalesce_axes(drop_unit_axes(in_parts(s, path, component(dtype))));
}

Statement simplify(Statement s, bool aliased) {
  return tidy(expand_operations(std::move(s)), aliased);
}

Statement simplify_for_reading(Statement s, bool aliased) {
  return tidy(expand_operations(std::move(s), true), aliased);
}

}  // namespace indexjit
