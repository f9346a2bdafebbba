#include "templates/cuda/host/launcher.h"

#include "templates/cuda/launch.h"

namespace indexjit::cuda {
namespace {

using Item = unsigned long long;
using Status = Outcome::Status;

constexpr Result kInvalidValue = 1, kNotFound = 500;
constexpr int64_t kDigits = int64_t{1} << kDigitBits;
constexpr int64_t kUnrolledBlock = int64_t{kBlock} * kUnroll;
/// A block of a compaction copies about this many groups of lanes at most.
constexpr int64_t kCompactShare = 4 * int64_t{kMaskTile};

/// By long division, since 128-bit division would need the compiler's run-time library.
Divisor divisor(int64_t number) {
  const auto value = static_cast<uint64_t>(number > 0 ? number : 1);
  const auto shift = static_cast<uint64_t>(bits_below(number));
  uint64_t rest = (uint64_t{1} << shift) - value;
  uint64_t quotient = 0;
  for (int place = 63; place >= 0 && rest != 0; --place) {
    rest *= 2;
    if (rest < value) continue;
    rest -= value;
    quotient |= uint64_t{1} << place;
  }
  return {value, quotient + 1, shift};
}

/// Where a job's buffers lie in the workspace, after the two status words.
struct Buffers {
  Buffers(const Outline& outline, const Choice& choice) {
    const Skeleton skeleton = choice.variant.skeleton;
    if (choice.empty) return;
    if (skeleton == Skeleton::Count || skeleton == Skeleton::Compact ||
        skeleton == Skeleton::Totals) {
      counts = take(8 * (divide_up(outline.positions, kMaskTile) + 1));
    } else if (skeleton == Skeleton::Claim) {
      items[0] = take(8 * (choice.keys.count + 1));
    } else if (skeleton == Skeleton::Bins) {
      const int64_t blocks = divide_up(outline.positions * outline.width, choice.tile);
      counts = take(8 * blocks);
      totals[0] = take(kBinBytes * blocks);
    } else if (choice.sorts()) {
      for (int64_t& buffer : items) buffer = take(8 * outline.positions);
      counts = take(8 * kDigits * (divide_up(outline.positions, kSortTile) + 1));
    }
    if (skeleton != Skeleton::Narrow && skeleton != Skeleton::Wide) return;
    // Each log is shorter than the one before, so two buffers serve them all.
    int64_t entries = outline.positions;
    for (int64_t& buffer : totals) {
      entries = entries > choice.tile ? 2 * divide_up(entries, choice.tile) : 0;
      buffer = take(entries * outline.width * outline.accumulator_size);
    }
  }

  int64_t take(int64_t bytes) {
    const int64_t start = size;
    size += divide_up(bytes, 256) * 256;
    return start;
  }

  int64_t size = 256;
  int64_t items[2] = {}, totals[2] = {}, counts = 0;
};

/// The launches of one job. After a driver error in `outcome` it does nothing.
class Sequence {
 public:
  // NOLINTNEXTLINE(*-member-init): only the start of `parameters_` is used.
  Sequence(const Job& job, const Context& context, Outcome& outcome, bool reports)
      : job_(job),
        outline_(job.outline()),
        context_(context),
        outcome_(outcome),
        choice_(choose(job, context.arrays, context.warp)),
        buffers_(outline_, choice_) {
    if (choice_.empty) return;
    const bool vectors = choice_.variant.alignment == Alignment::Vectors;
    groups_ = vectors ? outline_.width / outline_.lanes : outline_.width;
    parameters_.launch = {.count = outline_.positions,
                          .first = 0,
                          .width = outline_.width,
                          .groups = divisor(groups_),
                          .tile = choice_.tile,
                          .low = choice_.keys.low,
                          .unit = divisor(choice_.keys.unit),
                          .keys = choice_.keys.count,
                          .skipped_key = outline_.skips != 0 ? choice_.keys.count : 0,
                          .position_bits = choice_.position_bits,
                          .zeroed = context.clear != 0 && outline_.serial == 0 ? 1 : 0,
                          .status = reports ? buffer<Item>(0) : nullptr,
                          .items = buffer<Item>(buffers_.items[0]),
                          .next_items = buffer<Item>(buffers_.items[1]),
                          .counts = buffer<long long>(buffers_.counts),
                          .totals = buffer<char>(buffers_.totals[1]),
                          .next_totals = buffer<char>(buffers_.totals[0])};
    bind(Layout(job));
  }

  [[nodiscard]] bool empty() const { return choice_.empty; }

