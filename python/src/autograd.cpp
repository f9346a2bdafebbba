#include "python/src/autograd.h"

#include <algorithm>

#include "python/src/tensors.h"

namespace indexjit::python {
namespace {

bool contains(std::span<const int> slots, int slot) {
  return std::ranges::find(slots, slot) != slots.end();
}

bool needs_gradient(const PythonCall& call, int slot) {
  const Operand& operand = call.operands()[slot];
  return operand.traits.torch && call.object(slot) != nullptr &&
         (is_inexact(operand.dtype) || operand.dtype.kind == Kind::Opaque) &&
         requires_gradient(call.object(slot));
}

/// An array of another library has no version counter, so a later change would go unnoticed.
nb::object private_copy(const Operand& operand, PyObject* object) {
  if (object != nullptr && operand.traits.literal) return nb::borrow(object);
  PythonCall call;
  object != nullptr ? call.add(object) : call.add(operand);
  const Token whole = Token::operand(0);
  return call.run({.postfix = {&whole, 1}, .operands = call.operands()});
}

/// One call's request and operands, for as long as its backward pass may run. It holds no tensor:
/// autograd saves those that will be read, and of the others the types are enough.
class GradientNode {
 public:
  GradientNode(PythonCall& call, const Request& request, std::vector<Transform> transforms,
               std::span<const int> loaded)
      : forward_call_(&call),
        forward_request_(&request),
        postfix_(request.postfix.begin(), request.postfix.end()),
        transforms_(std::move(transforms)),
        request_(backward_request(request, transforms_)),
        operands_(request.operands.begin(), request.operands.end()),
        copies_(operands_.size()) {
    request_.postfix = postfix_;
    for (const Operand& operand : operands_) {
      layouts_.insert(layouts_.end(), operand.shape, operand.shape + operand.rank);
      layouts_.insert(layouts_.end(), operand.strides, operand.strides + operand.rank);
    }
    const std::int64_t* layout = layouts_.data();
    for (int slot = 0; slot < std::ssize(operands_); ++slot) {
      Operand& operand = operands_[slot];
      if (contains(loaded, slot) && operand.traits.torch) {
        saved_.push_back(slot);
      } else if (contains(loaded, slot)) {
        copies_[slot] = private_copy(operand, call.object(slot));
      }
      operand.data = nullptr;
      operand.shape = layout;
      operand.strides = layout + operand.rank;
      layout += std::ptrdiff_t{2} * operand.rank;
    }
  }

  /// The forward request's, without its operands and names.
  static Request backward_request(Request request, std::span<const Transform> transforms) {
    request.names = {};
    request.out = nullptr;
    request.transforms = transforms;
    return request;
  }

  [[nodiscard]] std::span<const int> saved() const { return saved_; }
  [[nodiscard]] std::span<const int> wanted() const { return transforms_.back().wanted; }

  /// Only while the call that made the node is under way.
  nb::object forward() {
    if (forward_call_ == nullptr) internal_error("a forward pass can run only once");
    return std::exchange(forward_call_, nullptr)->run_plainly(*forward_request_);
  }
  void end_forward() { forward_call_ = nullptr; }

  /// Like any call, this joins the graph if gradients are enabled, which gives every higher order.
  [[nodiscard]] nb::object backward(const nb::tuple& saved, const nb::tuple& upstreams) const {
    PythonCall call;
    std::size_t next = 0;
    for (int slot = 0; slot < std::ssize(operands_); ++slot) {
      if (next < saved_.size() && saved_[next] == slot) {
        call.add(saved[next++].ptr());
      } else if (copies_[slot]) {
        call.add(copies_[slot].ptr(), true);
      } else {
        call.add(operands_[slot]);
      }
    }
    for (const nb::handle upstream : upstreams)
      call.add(upstream.is_none() ? Py_False : upstream.ptr());
    Request request = request_;
    // A gradient that is to be differentiated in turn stays dense.
    request.sparse_gradients =
        transforms_.size() == 1 && asks_for_sparse_gradient(postfix_) && !is_grad_enabled();
    request.operands = call.operands();
    return call.run(request);
  }

 private:
  PythonCall* forward_call_;
  const Request* forward_request_;
  Postfix postfix_;
  std::vector<Transform> transforms_;
  Request request_;
  std::vector<Operand> operands_;  ///< Without their memory.
  Extents layouts_;
  std::vector<nb::object> copies_;
  std::vector<int> saved_;
};

nb::object tuple_of(const PythonCall& call, std::span<const int> slots) {
  nb::object objects = own(PyTuple_New(std::ssize(slots)));
  for (std::size_t at = 0; at < slots.size(); ++at) {
    PyTuple_SET_ITEM(objects.ptr(), at, Py_NewRef(call.object(slots[at])));
  }
  return objects;
}

}  // namespace

std::vector<int> gradient_operands(const PythonCall& call) {
  std::vector<int> slots;
  for (int slot = 0; slot < std::ssize(call.operands()); ++slot) {
    if (needs_gradient(call, slot)) slots.push_back(slot);
  }
  return slots;
}

nb::object run_with_gradient(PythonCall& call, const Request& request,
                             std::span<PyObject* const> written) {
  std::vector<Transform> transforms(request.transforms.begin(), request.transforms.end());
  const auto count = static_cast<int>(request.operands.size());
  std::vector<int>& wanted =
      transforms.emplace_back(Transform{.arguments = count, .wanted = gradient_operands(call)})
          .wanted;
  const Needs needs = needs_of(GradientNode::backward_request(request, transforms));
  // A tensor that no result depends on, such as the array of `grad`, is no input of the node.
  for (std::size_t at = wanted.size(); at-- > 0;) {
    if (needs.results[at] < 0) wanted.erase(wanted.begin() + static_cast<std::ptrdiff_t>(at));
  }
  const bool into_out = request.out != nullptr;
  if (into_out &&
      (!wanted.empty() || (request.out->traits.torch && requires_gradient(written[0])))) {
    fail(ErrorKind::Runtime,
         "a call with out= has no gradient, but one is required: use torch.no_grad() or detach()");
  }
  if (wanted.empty()) return call.run_plainly(request);

  const nb::object node = nb::inst_alloc(nb::type<GradientNode>());
  auto* own = new (nb::inst_ptr<GradientNode>(node))
      GradientNode(call, request, std::move(transforms), needs.loaded);
  nb::inst_mark_ready(node);
  // An exception's traceback can keep the node alive, but not this call.
  const std::unique_ptr<GradientNode, void (*)(GradientNode*)> ending(
      own, [](GradientNode* each) { each->end_forward(); });
  nb::list destinations;
  for (PyObject* array : written) destinations.append(nb::handle(array));
  static std::atomic<PyObject*> record;
  return imported(record, "indexjit.torch._autograd", "record")(
      node, tuple_of(call, own->wanted()), tuple_of(call, own->saved()), destinations);
}

void add_autograd(nb::module_& module) {
  nb::class_<GradientNode>(module, "GradientNode")
      .def("forward", &GradientNode::forward)
      .def("backward", &GradientNode::backward);
}

}  // namespace indexjit::python
