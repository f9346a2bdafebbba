#include "compiler/frontend/tape.h"

#include "compiler/ir/error.h"

namespace indexjit {

void check_links(std::size_t links) {
  if (links > kMaxLinks) fail(ErrorKind::Value, "a chain is limited to 1,024 links");
}

void check_arrays(std::size_t arrays) {
  if (arrays > kMaxArrays) fail(ErrorKind::Value, "a statement is limited to 64 distinct arrays");
}

void check_tokens(std::size_t tokens) {
  if (tokens > kMaxTokens) fail(ErrorKind::Value, "an expression is limited to 131,072 terms");
}

void check_rank(std::size_t rank) {
  if (rank > kMaxRank) fail(ErrorKind::Value, "rank is limited to 64, but got ", rank, " axes");
}

}  // namespace indexjit
