#pragma once

#include <functional>

#include "ops/op.h"
#include "support/testing.h"

namespace equigraph::testing {

/// Calls `each` with graphs of one such node, on the operands and attributes that rules are checked on, and with values
/// that it has a result for. Returns how many were found, which is at most `wanted`.
int for_instances(const Op& op, int wanted, const std::function<void(const Graph&, const Feed&)>& each);

}  // namespace equigraph::testing
