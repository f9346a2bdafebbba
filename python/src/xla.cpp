// Nothing here touches Python.
#include "python/src/xla.h"

#include <forward_list>
#include <map>

#include "runtime/api/dlpack_types.h"
#include "runtime/api/recipe.h"
#include "runtime/system/memory.h"

namespace indexjit::xla {
namespace {

constexpr DType float8(int dlpack_code) { return tagged(1, 1, dlpack_code); }

/// By XLA's numbers.
constexpr std::pair<int, DType> kTypes[] = {
    {1, boolean},      {2, i8},           {3, i16},        {4, i32},         {5, i64},
    {6, u8},           {7, u16},          {8, u32},        {9, u64},         {10, f16},
    {11, f32},         {12, f64},         {15, c64},       {16, bf16},       {18, c128},
    {19, kFloat8E5M2}, {20, kFloat8E4M3}, {23, float8(9)}, {24, float8(13)}, {25, float8(11)},
    {28, float8(8)},   {29, float8(7)},   {33, float8(14)}};

DType dtype_of(const Buffer& buffer) {
  const auto* found = std::ranges::find(kTypes, buffer.dtype, &std::pair<int, DType>::first);
  if (found == std::end(kTypes))
    fail(ErrorKind::Type, "XLA's element type ", buffer.dtype, " is not supported");
  return found->second;
}

std::size_t bytes_of(const Buffer& buffer) {
  std::size_t bytes = dtype_of(buffer).size;
  for (const std::int64_t extent : std::span(buffer.shape, buffer.rank)) bytes *= extent;
  return bytes;
}

std::string_view attribute(const Attributes& attributes, std::string_view name) {
  const auto view = [](const Text& text) { return std::string_view(text.bytes, text.length); };
  for (std::int64_t at = 0; at < attributes.count; ++at) {
    if (view(*attributes.names[at]) == name && attributes.kinds[at] == kTextAttribute)
      return view(*static_cast<const Text*>(attributes.values[at]));
  }
  fail(ErrorKind::Value, "the call lacks the attribute '", name, "'");
}

struct Known {
  Recipe recipe;
  std::vector<int> written;
};

const Known& known_by(std::string_view key) {
  constexpr std::size_t kMostKept = 256;
  thread_local std::map<std::string, Known, std::less<>> recipes;
  if (const auto found = recipes.find(key); found != recipes.end()) return found->second;
  if (recipes.size() == kMostKept) recipes.clear();
  const Recipe recipe = recipe_from_key(key);
  return recipes.emplace(key, Known{recipe, recipe.written()}).first->second;
}

class XlaCall final : public Host {
 public:
  explicit XlaCall(const CallFrame& frame)
      : arguments_(frame.arguments.items, frame.arguments.count),
        results_(frame.results.items, frame.results.count),
        known_(known_by(attribute(frame.attributes, "key"))),
        carriers_(attribute(frame.attributes, "carriers")),
        jax_(attribute(frame.attributes, "x64") == "1" ? Jax::Wide : Jax::Narrow) {}

  void run() {
    require(carriers_.size() == arguments_.size() && known_.written.size() <= results_.size());
    InlineVector<Operand, 8> given;
    for (std::size_t at = 0; at < arguments_.size(); ++at)
      given.push_back(operand_of(*arguments_[at], carriers_[at]));
    for (std::size_t at = 0; at < known_.written.size(); ++at)
      require(given[known_.written[at]].data == results_[at]->data || bytes_of(*results_[at]) == 0);
    InlineVector<Operand, 8> operands;
    known_.recipe.lay_out(given, operands);
    Request request = known_.recipe.request(operands, false);
    request.checks_again = true;
    Needs needs = needs_of(request);
    for (const int slot : needs.loaded) require(operands[slot].data != &blank_);
    buffers_ = std::move(needs.results);
    require(buffers_.size() == results_.size());
    execute(request, *this);
  }

 private:
  static void require(bool holds) {
    if (!holds) fail(ErrorKind::Value, "XLA's buffers don't match the call");
  }

  Operand operand_of(const Buffer& buffer, char carrier) {
    Operand operand{.data = static_cast<char*>(buffer.data),
                    .dtype = dtype_of(buffer),
                    .traits = {.jax = jax_}};
    std::span<const std::int64_t> shape(buffer.shape, buffer.rank);
    require(carrier == 'a' || !shape.empty());
    if (carrier == 'b') {
      shape = shape.subspan(1);
      operand.data = &blank_;
    }
    if (carrier == 'w') {
      shape = shape.first(shape.size() - 1);
      operand.dtype.size = 8;
    }
    check_rank(shape.size());
    std::int64_t* strides = strides_.emplace_front(shape.size()).data();
    std::int64_t bytes = operand.dtype.size;
    for (std::size_t axis = shape.size(); axis-- > 0;)
      strides[axis] = std::exchange(bytes, bytes * std::max<std::int64_t>(shape[axis], 1));
    operand.shape = shape.data();
    operand.strides = strides;
    operand.rank = static_cast<std::uint16_t>(shape.size());
    return operand;
  }

  char* allocate_result(const NewArray& array) override {
    const Buffer& result = *results_[std::ranges::find(buffers_, array.buffer) - buffers_.begin()];
    require(bytes_of(result) == array.bytes);
    static char nothing = 0;  // An empty buffer may have no address.
    if (array.bytes == 0) return &nothing;
    adopt_block(result.data, array.bytes, array.zeroed);
    return static_cast<char*>(result.data);
  }

  std::span<Buffer* const> arguments_, results_;
  const Known& known_;
  std::string_view carriers_;
  Jax jax_;
  char blank_ = 0;  ///< The address of every argument that has come without its elements.
  std::forward_list<Extents> strides_;
  std::vector<int> buffers_;  ///< The pipeline's, for each result.
};

void* error(const CallFrame& frame, int code, const char* message) {
  NewError described{
      .head = {.size = offsetof(NewError, code) + sizeof(int), .extensions = nullptr},
      .message = message,
      .code = code};
  return frame.api->create_error(&described);
}

}  // namespace

void* handle_call(CallFrame* frame) noexcept {
  if (Extension* first = frame->head.extensions;
      first != nullptr && first->type == kMetadataExtension) {
    Metadata& metadata = *reinterpret_cast<MetadataExtension*>(first)->metadata;
    // The oldest version that has all that we use.
    metadata.version = {
        .head = {.size = sizeof(Version), .extensions = nullptr}, .major = 0, .minor = 1};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    XlaCall(*frame).run();
    return nullptr;
  } catch (const Error& failure) {
    const ErrorKind kind = failure.kind();
    return error(*frame,
                 kind == ErrorKind::Index    ? kOutOfRange
                 : kind == ErrorKind::Memory ? kResourceExhausted
                                             : kInvalidArgument,
                 failure.what());
  } catch (const std::exception& failure) {
    return error(*frame, kResourceExhausted, failure.what());
  }
}

}  // namespace indexjit::xla
