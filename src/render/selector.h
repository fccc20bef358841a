#pragma once

#include <string>
#include <utility>
#include <vector>

#include "equigraph/render.h"

namespace equigraph {

/// The argument of `--highlight`: conditions that must all hold, like `op=Conv kernel_shape=3,3`.
///
/// A condition compares `op`, `name` or an attribute with a glob. A word without `=` is an operator.
class NodeSelector {
 public:
  /// Throws `InputError`.
  explicit NodeSelector(const std::string& text);

  bool matches(const NodeInfo& node) const;

 private:
  std::vector<std::pair<std::string, std::string>> conditions_;
};

}  // namespace equigraph
