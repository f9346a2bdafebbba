#include "runtime/cpu/race.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace indexjit {
namespace {

constexpr double kMillisecond = 1e6;
/// A way is first tried once the job has run for this many times what the trial could lose, and
/// again after so many times what it did lose. So trials take a few per cent of the time at first,
/// and then one.
constexpr double kFirstPatience = 12;
constexpr double kPatience = 100;
constexpr double kFirstInterval = 2 * kMillisecond;
constexpr double kLongestInterval = 250 * kMillisecond;
/// A leader that runs alone can't notice that other cores have become free, or nearer.
constexpr double kLongestIntervalAlone = 32 * kMillisecond;
/// After a trial, the leader runs for this many times as long, or for so many times what the trial
/// lost. That bounds the cost of all first trials together. But the load may change meanwhile, so
/// the second wait doesn't keep the leader's strategy from its other use of threads.
constexpr double kRest = 4;
constexpr double kRestAfterLoss = 16;
/// A call this long gets its share of a busy core, and hardly notices its threads starting. So one
/// thread is seldom faster, and its first trial waits this many times longer.
constexpr double kSharedCall = 1 * kMillisecond;
constexpr double kAloneDelay = 8;
/// The exception is a caller that has a core for less than this share of about so many calls. Other
/// processes then hold up its workers, or have been moved to its own core to make room for them.
constexpr double kCrowdedShare = 0.8;
constexpr double kWatchedCalls = 4;
/// A trial lasts this long. Its first call, which finds caches and threads as another way left
/// them, counts only if it is that long alone.
constexpr double kTrialTime = 0.3 * kMillisecond;
constexpr double kLongCall = 3 * kMillisecond;
/// Nor do calls count that start while threads are still waking, which a leader pays for only once.
constexpr double kWakingTime = 0.1 * kMillisecond;
/// What one use of the caches leaves in them makes calls with another look faster or slower than
/// they are. So a few more don't count: one if each is long enough to replace all that, and none if
/// it hardly notices.
constexpr int kSettlingCalls = 3;
constexpr double kReplacingCall = 1 * kMillisecond;
constexpr double kUncachedCall = 20 * kMillisecond;
/// A shared cache takes in a result that was streamed only bit by bit: Zen 3's needs about so many
/// calls. A trial waits for that while it takes under so many times as long as the leader.
constexpr int kFillingCalls = 8;
constexpr double kNearlyLevel = 1.1;
/// Old times count half after this long, which spans many of the system's time slices.
constexpr double kHalfLife = 40 * kMillisecond;
constexpr double kCallsInHalfLife = 8;
/// A call may have stalled if it takes twice its usual time and this much more, which is less than
/// any time slice of another process. A short trial seldom meets a stall, and the leader often
/// does, so they count against all ways with the same use of threads.
constexpr double kLeastStall = 0.5 * kMillisecond;
/// A rival must be this much faster, or noise would keep changing the leader.
constexpr double kMargin = 0.96;
/// If the leader's time changes by this factor, the job has other indices, or the machine another
/// load. What was known of the rivals is then out of date.
constexpr double kChange = 1.5;

/// Whether they differ in their depth at most.
bool is_twin(const Way& a, const Way& b) {
  return a.variation.rank == b.variation.rank &&
         a.variation.other_traffic == b.variation.other_traffic && a.alone == b.alone;
}

bool is_in(const Field& field, const Way& way) {
  return way.variation.rank < field.ranks && (!way.alone || field.threads > 1) &&
         (!way.other_depth || field.fetches_rows) &&
         (way.variation.other_traffic != cpu::kAsIfCached || field.may_stream);
}

}  // namespace

Race::Race(const Field& field, double compile_wait)
    : threads_(field.threads), may_stream_(field.may_stream) {
  for (std::size_t way = 0; way < kWays.size(); ++way) {
    const std::int64_t waits =
        kWays[way].variation.rank + (kWays[way].alone && field.ranks > 1 ? 1 : 0);
    entrants_[way] = {.entered = is_in(field, kWays[way]),
                      .due = std::max(kFirstInterval, compile_wait * static_cast<double>(waits)),
                      .interval = kFirstInterval};
  }
}

void Race::Ratio::add(double more_above, double more_below, double now, double half_life) {
  const double kept = std::exp2((faded_at - now) / half_life);
  above = above * kept + more_above;
  below = below * kept + more_below;
  faded_at = now;
}

double Race::expected(int way) const {
  return entrants_[way].usual.value() * slowdowns_[kWays[way].alone ? 1 : 0].value();
}

int Race::uncounted_calls(int way, double each) const {
  const bool other_traffic =
      kWays[way].variation.other_traffic != kWays[leader_].variation.other_traffic;
  const int settling = each < kReplacingCall ? kSettlingCalls : each < kUncachedCall ? 1 : 0;
  return (each < kLongCall ? 1 : 0) + (other_traffic ? settling : 0);
}

bool Race::is_settling(double took) const {
  if (trial_calls_ < uncounted_calls(running_, took)) return true;
  if (took >= kLongCall) return false;
  const Way& rival = kWays[running_];
  const Way& leader = kWays[leader_];
  if (leader.alone && !rival.alone && trial_time_ < kWakingTime) return true;
  return may_stream_ && rival.variation.other_traffic != leader.variation.other_traffic &&
         trial_calls_ < kFillingCalls && took < kNearlyLevel * entrants_[leader_].usual.value();
}

