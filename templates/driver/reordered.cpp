// The strategies that sum pieces of the update apart and then merge them, always in the same order.
#include "templates/driver/choose.h"
#include "templates/driver/support.h"

namespace indexjit::driver {
namespace {

/// A log holds one entry per this many positions; with more, summing in order is as fast.
constexpr int64_t kPositionsPerHotEntry = 64;
constexpr int64_t kPositionsPerRun = 8;
constexpr int64_t kSpareEntries = 128;
constexpr int kMaxLogs = 64;
constexpr int64_t kScoutedPositions = 128;
/// Comparing takes a few instructions for each key and vector; hashing, a dozen for each position.
constexpr int64_t kMaxCompared = 24;

/// `bytes` is a multiple of 16.
void fill_identity(char* memory, int64_t bytes, const Facts& facts) {
  auto low = static_cast<uint64_t>(facts.identity_low);
  for (int64_t size = facts.accumulator_size; size < 8; size *= 2) low |= low << (size * 8);
  const uint64_t pattern[2] = {
      low, facts.accumulator_size == 16 ? static_cast<uint64_t>(facts.identity_high) : low};
  for (int64_t at = 0; at < bytes; at += 16) __builtin_memcpy(memory + at, pattern, 16);
}

/// A piece that sums by key. Keys that find no room in the table get a new entry each time.
struct HotPiece : Piece {
  const Facts* facts;
  int64_t logged;
};

char* find_or_log(Piece* base, int64_t key) {
  auto& piece = *static_cast<HotPiece*>(base);
  constexpr int64_t kSlots = int64_t{1} << kHotTableBits;
  uint64_t slot = hash(key, kHotTableBits);
  for (; piece.table[slot].key != kNoKey; slot = (slot + 1) % kSlots) {
    if (piece.table[slot].key == key) return piece.table[slot].rows;
  }
  if (piece.logged == piece.high) return nullptr;
  const int64_t bytes = piece.copies * piece.width * piece.facts->accumulator_size;
  char* rows = piece.scratch + piece.logged * bytes;
  fill_identity(rows, bytes, *piece.facts);
  if (piece.logged < kSlots / 2) piece.table[slot] = {key, rows};
  piece.keys[piece.logged++] = key;
  return rows;
}

int64_t sum_by_key(Kernel hot, const Job& job, const Context& context, const Piece& share) {
  HotEntry table[1 << kHotTableBits];
  for (HotEntry& entry : table) entry.key = kNoKey;
  HotPiece piece{share, &job.facts, 0};
  piece.table = table;
  piece.miss = find_or_log;
  // The first positions show which keys are hot. If they are few, comparing beats hashing.
  piece.end = min(share.end, share.begin + kScoutedPositions);
  int64_t outcome = hot(&job, context.arrays, &piece);
  if (piece.logged <= kMaxCompared && job.facts.span <= int64_t{1} << 32) piece.few = piece.logged;
  piece.begin = piece.end;
  piece.end = share.end;
  if (outcome >= 0) outcome = hot(&job, context.arrays, &piece);
  return outcome < 0 ? outcome : piece.logged;
}

struct LogLayout {
  int64_t copies, width, capacity;
  int64_t key_bytes, bytes;  ///< Of one piece's log, whose keys come first.
};

LogLayout log_layout(const Facts& facts, Part part, int64_t pieces) {
  const bool hot = part == Part::Hot;
  // Either way an entry is a multiple of 16 bytes. Copies are taken in turn, so that an add needn't
  // wait for the one before; a wide row is slow enough without.
  const bool narrow = facts.width * facts.accumulator_size < kCacheLine;
  const int64_t copies = hot && narrow ? kHotLanes : 1;
  const int64_t width = narrow ? facts.width : round_up(facts.width, 16);
  const int64_t per_entry = max(hot ? kPositionsPerHotEntry : kPositionsPerRun, facts.run);
  const int64_t capacity = facts.positions / pieces / per_entry + kSpareEntries;
  const int64_t key_bytes = round_up(capacity * 8, kCacheLine);
  const int64_t log_bytes =
      key_bytes + round_up(capacity * copies * width * facts.accumulator_size, kCacheLine);
  return {copies, width, capacity, key_bytes, log_bytes};
}

/// Totals that are wider than the destination must all meet before they are rounded. That takes a
/// second copy of the entries, and room to sort their keys and addresses.
int64_t regrouping_bytes(const Facts& facts, const LogLayout& log, int64_t pieces) {
  if (facts.accumulator_size == facts.item_size) return 0;
  return pieces * log.capacity * (32 + log.copies * log.width * facts.accumulator_size);
}

/// Merges all entries of a key as the copies of one. `log(index)` gives each piece's log.
template <class Log>
void merge_by_key(Kernel merge, const Job& job, const Context& context, int64_t pieces, Log log,
                  char* room) {
  Piece group = log(0);
  const int64_t copies = group.copies;
  const int64_t bytes = copies * group.width * job.facts.accumulator_size;
  int64_t entries = 0;
  for (int64_t index = 0; index < pieces; ++index) entries += log(index).end;
  auto* keys = reinterpret_cast<int64_t*>(room);
  int64_t* addresses = keys + 2 * entries;
  for (int64_t index = 0, count = 0; index < pieces; ++index) {
    const Piece own = log(index);
    for (int64_t at = 0; at < own.end; ++at, ++count) {
      keys[count] = own.keys[at];
      addresses[count] = own.scratch + at * bytes - room;
    }
  }
  sort_by_key(keys, addresses, entries, job.facts.low, job.facts.span);
  group.end = 1;
  group.scratch = room + 32 * entries;
  for (int64_t first = 0, at = 0; first < entries; first = at) {
    for (; at < entries && keys[at] == keys[first]; ++at) {
      __builtin_memcpy(group.scratch + (at - first) * bytes, room + addresses[at], bytes);
    }
    group.keys = keys + first;
    group.copies = (at - first) * copies;
    merge(&job, context.arrays, &group);
  }
}

int64_t private_width(const Facts& facts) {
  return round_up(facts.span / facts.item_size, kCacheLine);
}

}  // namespace

int64_t private_bytes(const Facts& facts, int64_t copies) {
  return copies * private_width(facts) * facts.accumulator_size;
}

int64_t logged_bytes(const Facts& facts, Part part, int64_t pieces) {
  const LogLayout log = log_layout(facts, part, pieces);
  return pieces * log.bytes + regrouping_bytes(facts, log, pieces);
}

Status run_private(const Job& job, const Context& context, int64_t copies) {
  const Facts& facts = job.facts;
  const Kernel accumulate = kernel(job, context, Part::Private);
  const Kernel merge = kernel(job, context, Part::Merge);
  const int64_t elements = facts.span / facts.item_size;
  const int64_t width = private_width(facts);
  const int64_t bytes = private_bytes(facts, 1);
  const Scratch scratch(context, copies * bytes);
  if (scratch.data() == nullptr) return Status::NoMemory;

  // Slices never meet, so threads can share a single copy by them.
  const bool shared = copies == 1;
  const int64_t shares =
      shared ? min(useful_pieces(facts.cost, context.threads), facts.positions / facts.slice)
             : copies;
  if (shared) fill_identity(scratch.data(), bytes, facts);
  const int64_t outcome = for_each(context, shares, [&](int64_t index) {
    Piece piece = cut(facts.positions, shares, index, shared ? facts.slice : kCacheLine);
    piece.low = facts.low;
    piece.scratch = scratch.data() + (shared ? 0 : index * bytes);
    if (!shared) fill_identity(piece.scratch, bytes, facts);
    return accumulate(&job, context.arrays, &piece);
  });
  if (outcome < 0) return Status::Failed;

  constexpr int64_t kCostPerByte = 30;
  const int64_t pieces = useful_pieces(copies * bytes * kCostPerByte, context.threads);
  int64_t key = facts.low;
  return status_of(for_each(context, pieces, [&](int64_t index) {
    const Piece columns = cut(elements, pieces, index, kCacheLine);
    Piece piece{.end = 1,
                .low = columns.begin,
                .high = columns.end,
                .keys = &key,
                .scratch = scratch.data(),
                .copies = copies,
                .width = width,
                .destination = context.arrays[facts.destination]};
    return merge(&job, context.arrays, &piece);
  }));
}

Status run_logged(const Job& job, const Context& context, Part part, int64_t pieces,
                  bool& overflowed) {
  const Facts& facts = job.facts;
  const Kernel accumulate = kernel(job, context, part);
  const Kernel merge = kernel(job, context, Part::Merge);
  const LogLayout log = log_layout(facts, part, pieces);
  const Scratch scratch(context, logged_bytes(facts, part, pieces));
  if (scratch.data() == nullptr) return Status::NoMemory;
  const auto attach_log = [&](Piece piece, int64_t index) {
    piece.keys = reinterpret_cast<int64_t*>(scratch.data() + index * log.bytes);
    piece.scratch = scratch.data() + index * log.bytes + log.key_bytes;
    piece.copies = log.copies;
    piece.width = log.width;
    return piece;
  };

  int64_t logged[kMaxLogs];
  const int64_t outcome = for_each(context, pieces, [&](int64_t index) {
    Piece piece = attach_log(cut(facts.positions, pieces, index, kCacheLine), index);
    piece.low = facts.low;
    piece.high = log.capacity;
    return logged[index] = part == Part::Hot ? sum_by_key(accumulate, job, context, piece)
                                             : accumulate(&job, context.arrays, &piece);
  });
  overflowed = outcome == kOverflow;
  if (outcome < 0) return Status::Failed;

  const auto filled_log = [&](int64_t index) {
    Piece piece = attach_log({.end = logged[index], .high = facts.width}, index);
    piece.destination = context.arrays[facts.destination];
    return piece;
  };
  if (regrouping_bytes(facts, log, pieces) != 0) {
    merge_by_key(merge, job, context, pieces, filled_log, scratch.data() + pieces * log.bytes);
    return Status::Ok;
  }
  for (int64_t index = 0; index < pieces; ++index) {
    Piece piece = filled_log(index);
    merge(&job, context.arrays, &piece);
  }
  return Status::Ok;
}

}  // namespace indexjit::driver
