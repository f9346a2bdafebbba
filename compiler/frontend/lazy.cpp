#include "compiler/frontend/lazy.h"

#include <algorithm>
#include <utility>

namespace indexjit {

int Lazy::absorb(Lazy other) {
  const int shift = static_cast<int>(nodes.size());
  for (Node& node : other.nodes) {
    node.for_each_input([&](int& input) { input += shift; });
    nodes.push_back(std::move(node));
  }
  return other.root + shift;
}

int Lazy::absorb_at(Lazy other, std::span<const Form> images) {
  const int shift = static_cast<int>(nodes.size());
  const int its_presence = other.present;
  const int its_root = absorb(std::move(other));
  for (Node& node : std::span(nodes).subspan(shift)) {
    if (!node.form.axes.empty()) node.form = substitute(node.form, images);
  }
  if (its_presence >= 0) present = list().both(present, its_presence + shift);
  return its_root;
}

void Lazy::tidy() {
  std::vector<int*> kept{&root, &present, &excess};
  for (int& guard : guards) kept.push_back(&guard);
  std::erase_if(kept, [](const int* id) { return *id < 0; });
  std::vector<bool> wanted(nodes.size());
  for (const int* id : kept) wanted[*id] = true;
  const std::vector<int> ids = merge_equal_nodes(nodes, with_inputs(nodes, std::move(wanted)));
  for (int* id : kept) *id = ids[*id];
}

Lazy Lazy::computed(int new_root) && {
  root = new_root;
  plain = writable = excess_shows = false;
  known.reset();
  limit.reset();
  return std::move(*this);
}

Lazy converted(Lazy lazy, DType dtype) {
  const int root = lazy.converted(lazy.root, dtype);
  return std::move(lazy).computed(root);
}

int Lazy::converted(int id, DType dtype) {
  const DType from = native(nodes[id].dtype);
  dtype = native(dtype);
  if (from == dtype) return id;
  if (from.kind == Kind::Opaque || dtype.kind == Kind::Opaque) {
    fail(ErrorKind::Type, "cannot cast ", from, " to ", dtype, ": non-numeric types must match");
  }
  // PyTorch rounds an integer twice on the way to a bfloat16.
  if (lineage.torch() && dtype.kind == Kind::BFloat && is_integer(from)) id = list().cast(id, f32);
  return list().cast(id, dtype);
}

void Lazy::remap(std::span<const Form> images, Shape new_shape) {
  for (Node& node : nodes) {
    if (!node.form.axes.empty()) node.form = substitute(node.form, images);
  }
  shape = std::move(new_shape);
}

int Lazy::guarded(int id) {
  for (const int guard : guards) {
    id = add({.op = Op::Guard, .dtype = nodes[id].dtype, .a = id, .b = guard});
  }
  guards.clear();
  return id;
}

Lazy constant(const Literal& literal, DType dtype, bool torch) {
  Lazy lazy;
  const bool by_float = torch && dtype.kind == Kind::BFloat;
  const Element element = convert(literal, by_float ? f32 : native(dtype));
  lazy.list().constant(by_float ? cast(element, f32, dtype) : element, dtype);
  lazy.nodes[0].operand = literal.origin;
  if (literal.kind == Kind::Int) lazy.known = literal.saturated();
  return lazy;
}

Lazy constant(const Int& number, const Lineage& lineage) {
  Lazy lazy{.lineage = lineage, .known = number, .scalar = true};
  lazy.list().number(number);
  return lazy;
}

}  // namespace indexjit