bool Race::watches_for_crowding() const {
  return least_ >= kSharedCall && threads_ > 1 && !kWays[running_].alone;
}

void Race::record_share_of_core(double share) {
  share_of_core_ += (share - share_of_core_) / kWatchedCalls;
}

bool Race::is_crowded() const { return share_of_core_ < kCrowdedShare; }

bool Race::is_due(int way) const {
  const Entrant& entrant = entrants_[way];
  if (way == leader_ || !entrant.entered || clock_ < entrant.due_after_change) return false;
  const bool follows_load = entrant.usual.is_known() && kWays[way].alone != kWays[leader_].alone &&
                            kWays[way].variation.rank == kWays[leader_].variation.rank;
  if (clock_ <= repaid_at_ && !follows_load) return false;
  if (kWays[way].other_depth && !is_twin(kWays[way], kWays[0]) &&
      !is_twin(kWays[way], kWays[leader_]))
    return false;
  const double leading = expected(leader_);
  const bool changed = leading > kChange * entrant.lost_to || kChange * leading < entrant.lost_to;
  if (clock_ < entrant.due && !(changed && entrant.lost_to > 0)) return false;
  const int calls = uncounted_calls(way, leading) + (leading < kLongCall ? 0 : 1);
  const double worst_loss = leading * calls * (kWays[way].alone ? threads_ - 1 : 1);
  const double delay = kWays[way].alone && least_ >= kSharedCall && !is_crowded() ? kAloneDelay : 1;
  return entrant.usual.is_known() || clock_ >= delay * kFirstPatience * worst_loss;
}

/// Those that have never run go first, and of them those that change only one thing about the
/// leader.
std::ptrdiff_t Race::place_in_line(int way) const {
  if (entrants_[way].usual.is_known()) return PTRDIFF_MAX;
  const Way& rival = kWays[way];
  const Way& leader = kWays[leader_];
  return std::ranges::count(
      std::array{rival.variation.rank != leader.variation.rank,
                 rival.variation.other_traffic != leader.variation.other_traffic,
                 rival.other_depth != leader.other_depth,
                 rival.alone != (leader.alone || is_crowded())},
      true);
}

Way Race::next() {
  if (is_trial() || clock_ <= rested_at_) return kWays[running_];
  for (int way = 0; way < std::ssize(kWays); ++way) {
    if (is_due(way) && (!is_trial() || place_in_line(way) < place_in_line(running_)))
      running_ = way;
  }
  trial_time_ = 0;
  trial_calls_ = 0;
  return kWays[running_];
}

bool Race::may_have_stalled(double took) const {
  const Ratio& usual = entrants_[running_].usual;
  return usual.is_known() && took > 2 * usual.value() + kLeastStall;
}

bool Race::learn(double took, bool preempted) {
  Ratio& usual = entrants_[running_].usual;
  // Two slow calls in a row more likely mean other indices.
  stalled_ = !stalled_ && preempted && may_have_stalled(took);
  const double own = stalled_ ? usual.value() : took;
  const double half_life = std::max(kHalfLife, kCallsInHalfLife * own);
  slowdowns_[kWays[running_].alone ? 1 : 0].add(took, own, clock_, half_life);
  if (!stalled_) usual.add(took, 1, clock_, half_life);
  return !stalled_;
}

void Race::record(double took, bool typical, bool preempted) {
  if (!typical) return;
  took = std::max(took, 1.0);  // A coarse clock may show no time at all.
  clock_ += took;
  least_ = calls_++ == 0 ? took : std::min(least_, took);
  const bool counts = !is_trial() || !is_settling(took);
  const bool learned = counts && learn(took, preempted);
  if (is_trial()) {
    trial_time_ += took;
    ++trial_calls_;
    if (!learned || trial_time_ < kTrialTime) return;
    end_trial(trial_time_ - trial_calls_ * entrants_[leader_].usual.value());
  }
  elect();
}

void Race::withdraw() {
  entrants_[running_].usual = {};
  if (running_ == leader_) leader_ = 0;
  trial_time_ = 0;
  end_trial(0);
}

void Race::end_trial(double loss) {
  Entrant& entrant = entrants_[running_];
  const bool probes = kWays[leader_].alone && !kWays[running_].alone;
  const double interval =
      std::min(entrant.interval, probes ? kLongestIntervalAlone : kLongestInterval);
  entrant.due = clock_ + std::max(interval, kPatience * loss);
  entrant.due_after_change = std::min(entrant.due, clock_ + std::max(kHalfLife, kPatience * loss));
  entrant.lost_to = entrants_[leader_].usual.is_known() ? expected(leader_) : 0;
  entrant.interval = std::min(4 * entrant.interval, kLongestInterval);
  rested_at_ = clock_ + kRest * trial_time_;
  repaid_at_ = std::max(repaid_at_, clock_ + kRestAfterLoss * loss);
  running_ = leader_;
}

void Race::elect() {
  for (int way = 0; way < std::ssize(kWays); ++way) {
    if (!entrants_[way].usual.is_known() || expected(way) >= kMargin * expected(leader_)) continue;
    Entrant& deposed = entrants_[leader_];
    deposed.due = clock_ + deposed.interval;
    deposed.due_after_change = std::min(deposed.due, clock_ + kHalfLife);
    deposed.lost_to = expected(way);
    running_ = leader_ = way;
  }
}

}  // namespace indexjit
