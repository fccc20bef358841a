#pragma once

#include <array>

#include "ops/op.h"

namespace equigraph {

/// A letter for each axis of an Einsum's operands and of its result.
struct Equation {
  std::array<std::string, 2> operands;
  std::string result;
};
/// Of a known node, whose equation states its result and has no ellipsis.
Equation equation_of(const Attributes& attributes);

}  // namespace equigraph
