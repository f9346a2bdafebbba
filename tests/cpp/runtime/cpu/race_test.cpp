// The race is fed made-up times here, so nothing depends on a clock.
#include "runtime/cpu/race.h"

#include <gtest/gtest.h>

#include <functional>

namespace indexjit {
namespace {

constexpr double kCall = 100e3;
constexpr int kRanks = 4;

/// The mean time of `calls` calls. A way that doesn't exist takes 0.
double mean_time(Race& race, int calls, const std::function<double(const Way&)>& time_of,
                 bool preempted = true) {
  double total = 0;
  for (int call = 0; call < calls; ++call) {
    const double took = time_of(race.next());
    took > 0 ? race.record(took, true, preempted) : race.withdraw();
    total += took > 0 ? took : time_of({});
  }
  return total / calls;
}

bool is_first(const Way& way) {
  return !way.alone && !way.other_depth && way.variation.rank == 0 &&
         way.variation.other_traffic == 0;
}

TEST(Race, LeavesAJobOfFewCallsToTheModel) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  EXPECT_EQ(mean_time(race, 10, [](const Way& way) { return is_first(way) ? kCall : 1; }), kCall);
}

TEST(Race, LosesLittleWhereTheModelIsRight) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  const auto time_of = [](const Way& way) { return is_first(way) ? kCall : 2 * kCall; };
  EXPECT_LT(mean_time(race, 50'000, time_of), 1.02 * kCall);
}

TEST(Race, LosesLittleOfALongJobsFirstCalls) {
  constexpr double kLongCall = 50 * kCall;
  for (const int calls : {20, 50, 100, 400}) {
    Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
    const auto time_of = [](const Way& way) { return is_first(way) ? kLongCall : 2 * kLongCall; };
    EXPECT_LT(mean_time(race, calls, time_of), 1.065 * kLongCall) << calls << " calls";
  }
}

TEST(Race, FindsAFasterWay) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  const auto time_of = [](const Way& way) { return way.variation.rank == 2 ? kCall : 1.5 * kCall; };
  mean_time(race, 200, time_of);
  EXPECT_LT(mean_time(race, 2000, time_of), 1.05 * kCall);
}

TEST(Race, FindsAnyRankThatIsFastestAlone) {
  for (int rank = 0; rank < kRanks; ++rank) {
    Race race({.threads = 2, .ranks = kRanks}, 0);
    const auto time_of = [&](const Way& way) {
      return way.alone && way.variation.rank == rank ? kCall : 1.5 * kCall;
    };
    mean_time(race, 500, time_of);
    EXPECT_LT(mean_time(race, 2000, time_of), 1.05 * kCall) << rank;
  }
}

TEST(Race, TriesTheOtherDepthOnlyWhereRowsArePrefetched) {
  const auto time_of = [](const Way& way) { return way.other_depth ? kCall : 2 * kCall; };
  Race with_rows({.threads = 2, .fetches_rows = true}, 0);
  EXPECT_LT(mean_time(with_rows, 2000, time_of), 1.1 * kCall);
  Race without({.threads = 2}, 0);
  EXPECT_EQ(mean_time(without, 2000, time_of), 2 * kCall);
}

TEST(Race, TriesTheOtherDepthWithWhicheverWayLeads) {
  const auto time_of = [](const Way& way) {
    return kCall * (!way.alone ? 3 : way.other_depth ? 1 : 2);
  };
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  mean_time(race, 200, time_of);
  EXPECT_LT(mean_time(race, 2000, time_of), 1.1 * kCall);
}

TEST(Race, TriesAJobThatMayStreamAsIfItWereCached) {
  const auto time_of = [](const Way& way) {
    return way.variation.other_traffic == cpu::kAsIfCached ? kCall : 2 * kCall;
  };
  Race streaming({.threads = 2, .may_stream = true}, 0);
  EXPECT_LT(mean_time(streaming, 2000, time_of), 1.1 * kCall);
  Race plain({.threads = 2}, 0);
  EXPECT_EQ(mean_time(plain, 2000, time_of), 2 * kCall);
}

TEST(Race, IsNotMisledByWhatOtherTrafficLeftInTheCaches) {
  constexpr double kLongCall = 50 * kCall;
  int in_a_row = 0;
  const auto time_of = [&](const Way& way) {
    in_a_row = way.variation.other_traffic != 0 ? in_a_row + 1 : 0;
    return (is_first(way) ? 1 : in_a_row == 1 ? 0.5 : 1.5) * kLongCall;
  };
  Race race({.threads = 1}, 0);
  int others = 0;
  for (int call = 0; call < 100; ++call) {
    const Way way = race.next();
    others += is_first(way) || race.is_trial() ? 0 : 1;
    race.record(time_of(way), true);
  }
  EXPECT_EQ(others, 0);
}

TEST(Race, WaitsForTheCacheToTakeInAResultThatWasStreamed) {
  for (const double call : {4 * kCall, 11 * kCall}) {
    int in_a_row = 0;
    const auto time_of = [&](const Way& way) {
      in_a_row = way.variation.other_traffic != 0 ? in_a_row + 1 : 0;
      return call * (way.alone ? 2 : in_a_row > 6 ? 0.7 : 1);
    };
    Race race({.threads = 2, .may_stream = true}, 0);
    mean_time(race, 200, time_of);
    EXPECT_LT(mean_time(race, 500, time_of), 0.8 * call) << call;
  }
}

TEST(Race, FollowsTheLoadOfTheMachine) {
  Race race({.threads = 2, .fetches_rows = true}, 0);
  const auto idle = [](const Way& way) { return way.alone ? 2 * kCall : kCall; };
  const auto busy = [](const Way& way) { return way.alone ? 2 * kCall : 6 * kCall; };
  mean_time(race, 5000, idle);
  mean_time(race, 200, busy);
  EXPECT_LT(mean_time(race, 5000, busy), 2.1 * kCall);
  mean_time(race, 5000, idle);
  EXPECT_LT(mean_time(race, 5000, idle), 1.05 * kCall);
}

/// A core that another process takes for every other time slice.
class SharedCore {
 public:
  double wall_time(double work) {
    used_ += work;
    if (used_ < kSlice) return work;
    used_ -= kSlice;
    return work + kSlice;
  }

