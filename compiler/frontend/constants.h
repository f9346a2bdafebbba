// Reads the constants of a plan's text that don't fit a token: large numbers, and lists.
#pragma once

#include "compiler/frontend/lexer.h"
#include "compiler/frontend/parser.h"

namespace indexjit {

Constant number_constant(const Literal& literal);
/// Takes a list of integers or bools, which may be nested.
Constant read_list(Words& words);

}  // namespace indexjit
