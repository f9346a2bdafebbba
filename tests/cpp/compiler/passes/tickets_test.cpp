#include "compiler/passes/tickets.h"

#include "compiler/passes/simplify.h"
#include "tests/cpp/compiler/ir_support.h"

namespace indexjit {
namespace {

Statement adding(const std::string& value, const std::vector<std::string>& types) {
  std::vector<std::string> all{"x:f32[90,64]", "i:i64[500]"};
  all.insert(all.end(), types.begin(), types.end());
  return simplify(Example(("x[i] += " + value).c_str(), all).statement());
}

TEST(Tickets, HoldWhatARowTakesFromItsPosition) {
  const Statement s = adding("w[:, None] * h[s]", {"w:f32[500]", "h:f32[70,64]", "s:i64[500]"});
  const Ticket ticket = ticket_of(s, {});
  ASSERT_EQ(ticket.nodes.size(), 2U);
  EXPECT_EQ(s.nodes[ticket.nodes[0].id].op, Op::Lookup);
  EXPECT_EQ(s.nodes[ticket.nodes[1].id].op, Op::Load);
  EXPECT_TRUE(ticket.coordinates.empty());
  EXPECT_EQ(std::ranges::count(ticket.rest, true), 2);  // The load of the row, and the product.
  EXPECT_EQ(ticket.bytes, 12);
  EXPECT_EQ(ticket_of(s, {.wide = true}).bytes, 16);
}

TEST(Tickets, HoldTheCoordinateOfARowThatIsNotLookedUp) {
  const Ticket ticket = ticket_of(adding("v", {"v:f32[500,64]"}), {});
  EXPECT_TRUE(ticket.nodes.empty());
  EXPECT_EQ(ticket.coordinates.size(), 1U);
  EXPECT_EQ(ticket.bytes, 8);
}

TicketPlan planned(const Statement& s) { return plan_tickets(s).value_or(TicketPlan{}); }

TEST(Tickets, AreWideForATableOfOverFourBillionRows) {
  EXPECT_FALSE(planned(adding("h[s]", {"h:f32[4294967295,64]", "s:i64[500]"})).kind.wide);
  EXPECT_TRUE(planned(adding("h[s]", {"h:f32[4294967297,64]", "s:i64[500]"})).kind.wide);
}

TEST(Tickets, StandForAllHeadsOfAnEdge) {
  const Example heads(
      "x[i] += a[:, :, None] * h[s]",
      {"x:f32[90,4,16]", "i:i64[500]", "a:f32[500,4]", "h:f32[70,4,16]", "s:i64[500]"});
  const TicketPlan plan = planned(simplify(heads.statement()));
  EXPECT_TRUE(plan.kind.stacked && plan.rows.is(4));
  EXPECT_FALSE(plan.walks_rows);
  EXPECT_EQ(plan.bytes, 12);  // The key, the source, and the edge's coordinate for `a`.
}

}  // namespace
}  // namespace indexjit
