// Each thread's memory of its recent requests, which takes a warm call straight to its kernels.
#include <bit>

#include "runtime/call/routine.h"
#include "runtime/system/settings.h"

namespace indexjit {
namespace {

constexpr int kSetBits = 7;
constexpr std::size_t kWays = 2;
/// Longer expressions are folded anew each time, which keeps the memo's memory small.
constexpr std::size_t kMaxRememberedTokens = 2048;

using Word = std::uint64_t;

struct Slot {
  std::vector<Word> key;
  LocalPointer<Routine> routine;
};

struct Memo {
  std::uint64_t epoch = 0;
  std::array<std::array<Slot, kWays>, 1 << kSetBits> sets;  ///< The more recent way first.
  Slot* latest = sets[0].data();
};

// A request's key is a list of words, which a warm call compares without ever storing them. `take`
// gets each in turn, and stops the list by returning false. No key is the start of another.

[[gnu::always_inline]] inline bool list_key(const Operand& operand, auto& take) {
  const Word kind = operand.rank | Word{std::bit_cast<std::uint16_t>(operand.traits)} << 16 |
                    static_cast<Word>(operand.device.type) << 32 |
                    Word{static_cast<std::uint16_t>(operand.device.index)} << 48;
  if (!take(kind) || !take(std::bit_cast<Word>(operand.dtype))) return false;
  if (operand.traits.role != Role::Array) return take(operand.bits[0]) && take(operand.bits[1]);
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (!take(operand.shape[axis]) || !take(operand.strides[axis])) return false;
  }
  return true;
}

[[gnu::always_inline]] inline bool list_key(const Request& request, auto take) {
  const std::span<const Token> postfix =
      request.identity != 0 ? std::span<const Token>{} : request.postfix;
  const Word kind =
      static_cast<Word>(request.verb) | static_cast<Word>(request.duplicates) << 4 |
      static_cast<Word>(request.ordered) << 8 | static_cast<Word>(request.out != nullptr) << 9 |
      static_cast<Word>(request.dtype.has_value()) << 10 | postfix.size() << 16 |
      static_cast<Word>(request.copy) << 11 | static_cast<Word>(request.any_order) << 12 |
      static_cast<Word>(request.sparse_gradients) << 13 |
      static_cast<Word>(request.as_on_device) << 14 | static_cast<Word>(request.all_results) << 15 |
      static_cast<Word>(request.checks_again) << 3 | request.transforms.size() << 40;
  if (!take(kind) || !take(request.identity) || !take(request.operands.size())) return false;
  if (request.dtype && !take(std::bit_cast<Word>(*request.dtype))) return false;
  for (const auto& [how, arguments, wanted] : request.transforms) {
    if (!take(static_cast<Word>(how) << 60 | static_cast<Word>(arguments) << 32 | wanted.size()))
      return false;
    for (const int operand : wanted) {
      if (!take(operand)) return false;
    }
  }
  for (const Token& token : postfix) {
    const auto [head, value] = std::bit_cast<std::array<Word, 2>>(token);
    if (!take(head) || !take(value)) return false;
  }
  for (const Operand& operand : request.operands) {
    if (!list_key(operand, take)) return false;
  }
  return request.out == nullptr || list_key(*request.out, take);
}

std::size_t set_of(const Request& request) {
  Word hash = 0;
  list_key(request, [&](Word word) {
    hash = std::rotl(hash, 7) + word;
    return true;
  });
  return (hash ^ hash >> 32) * cpu::kHashMultiplier >> (64 - kSetBits);
}

[[gnu::always_inline]] inline bool holds(const Slot& slot, const Request& request) {
  return !slot.key.empty() && list_key(request, [known = slot.key.data()](Word word) mutable {
    return *known++ == word;
  });
}

Slot new_slot(const Request& request) {
  Slot slot{.routine = LocalPointer<Routine>::make(request)};
  slot.key.reserve(32);
  list_key(request, [&](Word word) {
    slot.key.push_back(word);
    return true;
  });
  return slot;
}

/// Null once the thread has begun to exit.
Memo* own_memo() {
  thread_local Memo* memo = nullptr;
  thread_local bool exiting = false;
  const std::uint64_t epoch = settings_epoch.load(std::memory_order_relaxed);
  if (memo != nullptr && memo->epoch == epoch) [[likely]]
    return memo;
  if (exiting) return nullptr;
  struct Owner {
    std::unique_ptr<Memo> owned;
    ~Owner() {
      memo = nullptr;
      exiting = true;
    }
  };
  thread_local Owner owner;
  owner.owned = std::make_unique<Memo>(epoch);
  return memo = owner.owned.get();
}

[[gnu::hot, gnu::noinline]] Slot& find_slot(Memo& memo, const Request& request) {
  auto& set = memo.sets[set_of(request)];
  const auto found =
      std::ranges::find_if(set, [&](const Slot& slot) { return holds(slot, request); });
  if (found == set.end()) set.back() = new_slot(request);
  if (found != set.begin()) std::swap(set.front(), set.back());
  return set.front();
}

}  // namespace

[[gnu::hot]] LocalPointer<Routine> find_routine(const Request& request) {
  Memo* memo = own_memo();
  if (memo == nullptr || request.postfix.size() > kMaxRememberedTokens) {
    return LocalPointer<Routine>::make(request);
  }
  if (!holds(*memo->latest, request)) [[unlikely]]
    memo->latest = &find_slot(*memo, request);
  return memo->latest->routine;
}

}  // namespace indexjit
