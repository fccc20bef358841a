#include "precision/laboratory.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "check/precision.h"
#include "check/taps.h"
#include "ops/op.h"

namespace equigraph {
namespace {

double relative_error(const Tensor& want, const Tensor& got) {
  if (want == got) return 0;
  if (want.type() != got.type() || !is_float(want.dtype())) return INFINITY;
  const std::vector<float> wanted = want.values<float>(), found = got.values<float>();
  const double largest = magnitude_of(want);
  struct Squares {
    double error = 0, size = 0;
    double ratio() const { return error == 0 ? 0 : std::sqrt(error / size); }
  } all, unmasked;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const double a = wanted[i], b = found[i];
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) return INFINITY;
      continue;
    }
    all = {all.error + (a - b) * (a - b), all.size + a * a};
    if (std::abs(a) <= largest) unmasked = {unmasked.error + (a - b) * (a - b), unmasked.size + a * a};
  }
  return std::max(all.ratio(), unmasked.ratio());
}

std::map<std::string, std::vector<float>> taps_by_name(const Outputs& outputs, std::size_t own) {
  std::map<std::string, std::vector<float>> taps;
  for (const Output& output : std::span(outputs).subspan(own)) taps[output.name] = output.parts.at(0).values<float>();
  return taps;
}

ValueId add_reduction(Builder& b, const char* op_type, ValueId x, std::optional<int> kept_axis) {
  Ints axes = iota(b.type(x).rank());
  if (kept_axis) std::erase(axes, *kept_axis);
  return b.op(op_type, {x}, {{"axes", axes}, {"keepdims", 0}});
}

/// A small row of a product matters as much as a large one, since a normalization follows. An image is taken whole.
ValueId add_energy(Builder& b, const FloatLayer& layer, ValueId x) {
  const Ints axes = layer.window ? iota(b.type(x).rank()) : Ints{layer.channel_axis()};
  return b.op("ReduceSum", {b.mul(x, x)}, {{"axes", axes}});
}

/// Makes the layer's readers read an If, which computes it as the recipe says if `gate` is true.
void add_switch(Graph& graph, const FloatLayer& layer, const Recipe& recipe, ValueId gate) {
  const ValueId x = graph.find(layer.input).value(), exact = graph.find(layer.result).value();
  const auto branch = [&](const Recipe& make) {
    auto body = std::make_shared<Graph>(graph.opset());
    const ValueId captured = body->add_value({layer.input, layer.operand});
    body->add_capture({layer.input, captured});
    Builder b(*body, layer.name);
    body->add_output({"result", add_untyped(*body, "Identity", {make(b, captured)}, DataType::f32)});
    return Body(body);
  };
  const Attributes branches{{"then_branch", branch(recipe)},
                            {"else_branch", branch([&](Builder& b, ValueId in) { return add_layer(b, layer, in); })}};
  const ValueId chosen = graph.add_value({"chosen", graph[exact].type});
  graph.add_node(
      {.op_type = "If", .inputs = {gate, x}, .attributes = branches, .outputs = {chosen}, .captures = {layer.input}});
  for (const Use use : std::vector(graph[exact].uses)) graph.redirect(use, chosen);
  const ValueId core = graph.find(layer.name).value();
  graph.swap_names(exact, chosen);
  graph.remove_node(graph[exact].producer);
  if (core != exact) graph.remove_node(graph[core].producer);
}

void widen_range(Seen& seen, const std::vector<float>& lows, const std::vector<float>& highs) {
  seen.lows.resize(lows.size());
  seen.highs.resize(lows.size());
  seen.runners_up.resize(lows.size());
  const std::vector<float> peaks = seen.peaks();
  for (std::size_t i = 0; i < lows.size(); ++i) {
    const bool is_finite = std::isfinite(lows[i]) && std::isfinite(highs[i]);
    seen.runners_up[i] = std::max(seen.runners_up[i], std::min(peaks[i], std::max(-lows[i], highs[i])));
    seen.lows[i] = std::min(seen.lows[i], lows[i]);
    seen.highs[i] = is_finite ? std::max(seen.highs[i], highs[i]) : INFINITY;
  }
}

}  // namespace

double relative_error(const Outputs& want, const Outputs& got) {
  double worst = 0;
  for (const Output& wanted : want) {
    const auto found = std::ranges::find(got, wanted.name, &Output::name);
    if (found == got.end() || found->parts.size() != wanted.parts.size()) return INFINITY;
    for (std::size_t i = 0; i < wanted.parts.size(); ++i)
      worst = std::max(worst, relative_error(wanted.parts[i], found->parts[i]));
  }
  return worst;
}

Model with_saturations_shown(Model model) {
  return tapped(std::move(model), [](Graph& graph, const BodyPath&) {
    Taps taps;
    for (const auto& [name, value] : hidden_by_saturation(graph))
      taps.outputs.push_back({"what saturates in " + name, value});
    return taps;
  });
}

RepeatableSession Laboratory::open(const Model& model) const {
  if (!has_half_precision(model.graph) || has_half_precision(model_.graph))
    return {runtime_, stage_.write(model), Level::all, is_random_};
  return {runtime_, stage_.write(widened(model, Rounding::every_result)), Level::none, is_random_};
}