 private:
  static constexpr double kSlice = 40 * kCall;
  double used_ = 0;
};

TEST(Race, IsNotMisledByTrialsThatFitInATimeSlice) {
  Race race({.threads = 1, .ranks = kRanks, .fetches_rows = true}, 0);
  SharedCore core;
  const auto time_of = [&](const Way& way) {
    return core.wall_time(way.variation.rank == 2 ? kCall : 1.5 * kCall);
  };
  mean_time(race, 2000, time_of);
  EXPECT_LT(mean_time(race, 20'000, time_of), 2 * 1.04 * kCall);
}

TEST(Race, GoesAloneWhereOnlyThreadsStall) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  SharedCore core;
  const auto time_of = [&](const Way& way) {
    return way.alone ? kCall : core.wall_time(0.8 * kCall);
  };
  mean_time(race, 2000, time_of);
  EXPECT_LT(mean_time(race, 20'000, time_of), 1.1 * kCall);
}

TEST(Race, DoesNotTakeFarSlowerIndicesForStalls) {
  Race race({.threads = 1, .ranks = kRanks, .fetches_rows = true}, 0);
  mean_time(race, 5000, [](const Way& way) { return is_first(way) ? kCall : 2 * kCall; });
  const auto later = [](const Way& way) {
    return way.variation.rank == 2 ? 10 * kCall : 20 * kCall;
  };
  mean_time(race, 200, later);
  EXPECT_LT(mean_time(race, 500, later), 11 * kCall);
}

TEST(Race, CountsSlowCallsThatWereNotPreempted) {
  Race race({.threads = 1, .ranks = 2}, 0);
  int call = 0;
  const auto time_of = [&](const Way& way) {
    const bool hard = ++call % 3 == 0;
    return kCall * (way.variation.rank == 1 ? (hard ? 60 : 55) : (hard ? 150 : 50));
  };
  mean_time(race, 300, time_of, false);
  EXPECT_LT(mean_time(race, 3000, time_of, false), 65 * kCall);
}

TEST(Race, SoonNoticesThatThreadsPayAgain) {
  const auto far = [](const Way& way) { return way.alone ? kCall : 1.2 * kCall; };
  const auto near = [](const Way& way) { return way.alone ? kCall : 0.6 * kCall; };
  for (int settled = 20'000; settled < 23'000; settled += 300) {
    Race race({.threads = 2}, 0);
    mean_time(race, settled, far);
    mean_time(race, 700, near);
    EXPECT_LT(mean_time(race, 200, near), 0.7 * kCall) << settled;
  }
}

TEST(Race, DoesNotHoldWakingThemAgainstThreads) {
  constexpr double kShortCall = kCall / 16;
  double with_threads = 2;
  int in_a_row = 0;
  const auto time_of = [&](const Way& way) {
    in_a_row = way.alone ? 0 : in_a_row + 1;
    if (way.variation.other_traffic != 0) return 2 * kShortCall;
    return kShortCall * (way.alone ? 1 : in_a_row == 2 ? 12 : with_threads);
  };
  Race race({.threads = 2}, 0);
  mean_time(race, 5000, time_of);
  with_threads = 0.8;
  mean_time(race, 40'000, time_of);
  EXPECT_LT(mean_time(race, 5000, time_of), 0.85 * kShortCall);
}

TEST(Race, NoticesThatThreadsPayWhileItRestsFromFarSlowerStrategies) {
  double with_threads = 0;
  const auto time_of = [&](const Way& way) {
    return kCall * (way.variation.rank > 0 ? 100 : way.alone ? 5 : with_threads);
  };
  for (int settled = 50; settled < 1000; settled += 50) {
    Race race({.threads = 2, .ranks = kRanks}, 0);
    with_threads = 5.5;
    mean_time(race, settled, time_of);
    with_threads = 3;
    mean_time(race, 160, time_of);
    int alone = 0;
    mean_time(race, 100, [&](const Way& way) {
      alone += way.alone ? 1 : 0;
      return time_of(way);
    });
    EXPECT_LT(alone, 20) << settled;
  }
}

TEST(Race, TriesEveryWayBeforeNearlyEqualOnesAgain) {
  constexpr double kLongCall = 40 * kCall;
  const auto time_of = [](const Way& way) {
    return kLongCall * (way.variation.rank == 3 ? 0.7 : way.other_depth ? 0.95 : 1);
  };
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  mean_time(race, 55, time_of);
  EXPECT_LT(mean_time(race, 20, time_of), 0.8 * kLongCall);
}

TEST(Race, TriesALongJobAloneEarlyOnlyIfItsCallerLacksACore) {
  constexpr double kLongCall = 50 * kCall;
  const auto calls_until_alone = [](double share_of_core) {
    Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
    for (int call = 0;; ++call) {
      const Way way = race.next();
      if (way.alone && way.variation.rank == 1) return call;
      if (race.watches_for_crowding()) race.record_share_of_core(share_of_core);
      race.record(way.variation.rank == 1 ? kLongCall : 1.2 * kLongCall, true);
    }
  };
  EXPECT_LT(calls_until_alone(0.6), 25);
  EXPECT_GT(calls_until_alone(0.95), 80);
}

TEST(Race, SoonNoticesOtherIndicesOfTheSameShape) {
  // Every rival's old time is higher than the leader's new one.
  const auto hot = [](const Way& way) { return way.alone ? kCall / 4 : 1.1 * kCall; };
  const auto spread = [](const Way& way) { return way.alone ? kCall : kCall / 3; };
  for (int settled = 100'000; settled < 110'000; settled += 1000) {
    Race race({.threads = 2, .fetches_rows = true}, 0);
    mean_time(race, settled, hot);
    mean_time(race, 800, spread);
    EXPECT_LT(mean_time(race, 500, spread), kCall / 2) << settled;
  }
}

TEST(Race, DropsALeaderThatNoLongerExists) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 0);
  mean_time(race, 500, [](const Way& way) { return way.variation.rank == 3 ? kCall : 2 * kCall; });
  int missing = 0;
  mean_time(race, 500, [&](const Way& way) {
    missing += way.variation.rank == 3 ? 1 : 0;
    return way.variation.rank == 3 ? 0 : kCall;
  });
  EXPECT_GT(missing, 0);
  EXPECT_LT(missing, 10);
}

TEST(Race, SparesAShortJobTheKernelsOfOtherStrategies) {
  Race race({.threads = 2, .ranks = kRanks, .fetches_rows = true}, 1000 * kCall);
  std::int64_t highest = 0;
  const auto time_of = [&](const Way& way) {
    highest = std::max(highest, way.variation.rank);
    return kCall;
  };
  mean_time(race, 999, time_of);
  EXPECT_EQ(highest, 0);
  mean_time(race, 2100, time_of);
  EXPECT_EQ(highest, 3);
}

}  // namespace
}  // namespace indexjit
