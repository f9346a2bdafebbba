// Each thread's memory of its recent requests, which takes a warm call straight to its kernels.
#include <bit>
#include <cstring>

#include "runtime/inline_vector.h"
#include "runtime/prepared.h"
#include "runtime/settings.h"

namespace indexjit {
namespace {

constexpr int kSetBits = 7;
constexpr std::size_t kWays = 2;
/// Longer expressions are folded anew each time, which keeps the memo's memory small.
constexpr std::size_t kMaxRememberedTokens = 512;

using Word = std::uint64_t;
using Key = InlineVector<Word, 96>;

struct Slot {
  std::vector<Word> key;
  std::shared_ptr<Prepared> prepared;
};

struct Memo {
  std::uint64_t epoch = 0;
  std::array<std::array<Slot, kWays>, 1 << kSetBits> sets;  ///< The more recent way first.
};

void describe(const Operand& operand, Key& key) {
  const bool array = operand.traits.role == Role::Array;
  Word* words = key.extend(2 + (array ? 2 * operand.rank : 2));
  *words++ = std::bit_cast<Word>(operand.dtype);
  *words++ = operand.rank | Word{std::bit_cast<std::uint8_t>(operand.traits)} << 16 |
             static_cast<Word>(operand.device.type) << 24 |
             static_cast<Word>(operand.device.index) << 32;
  if (!array) std::memcpy(words, operand.bits, sizeof operand.bits);
  for (int axis = 0; axis < operand.rank; ++axis) {
    *words++ = operand.shape[axis];
    *words++ = operand.strides[axis];
  }
}

void describe(const Request& request, int position_lists, Key& key) {
  const std::span<const Token> tape =
      request.identity != 0 ? std::span<const Token>{} : request.tape;
  Word* words = key.extend(3 + 2 * tape.size());
  words[0] = static_cast<Word>(request.verb) | static_cast<Word>(request.duplicates) << 4 |
             static_cast<Word>(request.ordered) << 8 |
             static_cast<Word>(request.out != nullptr) << 9 |
             static_cast<Word>(request.dtype.has_value()) << 10 | tape.size() << 16 |
             static_cast<Word>(position_lists) << 32;
  words[1] = request.identity;
  words[2] = std::bit_cast<Word>(request.dtype.value_or(DType{}));
  if (!tape.empty()) std::memcpy(words + 3, tape.data(), tape.size_bytes());
  for (const Operand& operand : request.operands) describe(operand, key);
  if (request.out != nullptr) describe(*request.out, key);
}

std::size_t set_of(const Key& key) {
  Word hash = 0;
  for (const Word word : key) hash = std::rotl(hash, 7) + word;
  return (hash ^ hash >> 32) * driver::kHotMultiplier >> (64 - kSetBits);
}

bool holds(const Slot& slot, const Key& key) {
  return slot.key.size() == key.size() &&
         std::memcmp(slot.key.data(), key.data(), key.size() * sizeof(Word)) == 0;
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

}  // namespace

std::shared_ptr<Prepared> prepare(const Request& request, int position_lists) {
  Memo* memo = own_memo();
  if (memo == nullptr || request.tape.size() > kMaxRememberedTokens) {
    return prepare_afresh(request, position_lists);
  }
  Key key;
  describe(request, position_lists, key);
  auto& [recent, older] = memo->sets[set_of(key)];
  if (holds(recent, key)) [[likely]]
    return recent.prepared;
  if (!holds(older, key)) {
    std::shared_ptr<Prepared> prepared = prepare_afresh(request, position_lists);
    older.key.assign(key.begin(), key.end());
    older.prepared = std::move(prepared);
  }
  std::swap(recent, older);
  return recent.prepared;
}

}  // namespace indexjit