  void run() {
    if (empty()) return;
    Launch& launch = parameters_.launch;
    switch (choice_.variant.skeleton) {
      case Skeleton::Direct:
      case Skeleton::Atomic: return over_groups(0);
      case Skeleton::Check: return start(0, divide_up(launch.count, kUnrolledBlock));
      case Skeleton::Count: return total_tiles();
      case Skeleton::Compact: return compact_mask();
      case Skeleton::Totals: total_tiles(); return start(2, launch.tile);
      case Skeleton::Claim: return claim();
      case Skeleton::Bins: return fill_bins();
      default: break;
    }
    if (choice_.key_bits + choice_.position_bits > 64) {
      outcome_.status = Status::TooLarge;
      return;
    }
    start(0, divide_up(launch.count, kUnrolledBlock));
    sort();
    if (choice_.variant.skeleton == Skeleton::Order)
      return start(1, divide_up(launch.count, kBlock));
    if (choice_.variant.skeleton != Skeleton::Ordered) return reduce_runs();
    start(1, divide_up(launch.count * groups_, kBlock));
  }

  void check_alone(int64_t position) {
    parameters_.launch.first = position;
    parameters_.launch.count = 1;
    run();
  }

  /// Where a count leaves its total.
  [[nodiscard]] const long long* length() const {
    return parameters_.launch.counts + divide_up(outline_.positions, kMaskTile);
  }

 private:
  template <class T>
  [[nodiscard]] T* buffer(int64_t offset) const {
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(context_.workspace) + offset);
  }

  /// Each list has one spare word, since the kernel's arrays can't be empty.
  void bind(const Layout& layout) {
    uint64_t* word = parameters_.words;
    for (int64_t axis = 0; axis < outline_.rank; ++axis) {
      const Divisor extent = axis > 0 ? divisor(layout.extents[axis]) : Divisor{};
      *word++ = extent.value;
      *word++ = extent.multiplier;
      *word++ = extent.shift;
    }
    const AccessOutline* access = layout.accesses;
    for (int64_t at = 0; at < outline_.accesses; ++at, access = Layout::next(access)) {
      *word++ = reinterpret_cast<uintptr_t>(context_.arrays[access->array]);
    }
    *word++ = 0;
    for (int64_t at = 0; at < outline_.arguments; ++at) *word++ = layout.arguments[at];
    *word = 0;
  }

  void start(Variant variant, int entry, int64_t blocks, unsigned threads = kBlock) {
    if (outcome_.error != 0) return;
    void* const function = context_.resolve(context_.user, &job_, variant, entry);
    void* parameter = &parameters_;
    outcome_.error = function == nullptr ? kNotFound
                     : blocks > INT32_MAX
                         ? kInvalidValue
                         : context_.api->launch(function, blocks, 1, 1, threads, 1, 1, 0,
                                                context_.stream, &parameter, nullptr);
  }
  void start(int entry, int64_t blocks) { start(choice_.variant, entry, blocks); }

  void over_groups(int entry) {
    parameters_.launch.count = outline_.positions * groups_;
    if (outline_.serial != 0) return start(choice_.variant, entry, 1, 1);
    const int64_t blocks = divide_up(parameters_.launch.count, kUnrolledBlock);
    start(entry, blocks < INT32_MAX ? blocks : INT32_MAX);
  }

  void total_tiles() {
    parameters_.launch.tile = divide_up(outline_.positions, kMaskTile);
    start(0, parameters_.launch.tile);
    start(1, 1);
  }

  void compact_mask() {
    const int64_t rows = outline_.positions < kMaskTile ? outline_.positions : kMaskTile;
    parameters_.launch.tile = divide_up(rows * groups_, kCompactShare);
    start(0, divide_up(outline_.positions, kMaskTile) * parameters_.launch.tile);
  }

  void claim() {
    if (outcome_.error != 0) return;
    outcome_.error = context_.api->fill_async(parameters_.launch.items, 0, 8 * choice_.keys.count,
                                              context_.stream);
    start(0, divide_up(outline_.positions, kBlock));
    over_groups(1);
  }

  void fill_bins() {
    Launch& launch = parameters_.launch;
    launch.totals = launch.next_totals;
    launch.count = outline_.positions * outline_.width;
    const int64_t blocks = divide_up(launch.count, launch.tile);
    start(0, blocks);
    launch.count = blocks;
    start(1, launch.keys * launch.width);
  }

  template <class T>
  static void swap(T& a, T& b) {
    const T first = a;
    a = b;
    b = first;
  }

  void sort() {
    constexpr Variant kSort{Skeleton::Sort, Alignment::Elements};
    Launch& launch = parameters_.launch;
    launch.tile = divide_up(launch.count, kSortTile);
    for (int64_t done = 0; done < choice_.key_bits; done += kDigitBits) {
      launch.first = choice_.position_bits + done;
      start(kSort, 0, launch.tile);
      start(kSort, 1, kDigits);
      start(kSort, 2, launch.tile);
      swap(launch.items, launch.next_items);
    }
  }

  void reduce_runs() {
    Launch& launch = parameters_.launch;
    launch.tile = choice_.tile;
    const int64_t threads = choice_.variant.skeleton == Skeleton::Wide ? groups_ : context_.warp;
    for (int entry = 1;; entry = 2) {
      const int64_t tiles = divide_up(launch.count, launch.tile);
      if (tiles == 1) launch.next_items = nullptr;
      start(entry, divide_up(tiles * threads, kBlock));
      if (tiles == 1) return;
      launch.count = 2 * tiles;
      swap(launch.items, launch.next_items);
      swap(launch.totals, launch.next_totals);
    }
  }

