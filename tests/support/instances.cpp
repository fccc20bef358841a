#include "support/instances.h"

#include <fmt/format.h>

#include "ops/numeric.h"
#include "rewrite/text/load.h"
#include "verify/trial.h"

namespace equigraph::testing {
namespace {

/// A rule whose left side is the operator with any attributes.
Rule applying(const Op& op, int operands) {
  std::string call = std::string(op.name) + "(";
  for (int slot = 0; slot < operands; ++slot) call += fmt::format("x{}, ", slot);
  return parse_rules(fmt::format("rule any: {0}**all) => {0}**all)", call), "").at(0);
}

}  // namespace

int for_instances(const Op& op, int wanted, const std::function<void(const Graph&, const Feed&)>& each) {
  const int arities = std::min(op.max_inputs - op.min_inputs + 1, 3);
  int instances = 0;
  for (int seed = 0; instances < wanted && seed < 50 * wanted; ++seed) {
    Draw draw(seed, op.name == "Mod" ? DataType::i32 : DataType::f32,
              seed % 4 == 0 ? Draw::Values::tied : Draw::Values::generic);
    Feed feed;
    try {
      draw.sample(applying(op, op.min_inputs + seed % arities));
      evaluate(draw.graph(), feed = draw.feed());
    } catch (const IllFormed&) {
      continue;
    }
    each(draw.graph(), feed);
    ++instances;
  }
  return instances;
}

}  // namespace equigraph::testing
