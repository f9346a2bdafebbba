// The strategies that share out what is independent whatever the indices are: leading axes, and
// columns.
#include "templates/cpu/run.h"
#include "templates/cpu/schedule.h"
#include "templates/cpu/streaming.h"

namespace indexjit::cpu {
namespace {

/// Threads that write shorter runs of memory than this share many of their cache lines.
constexpr int64_t kMinRunBytes = 4096;
/// More bands than threads pay only if each is this wide.
constexpr int64_t kWideBandBytes = 256;

Status run_columns(const Job& job, const Context& context, int64_t bands, Traffic traffic) {
  const Kernel direct = kernel(job, context, Part::Direct);
  bands = clamp(row_bytes(job.facts) / kMinBandBytes, 1, bands);
  return status_of(for_each(context, bands, [&](int64_t index) -> int64_t {
    Piece piece{.end = job.facts.positions, .traffic = traffic};
    take_band(job, context, bands, index, piece);
    return piece.first_column == piece.last_column ? 0 : direct(&job, context.arrays, &piece);
  }));
}

}  // namespace

[[gnu::hot]] Status run_direct(const Job& job, const Context& context, Traffic traffic) {
  const Facts& facts = job.facts;
  if (facts.positions == 0) return Status::Ok;
  const Kernel direct = kernel(job, context, Part::Direct);
  if (facts.tile != 0) return run_tiled(direct, job, context, {.piece = {.traffic = traffic}});
  const int64_t wanted = useful_pieces(facts.cost, context);
  const bool streams = traffic == Traffic::Streamed && can_stream(facts);
  if (wanted == 1 && !streams) {
    Piece all{.end = facts.positions, .traffic = traffic};
    return status_of(direct(&job, context.arrays, &all));
  }
  // Pieces of whole cache lines, unless that leaves too few.
  const bool narrow = facts.slice == 1 && facts.positions >= wanted * kCacheLine;
  const int64_t group = facts.slice * facts.abreast;
  const int64_t whole = facts.positions / context.threads >= group ? group : facts.slice;
  const int64_t unit = narrow ? kCacheLine : whole;
  // In a transposed destination, each column is a run of memory that pieces would cut up.
  const bool short_runs =
      facts.key_span / wanted < kMinRunBytes && facts.key_span <= facts.span / facts.width;
  if (facts.slice == 1 && allows(facts, Strategy::Columns) &&
      (short_runs || facts.positions < context.threads) &&
      row_bytes(facts) >= context.threads * kMinBandBytes) {
    const int64_t each = max(min(row_bytes(facts) / kWideBandBytes, wanted) / context.threads, 1);
    return run_columns(job, context, min(each * context.threads, wanted), traffic);
  }
  const int64_t pieces = min(wanted, divide_up(facts.positions, whole));
  return status_of(for_each(context, pieces, [&](int64_t index) {
    Piece piece = cut(facts.positions, pieces, index, unit);
    piece.traffic = traffic;
    return streams ? run_streamed(direct, job, context, piece)
                   : direct(&job, context.arrays, &piece);
  }));
}

Status run_tiled(Kernel kernel, const Job& job, const Context& context, const SumPiece& whole) {
  const Facts& facts = job.facts;
  const int64_t pieces = useful_pieces(facts.cost, context);
  const int64_t tiles = divide_up(facts.width, facts.tile);
  const int64_t bands = min(pieces, tiles);
  const int64_t shares = min(pieces / bands, facts.positions / facts.slice);
  return status_of(for_each(context, bands * shares, [&](int64_t index) -> int64_t {
    const int64_t band = index % bands;
    SumPiece own = whole;
    own.piece = cut(facts.positions, shares, index / bands, facts.slice);
    own.piece.traffic = whole.piece.traffic;
    for (int64_t tile = tiles * band / bands; tile < tiles * (band + 1) / bands; ++tile) {
      own.piece.first_column = tile * facts.tile;
      own.piece.last_column = own.piece.first_column + facts.tile;
      if (kernel(&job, context.arrays, &own.piece) < 0) return kFailed;
    }
    return 0;
  }));
}

void take_band(const Job& job, const Context& context, int64_t bands, int64_t index, Piece& piece) {
  const Facts& facts = job.facts;
  // Bands meet at the edge of a cache line of the first row, and so usually of every row.
  const int64_t line = kCacheLine / facts.item_size;
  const auto start = reinterpret_cast<uintptr_t>(context.arrays[facts.destination]) + facts.key_low;
  const int64_t lead = static_cast<int64_t>(start % kCacheLine) / facts.item_size;
  const auto edge = [&](int64_t band) {
    const int64_t even = facts.width / bands * band + facts.width % bands * band / bands;
    return band == bands ? facts.width
           : band == 0   ? 0
                         : clamp((even + lead) / line * line - lead, 0, facts.width);
  };
  piece.first_column = edge(index);
  piece.last_column = edge(index + 1);
}

Status run_directly(const Attempt& attempt) {
  if (check_before_writing(attempt.job, attempt.context) != Status::Ok) return Status::Failed;
  return run_direct(attempt.job, attempt.context, attempt.traffic);
}

Status run_in_columns(const Attempt& attempt) {
  if (check_before_writing(attempt.job, attempt.context) != Status::Ok) return Status::Failed;
  return run_columns(attempt.job, attempt.context, attempt.choice.pieces, attempt.traffic);
}

}  // namespace indexjit::cpu
