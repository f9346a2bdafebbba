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
  const Ticket ticket = ticket_of(s, false);
  ASSERT_EQ(ticket.nodes.size(), 2U);
  EXPECT_EQ(s.nodes[ticket.nodes[0].id].op, Op::Lookup);
  EXPECT_EQ(s.nodes[ticket.nodes[1].id].op, Op::Load);
  EXPECT_TRUE(ticket.coordinates.empty());
  EXPECT_EQ(std::ranges::count(ticket.rest, true), 2);  // The load of the row, and the product.
  EXPECT_EQ(ticket.bytes, 12);
  EXPECT_EQ(ticket_of(s, true).bytes, 16);
}

TEST(Tickets, HoldTheCoordinateOfARowThatIsNotLookedUp) {
  const Ticket ticket = ticket_of(adding("v", {"v:f32[500,64]"}), false);
  EXPECT_TRUE(ticket.nodes.empty());
  EXPECT_EQ(ticket.coordinates.size(), 1U);
  EXPECT_EQ(ticket.bytes, 8);
}

TEST(Tickets, AreWideForATableOfOverFourBillionRows) {
  EXPECT_FALSE(needs_wide_tickets(adding("h[s]", {"h:f32[4294967295,64]", "s:i64[500]"})));
  EXPECT_TRUE(needs_wide_tickets(adding("h[s]", {"h:f32[4294967297,64]", "s:i64[500]"})));
}

}  // namespace
}  // namespace indexjit
