#include "templates/cpu/merge.h"

#include "templates/cpu/schedule.h"

namespace indexjit::cpu {
namespace {

/// Picoseconds to merge an entry, and more for each byte of its totals.
constexpr int64_t kMergeCost = 1500, kMergedByteCost = 30;

int64_t count_entries(const SumPiece* logs, int64_t pieces) {
  int64_t entries = 0;
  for (int64_t index = 0; index < pieces; ++index) entries += logs[index].piece.end;
  return entries;
}

/// Merges all entries of a key as the copies of one.
void merge_by_key(Kernel merge, const Job& job, const Context& context, int64_t pieces,
                  const SumPiece* logs, char* room) {
  SumPiece group = logs[0];
  const int64_t copies = group.copies;
  const int64_t bytes = copies * group.width * job.facts.accumulator_size;
  const int64_t entries = count_entries(logs, pieces);
  auto* keys = reinterpret_cast<int64_t*>(room);
  int64_t* addresses = keys + 2 * entries;
  for (int64_t index = 0, count = 0; index < pieces; ++index) {
    for (int64_t at = 0; at < logs[index].piece.end; ++at, ++count) {
      keys[count] = logs[index].piece.keys[at];
      addresses[count] = reinterpret_cast<intptr_t>(logs[index].totals + at * bytes);
    }
  }
  sort_by_key(keys, addresses, entries, job.facts.low);
  group.piece.end = 1;
  group.totals = room + 32 * entries;
  for (int64_t first = 0, at = 0; first < entries; first = at) {
    for (; at < entries && keys[at] == keys[first]; ++at) {
      __builtin_memcpy(group.totals + (at - first) * bytes,
                       reinterpret_cast<const char*>(addresses[at]), bytes);
    }
    group.piece.keys = keys + first;
    group.copies = (at - first) * copies;
    merge(&job, context.arrays, &group.piece);
  }
}

/// Whether no log has a key below the last of an earlier one, given that each ascends.
bool follow_each_other(const SumPiece* logs, int64_t pieces) {
  int64_t previous = kNoKey;
  for (int64_t index = 0; index < pieces; ++index) {
    const Piece& log = logs[index].piece;
    if (log.end == 0) continue;
    if (log.keys[0] < previous) return false;
    previous = log.keys[log.end - 1];
  }
  return true;
}

/// In sorted logs, only the first and the last entry can share their key with another. This merges
/// all the others, on several threads, and leaves those two in each log.
void merge_inner_entries(Kernel merge, const Job& job, const Context& context, int64_t pieces,
                         SumPiece* logs) {
  const int64_t bytes = logs[0].copies * logs[0].width * job.facts.accumulator_size;
  const int64_t cost = count_entries(logs, pieces) * (kMergeCost + bytes * kMergedByteCost);
  const int64_t tasks = min(useful_pieces(cost, context), pieces);
  for_each(context, tasks, [&](int64_t task) {
    for (int64_t index = pieces * task / tasks; index < pieces * (task + 1) / tasks; ++index) {
      SumPiece& log = logs[index];
      const int64_t last = log.piece.end - 1;
      if (last < 2) continue;
      SumPiece inner = log;
      inner.piece.begin = 1;
      inner.piece.end = last;
      merge(&job, context.arrays, &inner.piece);
      log.piece.keys[1] = log.piece.keys[last];
      __builtin_memcpy(log.totals + bytes, log.totals + last * bytes, bytes);
      log.piece.end = 2;
    }
    return 0;
  });
}

}  // namespace

int64_t regrouping_bytes(const Facts& facts, int64_t totals_in_entry, int64_t entries) {
  if (facts.accumulator_size == facts.item_size) return 0;
  return round_up(entries * (32 + totals_in_entry * facts.accumulator_size), kCacheLine);
}

bool ascends(const Piece& log) {
  bool ascending = true;
  for (int64_t at = 1; at < log.end; ++at) ascending &= log.keys[at - 1] < log.keys[at];
  return ascending;
}

Status merge_logs(Kernel merge, const Job& job, const Context& context, int64_t pieces,
                  SumPiece* logs, bool each_ascends) {
  const Facts& facts = job.facts;
  const bool sorted = each_ascends && follow_each_other(logs, pieces);
  const int64_t left = min(count_entries(logs, pieces), sorted ? 2 * pieces : INT64_MAX);
  const Scratch room(context, regrouping_bytes(facts, logs[0].copies * logs[0].width, left));
  if (room.data() == nullptr) return Status::NoMemory;
  if (sorted) merge_inner_entries(merge, job, context, pieces, logs);
  if (facts.accumulator_size != facts.item_size) {
    merge_by_key(merge, job, context, pieces, logs, room.data());
    return Status::Ok;
  }
  for (int64_t index = 0; index < pieces; ++index) merge(&job, context.arrays, &logs[index].piece);
  return Status::Ok;
}

}  // namespace indexjit::cpu
