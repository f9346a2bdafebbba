// Writes operations in terms of simpler ones, once for all back ends, which so get the same bits.
#pragma once

namespace indexjit {

class NodeList;

/// See `OpRow::expand`. Each adds only operations that back ends know.
using Expansion = int(NodeList& nodes, int self);

Expansion expand_detach, expand_cast, expand_invert, expand_absolute, expand_is_nan, expand_ceil,
    expand_comparison, expand_division, expand_real_division, expand_exp, expand_log;

}  // namespace indexjit