  const Job& job_;
  const Outline& outline_;
  const Context& context_;
  Outcome& outcome_;
  const Choice choice_;
  const Buffers buffers_;
  int64_t groups_ = 1;
  struct {
    Launch launch;
    uint64_t words[kMaxParameterWords - sizeof(Launch) / 8];
  } parameters_;
};

void fill(const Context& context, Outcome& outcome, void* memory, int byte, int64_t bytes) {
  if (outcome.error == 0)
    outcome.error = context.api->fill_async(memory, byte, bytes, context.stream);
}

void reset_status(const Context& context, Outcome& outcome) {
  fill(context, outcome, context.workspace, 0xff, 2 * sizeof(Item));
}

void download(const Context& context, Outcome& outcome, void* to, const void* from, size_t bytes) {
  if (outcome.error == 0)
    outcome.error = context.api->download_async(to, from, bytes, context.stream);
}

/// Waits for the stream, and tells whether a kernel has reported a failure.
bool has_failed(const Context& context, Outcome& outcome) {
  Item status[2] = {kNoFailure, 0};
  download(context, outcome, status, context.workspace, sizeof status);
  const Result waited = context.api->synchronize_stream(context.stream);
  if (outcome.error == 0) outcome.error = waited;
  outcome.position = static_cast<int64_t>(status[0]);
  outcome.index = status[1];
  return outcome.error == 0 && status[0] != kNoFailure;
}

void run_checks(const Job& job, const Context& context, Outcome& outcome, bool covered_too) {
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    if (covered_too || check->covered == 0) Sequence(*check, context, outcome, true).run();
  }
}

/// Waits, and after a failure runs the checks one by one to find the first that fails.
bool passes(const Job& job, const Context& context, Outcome& outcome) {
  if (!has_failed(context, outcome)) return outcome.error == 0;
  outcome.status = Status::Failed;
  for (const Job* check = job.next_check; check != nullptr; check = check->next_check) {
    Sequence sequence(*check, context, outcome, true);
    reset_status(context, outcome);
    sequence.run();
    if (!has_failed(context, outcome)) continue;
    reset_status(context, outcome);
    sequence.check_alone(outcome.position);
    if (has_failed(context, outcome)) outcome.check = check;
    break;
  }
  return false;
}

Outcome finished(Outcome outcome) {
  if (outcome.error != 0) outcome.status = Status::DriverError;
  return outcome;
}

}  // namespace

int64_t workspace_size(const Job& job, const Job* counter, char* const* arrays, int64_t warp) {
  const Job& sized = counter != nullptr ? *counter : job;
  const int64_t size = Buffers(sized.outline(), choose(sized, arrays, warp)).size;
  return size == 256 && job.next_check == nullptr && counter == nullptr ? 0 : size;
}

int64_t workspace_bound(const Job& job, int64_t warp, bool exact) {
  const Outline& outline = job.outline();
  if (exact) return Buffers(outline, choose(job, nullptr, warp)).size;
  int64_t most = 0;
  for (int number = 0; number < kSkeletons; ++number) {
    const auto skeleton = static_cast<Skeleton>(number);
    if ((outline.skeletons & bit(skeleton)) == 0) continue;
    const int64_t size = Buffers(outline, largest_choice(outline, skeleton)).size;
    if (size > most) most = size;
  }
  return most;
}

Outcome run(const Job& job, const Context& context) {
  Outcome outcome;
  const bool checked = job.next_check != nullptr;
  // A fresh destination needs no pass of its own for the checks that the job makes anyway.
  const bool checks_last = checked && context.fresh != 0;
  Sequence sequence(job, context, outcome, checks_last);
  if (checked) {
    reset_status(context, outcome);
    run_checks(job, context, outcome, !checks_last || sequence.empty());
    if (!checks_last && !passes(job, context, outcome)) return finished(outcome);
  }
  if (context.clear != 0) {
    fill(context, outcome, context.arrays[Layout(job).accesses->array], 0, context.clear);
  }
  sequence.run();
  if (checks_last) passes(job, context, outcome);
  return finished(outcome);
}

Outcome count(const Job& job, const Job& counter, const Context& context) {
  Outcome outcome;
  reset_status(context, outcome);
  run_checks(job, context, outcome, true);
  Sequence sequence(counter, context, outcome, false);
  sequence.run();
  if (!sequence.empty()) download(context, outcome, &outcome.length, sequence.length(), 8);
  passes(job, context, outcome);
  return finished(outcome);
}

Outcome compact(const Job& job, const Context& context) {
  Outcome outcome;
  Sequence(job, context, outcome, false).run();
  return finished(outcome);
}

}  // namespace indexjit::cuda
