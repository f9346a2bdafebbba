// Times the ways to run one job that give the same bits, and keeps to the fastest. No model knows
// how far apart this machine's cores are, or what else runs on them just now; a repeated job can
// simply find out.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "templates/cpu/job.h"

namespace indexjit {

/// One way to run a job.
struct Way {
  cpu::Variation variation{};
  bool alone = false;        ///< On the caller's thread only.
  bool other_depth = false;  ///< Prefetches rows from another distance.
};

/// Which ways a job has.
struct Field {
  int threads = 1;
  int ranks = 1;  ///< Only lower ones take part.
  bool fetches_rows = false;
  /// Its other traffic is about streaming, so running as if in the cache is a further way.
  bool may_stream = false;
};

/// Times are in nanoseconds, on a clock that runs only while the job does.
class Race {
 public:
  /// The first is the model's choice, which runs until another has proved faster.
  static constexpr std::array kWays{
      Way{}, Way{.alone = true}, Way{{.rank = 1}}, Way{{.other_traffic = 1}},
      Way{{.other_traffic = cpu::kAsIfCached}}, Way{.other_depth = true}, Way{{.rank = 2}},
      Way{{.rank = 3}}, Way{{.rank = 1}, true}, Way{{.other_traffic = 1}, true},
      Way{{.rank = 1, .other_traffic = 1}}, Way{{.other_traffic = cpu::kAsIfCached}, true},
      Way{{.rank = 2}, true}, Way{{.rank = 3}, true},
      // Each of these is tried only while its twin above leads.
      Way{{}, true, true}, Way{{.rank = 1}, false, true}, Way{{.other_traffic = 1}, false, true},
      Way{{.rank = 2}, false, true}, Way{{.rank = 3}, false, true}, Way{{.rank = 1}, true, true},
      Way{{.other_traffic = 1}, true, true}};

  /// If there are several ranks, each further one may need kernels of its own, and so may running
  /// alone: each of those waits for one more `compile_wait`.
  Race(const Field& field, double compile_wait);

  [[nodiscard]] int threads() const { return threads_; }

  /// The way for the next call. Unless that call fails, `record` or `withdraw` follows.
  Way next();
  [[nodiscard]] bool is_trial() const { return running_ != leader_; }
  /// Whether the call took so long that it may have lost a time slice to another process.
  [[nodiscard]] bool may_have_stalled(double took) const;
  /// A call that had to compile or load a kernel is not `typical`. One that may have stalled
  /// counts as it is, unless its caller has lately been `preempted`.
  void record(double took, bool typical, bool preempted = false);
  /// Whether the call is so long that it can afford to find out what share of its time the caller
  /// has a core. That goes before `record`.
  [[nodiscard]] bool watches_for_crowding() const;
  void record_share_of_core(double share);
  /// The least time of the first few calls, just after the last of those; otherwise 0.
  [[nodiscard]] double early_time() const { return calls_ == kEarlyCalls ? least_ : 0; }
  /// The way doesn't exist for these indices, or has no kernels yet.
  void withdraw();

 private:
  static constexpr int kEarlyCalls = 5;

  /// The ratio of two sums, whose terms fade with age.
  struct Ratio {
    double above = 0, below = 0;
    double faded_at = 0;

    void add(double more_above, double more_below, double now, double half_life);
    [[nodiscard]] bool is_known() const { return below > 0; }
    [[nodiscard]] double value() const { return above / below; }
  };

  struct Entrant {
    bool entered = false;
    Ratio usual;                  ///< The time for each call, without the calls that stalled.
    double due = 0;               ///< When its next trial may start.
    double interval = 0;          ///< The least time between its trials; it grows with each.
    double lost_to = 0;           ///< The leader's time when it last ran.
    double due_after_change = 0;  ///< In place of `due`, once the leader's is far from that.
  };

  /// The time that a call of a way which has run is expected to take, stalls included.
  [[nodiscard]] double expected(int way) const;
  /// Takes note of a call of the running way. False if that says nothing of its usual time.
  bool learn(double took, bool preempted);
  /// How many of a trial's first calls say too little, if each takes this long.
  [[nodiscard]] int uncounted_calls(int way, double each) const;
  /// Whether this call of a trial still owes its time to how the leader left threads and caches.
  [[nodiscard]] bool is_settling(double took) const;
  [[nodiscard]] bool is_crowded() const;
  [[nodiscard]] bool is_due(int way) const;
  /// Of the ways that are due, the one with the lowest number is tried first.
  [[nodiscard]] std::ptrdiff_t place_in_line(int way) const;
  void end_trial(double loss);
  void elect();

  std::array<Entrant, kWays.size()> entrants_;
  /// The time of all calls over what they would have taken without stalls: with threads, and alone.
  std::array<Ratio, 2> slowdowns_;
  bool stalled_ = false;  ///< The last call did.
  int threads_;
  bool may_stream_;
  int leader_ = 0;
  int running_ = 0;  ///< The leader, unless there is a trial.
  double clock_ = 0;
  double rested_at_ = 0;  ///< When the leader has had its turn after the last trial.
  double repaid_at_ = 0;  ///< When it has also made up for what trials have lost.
  double trial_time_ = 0;
  int trial_calls_ = 0;
  std::int64_t calls_ = 0;
  double least_ = 0;
  double share_of_core_ = 1;  ///< In the latest calls with threads.
};

}  // namespace indexjit
