#include "verify/non_finite.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/numeric.h"
#include "verify/trial.h"

namespace equigraph {
namespace {

using Limits = std::numeric_limits<float>;

bool reaches_linear(const Graph& graph, ValueId value) {
  return std::ranges::any_of(graph.readers(value), [&](NodeId id) {
    return !graph[id].op || graph[id].op->kind == OpKind::linear ||
           std::ranges::any_of(graph[id].outputs, [&](ValueId output) { return reaches_linear(graph, output); });
  });
}

/// A drawn constant may be a divisor of zero, or a negative variance. That says nothing about the inputs.
bool has_finite_results(const Graph& graph, const Feed& feed) {
  return std::ranges::all_of(evaluate(graph, feed), [](const Tensor& result) {
    return std::ranges::all_of(result.values<double>(), [](double value) { return std::isfinite(value); });
  });
}

/// From the least harm to the most.
enum class Effect : std::uint8_t { none, spreads_nan, overflows, changes_infinity, hides_nan };

Effect effect_on(float special, float before, float after) {
  if (special == Limits::lowest()) return std::isnan(after) && !std::isnan(before) ? Effect::overflows : Effect::none;
  if (std::isnan(before) == std::isnan(after) && (before == after || (!std::isinf(before) && !std::isinf(after))))
    return Effect::none;
  return !std::isnan(special) ? Effect::changes_infinity : std::isnan(before) ? Effect::hides_nan : Effect::spreads_nan;
}

/// The worst difference between the graphs when some elements of one input hold `special`.
Effect effect_on(float special, const Graph& before, const Graph& after, Feed feed, Sketch& random) {
  const Port& port = before.inputs()[random.between(0, std::ssize(before.inputs()) - 1)];
  Tensor& input = feed.at(port.name);
  if (!is_float(input.dtype()) || (!std::isnan(special) && reaches_linear(before, port.value))) return Effect::none;
  std::vector<float> values = input.values<float>();
  for (float& value : values) value = random.one_in(3) ? special : value;
  input = Tensor::of(input.dtype(), input.dims(), values);
  const std::vector<Tensor> wanted = evaluate(before, feed), found = evaluate(after, feed);
  Effect worst = Effect::none;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::vector<float> want = wanted[i].values<float>(), got = found[i].values<float>();
    for (std::size_t at = 0; at < want.size(); ++at) worst = std::max(worst, effect_on(special, want[at], got.at(at)));
  }
  return worst;
}

}  // namespace

std::string effect_on_non_finite(const Rule& rule) {
  constexpr std::ptrdiff_t wanted = 24, most_draws = 2000;
  constexpr std::array specials{Limits::quiet_NaN(), -Limits::infinity(), Limits::infinity(), Limits::lowest()};
  constexpr std::array descriptions{"", "it can spread a NaN to more elements",
                                    "it can overflow to NaN on the lowest float, which masks hold",
                                    "it can change the effect of an infinity", "it can hide a NaN"};
  Effect worst = Effect::none;
  for (int seed = 0, instances = 0; seed < most_draws && instances < std::max(wanted, std::ssize(rule.forms)); ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::tied, {}, rule.is_text() || seed % 2 == 0 ? rule_opset : 17);
    try {
      draw.sample(rule);
      if (!has_finite_results(draw.graph(), draw.feed())) continue;
      for (const Rewritten& after : apply_everywhere(rule, draw.graph())) {
        if (!after.fault.empty()) continue;
        for (const float special : specials)
          worst = std::max(worst, effect_on(special, draw.graph(), after.graph, draw.feed(), draw.sketch()));
        ++instances;
      }
    } catch (const IllFormed&) {
      continue;
    }
  }
  return descriptions.at(static_cast<std::size_t>(worst));
}

}  // namespace equigraph
