#include "verify/non_finite.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/numeric.h"
#include "verify/family.h"
#include "verify/trial.h"

namespace equigraph {
namespace {

using Limits = std::numeric_limits<float>;

bool reaches_linear(const Graph& graph, ValueId value) {
  return std::ranges::any_of(graph.readers(value), [&](NodeId id) {
    return graph[id].op->kind == OpKind::linear ||
           std::ranges::any_of(graph[id].outputs, [&](ValueId output) { return reaches_linear(graph, output); });
  });
}

/// Whether the graphs treat `special` alike when some elements of one input hold it.
bool agree_on(float special, const Graph& before, const Graph& after, Feed feed, Sketch& dice) {
  const Port& port = before.inputs()[dice.between(0, std::ssize(before.inputs()) - 1)];
  Tensor& input = feed.at(port.name);
  if (!is_float(input.dtype()) || (!std::isnan(special) && reaches_linear(before, port.value))) return true;
  std::vector<float> values = input.values<float>();
  for (float& value : values) value = dice.one_in(3) ? special : value;
  input = Tensor::of(input.dtype(), input.dims(), values);
  const auto alike = [&](float a, float b) {
    if (special == Limits::lowest()) return std::isnan(a) || !std::isnan(b);
    return std::isnan(a) == std::isnan(b) && (a == b || (!std::isinf(a) && !std::isinf(b)));
  };
  return std::ranges::equal(evaluate(before, feed), evaluate(after, feed), [&](const Tensor& a, const Tensor& b) {
    return std::ranges::equal(a.values<float>(), b.values<float>(), alike);
  });
}

}  // namespace

std::string effect_on_non_finite(const Rule& rule) {
  constexpr int wanted = 24, most_draws = 2000;
  for (int seed = 0, instances = 0; seed < most_draws && instances < wanted; ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::tied);
    try {
      draw.instantiate(*rule.pattern, draw_scope(*rule.pattern, draw.sketch(), DataType::f32));
      for (const Rewritten& after : apply_everywhere(rule, draw.graph())) {
        if (!after.fault.empty()) continue;
        const auto agrees = [&](float special) {
          return agree_on(special, draw.graph(), after.graph, draw.feed(), draw.sketch());
        };
        if (!agrees(Limits::quiet_NaN())) return "it can hide or spread a NaN";
        if (!agrees(-Limits::infinity()) || !agrees(Limits::infinity()))
          return "it can change the effect of an infinity";
        if (!agrees(Limits::lowest())) return "it can overflow to NaN on the lowest float, which masks hold";
        ++instances;
      }
    } catch (const IllFormed&) {
      continue;
    }
  }
  return "";
}

}  // namespace equigraph
