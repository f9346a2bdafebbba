#include "compiler/frontend/lists.h"

namespace indexjit {
namespace {

Access flat_access(const Folding& folding, NodeList& nodes, int buffer, int position) {
  const OperandType& type = folding.type_of(buffer);
  return {.operand = buffer,
          .dtype = type.dtype,
          .form = {
              .lookups = {{nodes.trusted_lookup(position, product(type.shape)), type.dtype.size}}}};
}

}  // namespace

DType type_below(const Int& bound) { return bound.value_or(INT64_MAX) <= INT32_MAX ? i32 : i64; }

Lazy stretch_of(int buffer, DType dtype, const Int& first, Shape shape) {
  Lazy lazy{.shape = std::move(shape)};
  Form form = identity_form({.shape = lazy.shape, .strides = {dtype.size}});
  form.constant = first * dtype.size;
  lazy.list().load({.operand = buffer, .dtype = dtype, .form = std::move(form)});
  return lazy;
}

int running_totals(Folding& folding, Lazy list) {
  const Int length = list.shape[0];
  const int buffer = folding.add_scratch(i64, {length + 1}, "offsets");
  folding.store(std::move(list), buffer);
  // The last entry has no value yet, and takes no part in any total that is kept.
  folding.store(folding.load(buffer), buffer, {.listing = Listing::Scan});
  return buffer;
}

int sort_positions(Folding& folding, Lazy keys, const Int& bound) {
  const int buffer = folding.add_scratch(i64, {product(keys.shape)}, "order");
  NodeList nodes = keys.list();
  const int key = nodes.proven_lookup(keys.root, bound);
  Store store{
      .destination = {.operand = buffer, .dtype = i64, .form = {.lookups = {{key, i64.size}}}},
      .value = key,
      .listing = Listing::Sort};
  folding.add_stage(std::move(keys), std::move(store));
  return buffer;
}

int element_at(const Folding& folding, NodeList& nodes, int buffer, int position) {
  return nodes.load(flat_access(folding, nodes, buffer, position));
}

Lazy gathered(const Folding& folding, int buffer, Lazy positions) {
  NodeList nodes = positions.list();
  const int element = element_at(folding, nodes, buffer, positions.root);
  return std::move(positions).computed(element);
}

int stored(Folding& folding, Lazy lazy, const char* purpose) {
  const int buffer = folding.add_scratch(lazy.dtype(), lazy.shape, purpose);
  folding.store(std::move(lazy), buffer);
  return buffer;
}

int extreme_of(Folding& folding, Lazy lazy, Combine how, Element start, bool measures) {
  const int buffer = folding.add_scratch(lazy.dtype(), {}, "extreme");
  folding.fill(buffer, start);
  Store store{.combine = how,
              .destination = {.operand = buffer, .dtype = native(lazy.dtype())},
              .value = lazy.root,
              .condition = lazy.present,
              .measures = measures};
  folding.add_stage(std::move(lazy), std::move(store));
  return buffer;
}

void scatter(Folding& folding, int buffer, Lazy positions, Lazy values) {
  NodeList nodes = positions.list();
  Store store{.destination = flat_access(folding, nodes, buffer, positions.root)};
  store.value = positions.converted(positions.absorb(std::move(values)), store.destination.dtype);
  folding.add_stage(std::move(positions), std::move(store));
}

Lazy take_flat(Folding& folding, Lazy lazy, int first, int rank, Lazy positions) {
  const Shape taken(lazy.shape.begin() + first, lazy.shape.begin() + first + rank);
  Shape shape(lazy.shape.begin(), lazy.shape.begin() + first);
  shape.push_back(positions.shape[0]);
  shape.insert(shape.end(), lazy.shape.begin() + first + rank, lazy.shape.end());
  folding.place(positions, shape, first);

  std::vector<Form> images;
  const Shape strides = dense_strides(taken, 1);
  NodeList nodes = positions.list();
  for (int axis = 0; axis < lazy.rank(); ++axis) {
    const int within = axis - first;
    if (within < 0 || within >= rank) {
      images.push_back({.axes = {{within < 0 ? axis : axis - rank + 1, 1}}});
      continue;
    }
    int coordinate = positions.root;
    if (within + 1 < rank)
      coordinate = nodes.apply(Op::FloorDivide, coordinate, nodes.number(strides[within]));
    if (within > 0) coordinate = nodes.apply(Op::Modulo, coordinate, nodes.number(taken[within]));
    images.push_back({.lookups = {{nodes.trusted_lookup(coordinate, taken[within]), 1}}});
  }
  forget_checks(lazy.nodes);  // Some elements may be left out.
  positions.lineage = lazy.lineage;
  positions.void_fill = lazy.void_fill;
  const int root = positions.absorb_at(std::move(lazy), images);
  return std::move(positions).computed(root);
}

}  // namespace indexjit
