// Runs requests. Copies, overlap and zeroing are all reduced to further plain requests.
#include <algorithm>

#include "runtime/call.h"
#include "runtime/cpu_launch.h"
#include "runtime/cuda/launch.h"

namespace indexjit {
namespace {

/// Evaluates a part of the request's tape into `result`.
void evaluate(const Request& request, std::span<const Token> expression, Temporary& result) {
  execute({.tape = expression, .operands = request.operands, .names = request.names}, result);
}

/// out[...] = value, where the value is the operand after `out` or the integer 0.
void assign(const Operand& out, const Operand* value, Host& host) {
  const std::array tape{Token::operand(0),
                        value != nullptr ? Token::operand(1) : Token::integer(0)};
  const std::array operands{out, value != nullptr ? *value : out};
  execute({.tape = tape, .operands = operands, .verb = Verb::Set}, host);
}

void write_to_copy(Request request, Host& host) {
  // A tape that starts with anything else is no chain, which folding reports.
  Temporary copy(host, true);
  if (request.tape[0].type == Token::Type::Operand) {
    evaluate(request, request.tape.first(1), copy);
    request.out = &copy.operand();
  }
  Call(request, host).run();
}

void read_through_temporary(Request request, Host& host) {
  const Operand& out = *std::exchange(request.out, nullptr);
  Temporary result(host);
  execute(request, result);
  if (out.rank > 0) check_length(out, result.operand().shape[0]);
  assign(out, &result.operand(), host);
}

/// Evaluates the values first, which takes memory of the update's size, and copies the index
/// arrays that the write could change.
void write_from_temporaries(Request request, const std::vector<int>& overlapping, Host& host) {
  const std::size_t split = expression_start(request.tape, request.tape.size());
  const auto uses = [](std::span<const Token> tokens, int slot) {
    return std::ranges::any_of(
        tokens, [&](const Token& t) { return t.type == Token::Type::Operand && t.value == slot; });
  };
  Tape tape(request.tape.begin(), request.tape.end());
  std::vector<Operand> operands(request.operands.begin(), request.operands.end());
  std::forward_list<Temporary> temporaries;
  const auto stage = [&](std::span<const Token> expression) {
    evaluate(request, expression, temporaries.emplace_front(host));
    operands.push_back(temporaries.front().operand());
    return Token::operand(operands.size() - 1);
  };
  const std::span<const Token> values = request.tape.subspan(split);
  if (std::ranges::any_of(overlapping, [&](int slot) { return uses(values, slot); })) {
    tape.resize(split);
    tape.push_back(stage(values));
  }
  for (const int slot : overlapping) {
    if (!uses(std::span(tape).subspan(1), slot)) continue;
    const Token original = Token::operand(slot);
    const Token copy = stage({&original, 1});
    operands.back().traits.torch = operands[slot].traits.torch;
    for (Token& token : std::span(tape).subspan(1)) {
      if (token.type == original.type && token.value == slot) token = copy;
    }
  }
  request.tape = tape;
  request.identity = 0;
  request.operands = operands;
  Call(request, host).run();
}

[[gnu::noinline]] void execute_overlapping(const Request& request, const Call& call, Host& host) {
  if (request.verb == Verb::Get || request.verb == Verb::Grad)
    return read_through_temporary(request, host);
  std::vector<int> overlapping;
  for (const Footprint& operand : call.prepared().read) {
    if (call.overlaps(operand)) overlapping.push_back(operand.slot);
  }
  write_from_temporaries(request, overlapping, host);
}

/// Calls `use` with the launch that suits the call's device.
auto with_launch(const Call& call, Host& host, auto use) {
  Prepared& prepared = call.prepared();
  return prepared.device.type == DeviceType::Cuda
             ? use(CudaLaunch(call.request(), prepared, host, call.arrays()))
             : use(CpuLaunch(call.request(), prepared, host, call.arrays()));
}

}  // namespace

void execute(const Request& request, Host& host) {
  if (request.copy) return write_to_copy(request, host);
  Call call(request, host);
  for (const Footprint& operand : call.prepared().read) {
    if (call.overlaps(operand)) [[unlikely]]
      return execute_overlapping(request, call, host);
  }
  if (request.verb == Verb::Grad && request.out != nullptr) assign(*request.out, nullptr, host);
  call.run();
}

Description describe(const Request& request, Host& host, bool count_last) {
  const Call call(request, host);
  Prepared& prepared = call.prepared();
  Description description{prepared.folded.dtype, prepared.shape, prepared.folded.origin};
  if (prepared.count && count_last) {
    description.shape[0] = with_launch(call, host, [](auto&& launch) { return launch.count(); });
  }
  return description;
}

void precompile(const Request& request, Host& host) {
  const Call call(request, host);
  with_launch(call, host, [](auto&& launch) { launch.precompile(); });
}

}  // namespace indexjit
