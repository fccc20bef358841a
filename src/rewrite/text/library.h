#pragma once

// The C++ functions that text rules call by name. Each takes tensors first, and then the values of expressions.

#include "ops/builder.h"
#include "rewrite/text/scope.h"

namespace equigraph {

struct Arguments {
  std::vector<ValueId> tensors;
  std::vector<Datum> values;
};

/// A condition on a site.
struct Predicate {
  std::string_view name;
  std::size_t tensors, values;
  bool (*holds)(const Graph& graph, const Arguments& arguments);
  bool needs_constant = false;  ///< It fails unless its first tensor is a constant, so the verifier draws one.
};

/// A tensor of a right side that is awkward to spell with operators. `build` may throw `IllFormed`.
struct Constructor {
  std::string_view name;
  std::size_t tensors, values;
  /// `like` has the element type that the rule's numbers have.
  ValueId (*build)(Builder& b, const Arguments& arguments, ValueId like);
};

/// Null if there is none of this name.
const Predicate* find_predicate(std::string_view name);
const Constructor* find_constructor(std::string_view name);

/// The members of a class that follows from the operators' definitions. Empty if there is none of this name.
std::vector<const Op*> builtin_class(std::string_view name);

}  // namespace equigraph
