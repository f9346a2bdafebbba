// Decides a statement's loop shape, its prefetching, and the strategies that are right for it.
#pragma once

#include "compiler/passes/program.h"
#include "templates/cpu/job.h"

namespace indexjit {

struct Preferences {
  bool ordered = false;
  Duplicates duplicates = Duplicates::Auto;
  bool aliased = false;   ///< Elements of the destination may share memory.
  bool bake_all = false;  ///< The kernel serves one layout only, as an exported one does.
  bool for_cpu = false;   ///< It may take the forms that only the CPU's back end knows.
  cpu::Tuning tuning{};
};

struct FetchPlan {
  Fetch::Type type = Fetch::Type::Demand;
  Int low{}, step{};
  std::int32_t most_step = 0;
  bool by_segment = false;
  bool rises = false;
};

struct Specialisation {
  bool has_row = false;
  bool reduces_row = false;
  bool bake_width = false;
  bool bake_steps =
      false;  ///< Strides of a few items along the last axis, so that vectors can follow.
  bool banded = false;
  TicketKind tickets;  ///< As in `Program`, and so are the next six.
  int walked = -1;
  bool spreads = false;
  bool stretches = false;
  int numbered = -1;
  Summing summing = Summing::InOrder;
  ShortRowTerms short_rows = ShortRowTerms::None;
  bool uneven_segments = false;
  bool starts = false;  ///< The kernel gives each total its `Start`, so nothing need fill them.
  cpu::Cover cover = cpu::Cover::None;  ///< For the checks that are within the statement.
  std::vector<FetchPlan> fetches;       ///< One for each node, then one for the destination.
  AxisSet runs_on = 0, short_axes = 0;  ///< As in `Program`.
  cpu::BasicFacts<Int> facts;
};

/// `statement` is simplified.
Specialisation specialise(const Statement& statement, const Preferences& preferences);

/// Whether the job's kernel stores the total of every segment, as a `Finish` needs.
bool can_finish(const cpu::BasicFacts<Int>& facts);

}  // namespace indexjit