Ranges Laboratory::ranges(std::span<const Feed> feeds, std::span<const Form> forms) const {
  std::vector<std::pair<std::string, std::optional<int>>> names;
  const auto add_taps = [&](Graph& graph, const BodyPath& scope) {
    std::map<ValueId, std::optional<int>> channel_axes;
    for (const FloatLayer& layer : layers_) {
      if (layer.scope != scope) continue;
      channel_axes[graph.find(layer.input).value()] = layer.channel_axis();
      channel_axes.try_emplace(graph.find(layer.result).value(), layer.channel_axis());
    }
    for (const NodeId id : channel_axes.empty() ? std::vector<NodeId>{} : graph.sorted()) {
      const auto carries = [&](const Form& form) { return form.carries && form.carries(graph, graph[id]); };
      for (const ValueId output : std::ranges::any_of(forms, carries) ? graph[id].outputs : std::vector<ValueId>{}) {
        const Type& type = graph[output].type;
        if (type.is_known() && type.dtype == DataType::f32 && type.rank() > 0 && !graph[output].constant)
          channel_axes.try_emplace(output);
      }
    }
    Taps taps;
    Builder b(graph, "range");
    for (const auto& [value, axis] : channel_axes) {
      for (const char* op_type : {"ReduceMin", "ReduceMax", "ReduceMean"})
        taps.outputs.push_back({fmt::format("{} {}", op_type, names.size()), add_reduction(b, op_type, value, axis)});
      names.emplace_back(scoped_name(scope, graph[value].name), axis);
    }
    return taps;
  };
  RepeatableSession session = open(tapped(model_, add_taps));
  session.stop_repeating();
  Ranges ranges;
  std::map<std::string, float> counts;
  for (const Feed& feed : feeds) {
    auto taps = taps_by_name(session.run(feed), model_.graph.outputs().size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::vector<float>& means = taps[fmt::format("ReduceMean {}", i)];
      if (means.empty()) continue;  // Its branch was not taken.
      Seen& seen = ranges[names[i].first];
      seen.axis = names[i].second;
      widen_range(seen, taps[fmt::format("ReduceMin {}", i)], taps[fmt::format("ReduceMax {}", i)]);
      const float count = ++counts[names[i].first];
      seen.means.resize(means.size());
      for (std::size_t channel = 0; channel < means.size(); ++channel)
        seen.means[channel] += (means[channel] - seen.means[channel]) / count;
    }
  }
  std::erase_if(ranges, [](const auto& entry) {
    return !std::isfinite(entry.second.magnitude() + std::reduce(entry.second.means.begin(), entry.second.means.end()));
  });
  return ranges;
}

std::vector<LocalErrors> Laboratory::local_errors(std::span<const Trial> trials, std::span<const Feed> feeds,
                                                  Instant deadline) const {
  const auto add_taps = [&](Graph& graph, const BodyPath& scope) {
    Taps taps;
    Builder b(graph, "trial");
    std::set<int> measured;
    for (std::size_t i = 0; i < trials.size(); ++i) try {
        const FloatLayer& layer = layers_[trials[i].layer];
        if (layer.scope != scope) continue;
        const ValueId exact = graph.find(layer.result).value();
        if (measured.insert(trials[i].layer).second)
          taps.outputs.push_back({fmt::format("size {}", trials[i].layer), add_energy(b, layer, exact)});
        const ValueId lowered = trials[i].recipe(b, graph.find(layer.input).value());
        taps.outputs.push_back({fmt::format("error {}", i), add_energy(b, layer, b.op("Sub", {lowered, exact}))});
      } catch (const IllFormed&) {
        continue;
      }
    return taps;
  };
  RepeatableSession session = open(tapped(model_, add_taps));
  session.stop_repeating();
  session.load();
  std::vector<LocalErrors> all;
  for (const Feed& feed : feeds) {
    if (all.size() > 1 && now() > deadline) break;
    const Instant start = now();
    auto taps = taps_by_name(session.run(feed), model_.graph.outputs().size());
    LocalErrors& found = all.emplace_back(LocalErrors{now() - start});
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const std::vector<float>&errors = taps[fmt::format("error {}", i)],
            &sizes = taps[fmt::format("size {}", trials[i].layer)];
      double sum = 0;
      for (std::size_t row = 0; row < errors.size(); ++row)
        sum += errors[row] == 0 ? 0 : errors[row] / (sizes.at(row) + errors[row]);
      found.errors.push_back(errors.empty() ? std::nullopt : std::optional(sum / static_cast<double>(errors.size())));
    }
  }
  return all;
}

std::vector<double> Laboratory::follow(std::span<const Trial> trials, std::span<const LocalErrors> local,
                                       std::span<const Feed> feeds, Instant deadline) const {
  const auto gate_name = [](std::size_t trial) { return fmt::format("lowers {}", trial); };
  RepeatableSession session = open(tapped(with_saturations_shown(model_), [&](Graph& graph, const BodyPath& scope) {
    Taps taps;
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (layers_[trials[i].layer].scope != scope) continue;
      taps.inputs.push_back({gate_name(i), graph.add_value({gate_name(i), {DataType::boolean, {}}})});
      add_switch(graph, layers_[trials[i].layer], trials[i].recipe, taps.inputs.back().value);
    }
    return taps;
  }));
  const auto run = [&](Feed feed, std::size_t first, std::size_t end) {
    for (std::size_t i = 0; i < trials.size(); ++i)
      feed[gate_name(i)] = Tensor::scalar(DataType::boolean, first <= i && i < end ? 1 : 0);
    return session.run(feed);
  };
  std::vector<Outputs> exact;
  std::vector<LocalErrors> timed(local.begin(), local.end());
  session.load();
  for (std::size_t feed = 0; feed < local.size(); ++feed) {
    const Instant start = now();
    exact.push_back(run(feeds[feed], 0, 0));
    timed[feed].time = now() - start;
  }
  const auto error_on = [&](std::size_t feed, std::size_t first, std::size_t end) {
    return std::pow(relative_error(exact[feed], run(feeds[feed], first, end)), 2);
  };
  return sensitivities(timed, error_on, deadline);
}

}  // namespace equigraph
