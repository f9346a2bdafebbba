#include "runtime/call.h"

#include "compiler/ir/error.h"
#include "runtime/cpu_launch.h"
#include "runtime/cuda/launch.h"
#include "runtime/memory.h"

namespace indexjit {

Temporary::Temporary(Host& parent, bool keep_in_parent)
    : parent_(parent), keep_in_parent_(keep_in_parent) {
  resources = parent.resources;
}

char* Temporary::allocate_result(const NewArray& array) {
  shape_.assign(array.shape.begin(), array.shape.end());
  for (const Int& stride : dense_strides(Shape(shape_.begin(), shape_.end()), array.dtype.size)) {
    strides_.push_back(stride.value());
  }
  if (!keep_in_parent_) {
    memory_ =
        array.device.type == DeviceType::Cuda
            ? cuda::allocate_scratch(resources, array.device, stream(array.device), array.bytes)
            : allocate_shared(resources, array.bytes, array.zeroed);
  }
  operand_ = {
      .data = keep_in_parent_ ? parent_.allocate_result(array) : static_cast<char*>(memory_.get()),
      .shape = shape_.data(),
      .strides = strides_.data(),
      .dtype = array.dtype,
      .rank = static_cast<std::uint16_t>(shape_.size()),
      .traits = Traits{.literal = true},
      .device = array.device};
  return operand_.data;
}

Call::Call(const Request& request, Host& host)
    : request_(&request), host_(host), prepared_(prepare(request, 0)) {
  bind_arrays();
  if (prepared_->folded.needs_positions) [[unlikely]]
    list_positions();
}

void Call::bind_arrays() {
  const Request& request = *request_;
  arrays_.truncate(0);
  char** array = arrays_.extend(request.operands.size() + 1);
  for (const Operand& operand : request.operands) *array++ = operand.data;
  *array =
      request.out != nullptr ? request.out->data : request.operands[prepared_->folded.origin].data;
}

void Call::list_positions() {
  masks_ = std::make_unique<Masks>(
      *request_, std::vector(request_->operands.begin(), request_->operands.end()));
  for (int listed = 1; prepared_->folded.needs_positions; ++listed) {
    Temporary& positions = masks_->positions.emplace_front(host_);
    run(positions);
    masks_->operands.push_back(positions.operand());
    masks_->request.operands = masks_->operands;
    request_ = &masks_->request;
    prepared_ = prepare(*request_, listed);
    bind_arrays();
  }
}

bool Call::overlaps(const Footprint& operand) const {
  const auto address = [&](std::size_t slot, std::int64_t offset) {
    return reinterpret_cast<std::uintptr_t>(arrays_[slot]) + offset;
  };
  const Footprint& written = prepared_->written;
  const std::size_t destination = arrays_.size() - 1;
  return written.low < written.high &&
         address(operand.slot, operand.low) < address(destination, written.high) &&
         address(destination, written.low) < address(operand.slot, operand.high);
}

void Call::run(Host& host) {
  if (prepared_->device.type == DeviceType::Cuda) [[unlikely]]
    return run_with<CudaLaunch>(host);
  run_with<CpuLaunch>(host);
}

template <class Launch>
void Call::run_with(Host& host) {
  const Request& request = *request_;
  Prepared& prepared = *prepared_;
  const Folded& folded = prepared.folded;
  const bool fresh =
      request.verb == Verb::Get || request.verb == Verb::Grad || folded.needs_positions;
  const bool allocates = fresh && (request.out == nullptr || folded.needs_positions);
  NewArray result{folded.dtype,    prepared.shape, prepared.bytes,
                  prepared.device, folded.origin,  false};
  char*& destination = arrays_[arrays_.size() - 1];
  Launch launch(request, prepared, host, arrays_.data());
  if (!prepared.count) {
    result.zeroed = request.verb == Verb::Grad;
    if (allocates) destination = launch.allocate_result(result);
    return launch.run(fresh || request.copy);
  }
  InlineVector<std::int64_t, 8> shape;
  shape.append(prepared.shape);
  shape[0] = launch.count();
  if (allocates) {
    result.shape = shape;
    result.bytes = shape[0] == 0 ? 0 : prepared.bytes / prepared.shape[0] * shape[0];
    destination = host.allocate_result(result);
  } else {
    check_length(*request.out, shape[0]);
  }
  launch.compact();
}

void check_length(const Operand& out, std::int64_t length) {
  if (out.shape[0] != length) {
    fail(ErrorKind::Value, "out has length ", out.shape[0], ", but the mask selects ", length);
  }
}

}  // namespace indexjit
