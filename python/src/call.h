// One call from Python: its operands, its result, and the GIL.
#pragma once

#include "python/src/operands.h"
#include "python/src/results.h"
#include "python/src/streams.h"
#include "runtime/api/recipe.h"

namespace indexjit::python {

class PythonCall final : public Host {
 public:
  PythonCall() {}  // NOLINT(modernize-use-equals-default): that would zero the storage.
  [[gnu::always_inline]] ~PythonCall() = default;

  /// Adds the next operand. The caller keeps `object` alive.
  void add(PyObject* object, bool literal = false) {
    Operand& operand = *operands_.extend(1);
    reader_.read(object, operand);
    if (literal) operand.traits.literal = true;
    objects_.push_back(object);
  }
  void add(nb::object object, bool literal) { add(reader_.keep(std::move(object)), literal); }
  /// Adds an operand that has no Python object.
  void add(const Operand& operand) {
    operands_.push_back(operand);
    objects_.push_back(nullptr);
  }
  /// Adds all of a recipe's operands. The caller keeps both alive.
  void add_recipe(const Recipe& recipe, const nb::list& arguments);
  [[nodiscard]] std::span<const Operand> operands() const { return operands_; }
  /// Null for an operand that has none.
  [[nodiscard]] PyObject* object(std::size_t slot) const { return objects_[slot]; }

  /// Whether an operand has no elements to read; see tracing.h.
  [[nodiscard]] bool is_traced() const { return reader_.saw_traced(); }
  /// Whether autograd must record the call.
  [[nodiscard]] bool needs_graph() const;
  [[nodiscard]] PyObject* out_object() const { return out_object_; }

  /// Null if `object` is null or None.
  const Operand* set_out(PyObject* object);

  /// Executes the request, and returns the new array, `out`, or the array written in place; for a
  /// derivative, or for lines that return several, a tuple. It is a node of autograd's graph if an
  /// operand needs a gradient, and goes through the host's operator if anything traces it.
  nb::object run(const Request& request);
  /// The same, whatever needs a gradient. For lines it is a tuple of all that they write and give.
  nb::object run_plainly(const Request& request);
  /// The same, with a tuple in every case.
  nb::object run_for_tuple(const Request& request);

  /// Calls `act(host)`, and has the GIL again afterwards.
  template <class Act>
  void with_host(Act act) {
    if (is_traced()) [[unlikely]]
      refuse_traced();
    try {
      act(*this);
    } catch (const std::exception&) {
      take_gil();
      if (device_work_) finish_device_work(true);
      throw;
    }
    take_gil();
    if (device_work_) [[unlikely]]
      finish_device_work(false);
  }

  /// Makes a new result NumPy's, whatever its array's library.
  bool numpy_result = false;
  /// If not null, the array whose library all new results belong to.
  PyObject* result_like = nullptr;
  Postfix tokens;  ///< For a request whose tokens nothing else holds.

 private:
  [[nodiscard]] bool has_tensor() const;
  /// The place of the operand that the request writes in place, or -1.
  static std::int64_t written_slot(const Request& request);
  /// The same for any number of them.
  static std::vector<int> written_slots(const Request& request);
  [[nodiscard]] bool converts_values(const Request& request) const;
  nb::object run_converting(const Request& request);
  nb::object run_with_tensors(const Request& request);
  nb::object run_watched(const Request& request);
  nb::object run_joining_graph(const Request& request);
  [[nodiscard]] bool suits_one_node(const Request& request) const;
  [[noreturn]] static void refuse_traced();
  /// The arrays that the request writes, which are operands or `out`.
  [[nodiscard]] InlineVector<PyObject*, 4> written_by(const Request& request) const;
  /// Raises unless its library lets the array be written, and tells whether it is a tensor.
  bool check_written(PyObject* array, Operand& operand);
  nb::object result_in(int buffer);
  char* allocate_result(const NewArray& array) override;
  void will_take_long() override;
  [[nodiscard]] bool uses_openmp() const override { return has_tensor(); }
  void* stream(Device device) override;
  void take_gil() {
    if (released_ != nullptr) [[unlikely]]
      restore_thread();
  }
  void restore_thread();
  void finish_device_work(bool failed);

  OperandReader reader_;
  InlineVector<Operand, 8> operands_;
  InlineVector<PyObject*, 8> objects_;
  PyObject* out_object_ = nullptr;
  Operand out_;
  Allocated result_;  ///< The latest new array.
  int result_buffer_ = -1;
  std::vector<std::pair<int, Allocated>> earlier_results_;
  std::unique_ptr<DeviceWork> device_work_;  ///< From when a stream is first asked for.
  PyThreadState* released_ = nullptr;
};

}  // namespace indexjit::python
