// One request on its way through the runtime, with the temporary arrays that it needs.
#pragma once

#include <forward_list>

#include "runtime/inline_vector.h"
#include "runtime/prepared.h"

namespace indexjit {

/// The C-ordered result of a request that the runtime makes for itself.
class Temporary final : public Host {
 public:
  /// With `keep_in_parent`, the memory is `parent`'s result; otherwise this object owns it.
  explicit Temporary(Host& parent, bool keep_in_parent = false);

  char* allocate_result(const NewArray& array) override;
  void will_take_long() override { parent_.will_take_long(); }
  void* stream(Device device) override { return parent_.stream(device); }

  [[nodiscard]] const Operand& operand() const { return operand_; }

 private:
  Host& parent_;
  bool keep_in_parent_;
  std::shared_ptr<void> memory_;
  Extents shape_, strides_;
  Operand operand_;
};

class Call {
 public:
  /// Prepares the request. Where that needs a mask's positions, it lists them.
  Call(const Request& request, Host& host);

  /// With the lists of positions among its operands.
  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] Prepared& prepared() const { return *prepared_; }
  /// The address of each operand, and then of the destination if it exists already.
  [[nodiscard]] char* const* arrays() const { return arrays_.data(); }

  /// Whether the memory of `operand`, which the statement reads, meets the destination's.
  [[nodiscard]] bool overlaps(const Footprint& operand) const;
  /// Runs the statement, which must not overlap its destination.
  void run() { run(host_); }

 private:
  struct Masks {
    Request request;
    std::vector<Operand> operands;
    std::forward_list<Temporary> positions;
  };

  void bind_arrays();
  void list_positions();
  void run(Host& host);
  template <class Launch>
  void run_with(Host& host);

  const Request* request_;
  Host& host_;
  std::shared_ptr<Prepared> prepared_;
  InlineVector<char*, 12> arrays_;
  std::unique_ptr<Masks> masks_;
};

/// Raises unless `out` has room for exactly the `length` rows that a mask selects.
void check_length(const Operand& out, std::int64_t length);

}  // namespace indexjit
