// What the C++, C and Python layers hand to the runtime, and what they can ask of it.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "compiler/frontend/fold.h"
#include "indexjit/view.h"

namespace indexjit {

/// Borrows its memory, shape and strides, which must stay as they are during the call.
struct Operand {
  char* data = nullptr;
  const std::int64_t* shape = nullptr;
  const std::int64_t* strides = nullptr;  ///< In bytes.
  DType dtype{};
  std::uint16_t rank = 0;
  Traits traits{};
  Device device{};
  std::int64_t bits[2] = {};  ///< A scalar's value; see `Role`.
};

struct Request {
  std::span<const Token> postfix;
  /// If not 0, a number that no other tokens have, which spares hashing these.
  std::uint64_t identity = 0;
  std::span<const Operand> operands;
  std::span<const std::string> names{};  ///< Of the first operands, for messages.
  Verb verb = Verb::Get;
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
  bool copy = false;              ///< A write goes to a new copy of the target's array.
  bool any_order = false;         ///< As in `Source`. It is heeded on the CPU.
  bool sparse_gradients = false;  ///< Likewise, on any device.
  bool all_results = false;       ///< As in `Source`.
  bool checks_again = false;      ///< Likewise.
  bool as_on_device = false;      ///< For `explain`: arrays on the CPU get the stages of CUDA.
  const Operand* out = nullptr;
  std::optional<DType> dtype{};
  /// With any, the operands go on with the upstreams or tangents of each.
  std::span<const Transform> transforms{};
};

/// A dense array for the host to allocate.
struct NewArray {
  DType dtype;
  std::span<const std::int64_t> shape;
  std::span<const std::int64_t> strides{};  ///< In bytes; empty for C order.
  std::size_t bytes;
  Device device;
  int origin;   ///< The operand whose library it belongs to, or -1.
  int buffer;   ///< Its number, by which `Needs::results` knows it.
  bool zeroed;  ///< Never set for a device.
};

/// The caller's side of a call.
class Host {
 public:
  /// Called once for each new result. It raises if there is no memory.
  virtual char* allocate_result(const NewArray& array) = 0;
  /// The call is about to compile, or to run for long; Python lets go of the GIL.
  virtual void will_take_long() {}
  /// Whether the arrays' library runs its own operations on OpenMP's threads.
  [[nodiscard]] virtual bool uses_openmp() const { return false; }

  /// The stream that work on a CUDA device joins. Asked at the start, before any long work.
  virtual void* stream(Device /*device*/) {
    return resources != nullptr ? resources->stream : nullptr;
  }

  const Resources* resources = nullptr;

 protected:
  ~Host() = default;
};

void execute(const Request& request, Host& host);

struct Description {
  DType dtype;
  Extents shape{};
  int origin;
};

/// The type of the first result that is returned. Only what shapes depend on is read; with
/// `count_last` false, a last mask isn't either, and the first extent is its largest possible.
Description describe(const Request& request, Host& host, bool count_last = true);

/// What a request gives and takes, by the numbers of its buffers. The operands are the first.
struct Needs {
  std::vector<int> results;                    ///< As in `Pipeline`.
  std::vector<std::pair<int, int>> row_lists;  ///< Likewise.
  std::vector<int> origins;  ///< For each result, the operand that decides its library, or -1.
  std::vector<int> loaded;   ///< The operands whose elements are read, in ascending order.
};

/// Reads no array.
Needs needs_of(const Request& request);

/// Compiles what `execute` would need.
void precompile(const Request& request, Host& host);

/// For any verb but `Get`, `has_values` false means that the tokens hold the target alone.
std::string explain(const Request& request, Host& host, const ExplainOptions& options,
                    bool has_values = true);

}  // namespace indexjit
