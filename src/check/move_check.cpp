#include "check/move_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "check/feed.h"
#include "check/outliers.h"
#include "ir/precision.h"
#include "ops/builder.h"
#include "ops/numeric.h"

namespace equigraph {
namespace {

enum class Kind : std::uint8_t { ordinary, offset, flat, large, small };
constexpr std::array kind_names{"ordinary", "offset", "flat", "large", "small"};

/// Flat rows lie at this many levels, since it takes some luck for their rounding to matter.
constexpr std::size_t levels = 13;

/// A kind of values to try a region on.
struct Probe {
  Kind kind = Kind::ordinary;
  std::size_t first_level = 0;  ///< Of flat rows.
};

std::size_t row_length(const Tensor& tensor) { return tensor.dims().empty() ? 1 : tensor.dims().back(); }

/// What is tried after the ordinary values. Inputs with few rows take several runs to lie at every level.
std::vector<Probe> hard_probes(const Feed& drawn) {
  std::size_t rows = 0;
  for (const auto& [name, tensor] : drawn) {
    if (is_float(tensor.dtype()) && row_length(tensor) > 0)
      rows = std::max(rows, static_cast<std::size_t>(product(tensor.dims())) / row_length(tensor));
  }
  if (rows == 0) return {};
  std::vector<Probe> probes{{Kind::offset}};
  for (std::size_t level = 0; level < levels; level += rows) probes.push_back({Kind::flat, level});
  probes.insert(probes.end(), {{Kind::large}, {Kind::small}});
  return probes;
}

/// The values at which the input's first offset cancels, if a node adds or subtracts one.
std::optional<std::vector<double>> centre_of(const Graph& graph, ValueId input, const Ints& dims) try {
  constexpr double least_mask = 1e8;
  for (const NodeId id : graph.readers(input)) {
    const Node& node = graph[id];
    const bool is_norm = node.is("BatchNormalization");
    if (!is_norm && !node.is("Add") && !node.is("Sub")) continue;
    const ConstantPtr& offset = graph[node.inputs[is_norm ? 3 : node.input() == input ? 1 : 0]].constant;
    if (!offset) continue;
    Graph scratch;
    Builder b(scratch);
    Shape shape = offset->type.shape;
    if (is_norm) shape.resize(dims.size() - 1, 1);
    const ValueId full = b.op("Expand", {b.reshape(b.constant(offset), shape)}, {{"shape", dims}});
    if (b.shape(full) != to_shape(dims)) continue;
    std::vector<double> centre = evaluate(*scratch[full].constant).values<double>();
    for (double& value : centre) value = !(std::abs(value) < least_mask) ? 0 : node.is("Add") ? -value : value;
    return centre;
  }
  return std::nullopt;
} catch (const IllFormed&) {
  return std::nullopt;
}

/// The same feed with its long dynamic axes cut short. Lengths keep their remainder, in case one must divide evenly.
Feed shortened(const Feed& feed, const Graph& before, const Graph& after) {
  constexpr std::int64_t step = 16;
  Feed result = feed;
  for (const Graph* graph : {&before, &after}) {
    for (const Port& port : graph->inputs()) {
      const Tensor& tensor = feed.at(port.name);
      const Type& type = (*graph)[port.value].type;
      Ints dims = tensor.dims();
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (!type.dim(axis).is_static()) dims[axis] = std::min(dims[axis], step + dims[axis] % step);
      }
      if (dims == tensor.dims() || !is_computable(type.dtype)) continue;
      const std::string_view bytes = tensor.bytes().substr(0, product(dims) * bit_width(type.dtype) / 8);
      result[port.name] = {type.dtype, dims, SharedBytes::own(std::string(bytes))};
    }
  }
  return result;
}

bool is_finite(const Outputs& outputs) {
  return std::ranges::all_of(outputs, [](const Output& output) {
    return std::ranges::all_of(output.parts, [](const Tensor& part) {
      return !is_float(part.dtype()) ||
             std::ranges::all_of(part.values<double>(), [](double value) { return std::isfinite(value); });
    });
  });
}

/// One region, loaded.
struct Loaded {
  const Graph& graph;
  Session session;

  Outputs run(const Feed& all) {
    Feed feed;
    for (const Port& port : graph.inputs()) feed[port.name] = all.at(port.name);
    return session.run(feed);
  }
};

class RegionComparison {
 public:
  RegionComparison(Loaded& before, Loaded& after, const Tolerance& tolerance)
      : before_(before), after_(after), tolerance_(tolerance) {}

  /// The first disagreement, or else the difference on ordinary values. Throws if the first region fails on those.
  Difference operator()(const Feed& drawn) {
    Difference ordinary = compare(drawn, {}, {drawn}, before_.run(drawn));
    if (!ordinary.agrees()) return ordinary;
    for (const Probe& probe : hard_probes(drawn)) {
      const Probed input = probed(drawn, probe);
      Outputs wanted;
      try {
        wanted = before_.run(input.feed);
      } catch (const RuntimeFailure&) {
        continue;  // The floats may be sizes or scales, which cannot take any value.
      }
      Difference found = compare(drawn, probe, input, wanted);
      if (found.agrees() || !is_finite(wanted)) continue;
      // The sides agree on ordinary values, so the rule is inexact and not wrong, however large the error.
      constexpr double inexact = 2;
      found.excess = inexact;
      found.cause += std::string(", on ") + kind_names.at(static_cast<std::size_t>(probe.kind)) + " values";
      return found;
    }
    return ordinary;
  }

 private:
  struct Probed {
    Feed feed;
    double last_place = 0;  ///< Of the largest input, less its centre.
  };

  /// Each element then moves up or down by `nudge` units in its last place, or in that of its distance from its centre.
  Probed probed(const Feed& drawn, Probe probe, double nudge = 0) const {
    constexpr double silence = -23.0259;  // The logarithm of 1e-10.
    std::minstd_rand random(drawn.size());
    Probed result{drawn};
    for (auto& [name, tensor] : result.feed) {
      if (!is_float(tensor.dtype())) continue;
      const double far = is_half(tensor.dtype()) ? 4 : 32, epsilon = precision_of(tensor.dtype()).epsilon;
      const auto input = probe.kind == Kind::offset ? before_.graph.find(name) : std::nullopt;
      const auto centre = input ? centre_of(before_.graph, *input, tensor.dims()) : std::nullopt;
      const double scale =
          std::array{1.0, 1.0, 0.0, far * far, 1 / (far * far)}.at(static_cast<std::size_t>(probe.kind));
      const double shift = probe.kind == Kind::flat ? silence : probe.kind == Kind::offset && !centre ? far : 0;
      std::vector<double> values = tensor.values<double>();
      const std::size_t row = row_length(tensor);
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double level =
            probe.kind == Kind::flat ? 1 + static_cast<double>((probe.first_level + i / row) % levels) / levels : 1;
        const double value = values[i] * scale + shift * level;
        result.last_place = std::max(result.last_place, std::abs(value) * epsilon);
        values[i] =
            value * (1 + (nudge == 0 || random() % 2 == 0 ? nudge : -nudge) * epsilon) + (centre ? (*centre)[i] : 0);
      }
      tensor = Tensor::of(tensor.dtype(), tensor.dims(), std::move(values));
    }
    return result;
  }

  Difference compare(const Feed& drawn, Probe probe, const Probed& input, const Outputs& wanted) try {
    const Outputs found = after_.run(input.feed);
    // A user's tolerance is meant for the model's own values.
    const Tolerance tolerance = probe.kind == Kind::ordinary ? tolerance_ : Tolerance{};
    Difference result = difference(wanted, found, tolerance);
    if (result.agrees() || result.fault != Fault::values) return result;
    if (probe.kind != Kind::ordinary && difference(wanted, found, tolerance_).agrees()) return {};
    return difference(wanted, found, tolerance, rounding_errors(drawn, probe, wanted, input.last_place));
  } catch (const RuntimeFailure& failure) {
    return Difference::of_failure(failure);
  }

  /// For each output, the error that rounding explains. It is found by moving the inputs in their last place, or far
  /// enough that a quantizer is sure to take another step somewhere.
  std::vector<double> rounding_errors(const Feed& drawn, Probe probe, const Outputs& wanted, double last_place) {
    const Graph& graph = before_.graph;
    const auto has = [&](auto test) { return std::ranges::any_of(graph.sorted(), test); };
    const bool halves = has([&](NodeId id) { return graph[id].op && is_half(graph[graph[id].output()].type.dtype); });
    const bool quantizes = !halves && has([&](NodeId id) { return graph[id].op_type.ends_with("QuantizeLinear"); });
    // A region rounds many times, and a long sum gathers errors. A half has few digits to spare.
    const double allowance = quantizes || halves ? 2 : 32;
    const Outputs nudged = before_.run(probed(drawn, probe, quantizes ? 4096 : 1).feed);
    std::vector<double> errors;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const double least = probe.kind == Kind::ordinary ? 0 : last_place / 4;
      errors.push_back(allowance * std::max(difference({wanted[i]}, {nudged.at(i)}).error, least));
    }
    return errors;
  }

  Loaded &before_, &after_;
  const Tolerance& tolerance_;
};

/// Short axes are quicker. They may break a relation between extents, so only their agreement counts. `feed` becomes
/// the one that decided.
Difference difference_on(Feed& feed, Loaded& before, Loaded& after, const Tolerance& tolerance) {
  RegionComparison compare(before, after, tolerance);
  if (Feed short_feed = shortened(feed, before.graph, after.graph); short_feed != feed) {
    try {
      if (Difference found = compare(short_feed); found.agrees()) return feed = std::move(short_feed), found;
    } catch (const RuntimeFailure&) {
      return compare(feed);
    }
  }
  return compare(feed);
}

/// Whether the second region refuses sizes that the first takes, or gives other shapes there.
Difference difference_at_edges(Loaded& before, Loaded& after, const Feed& usual, const std::vector<Sizes>& edges) {
  const auto is_at_edge = [&](const auto& input) {
    const auto is_usual = [](std::int64_t size, std::int64_t former) { return size > 1 || size == former; };
    return !std::ranges::equal(input.second.dims(), usual.at(input.first).dims(), is_usual);
  };
  std::vector<Feed> tried;
  for (const Sizes& sizes : edges) {
    std::optional<Feed> feed = draw_feed_at(before.graph, sizes), more = draw_feed_at(after.graph, sizes);
    if (!feed || !more) continue;
    feed->merge(*more);
    if (std::ranges::none_of(*feed, is_at_edge) || std::ranges::count(tried, *feed) > 0) continue;
    tried.push_back(*feed);
    std::optional<Outputs> wanted;
    try {
      wanted = before.run(*feed);
      if (Difference found = difference(*wanted, after.run(*feed)); found.fault == Fault::form)
        return found.fault = Fault::refused, found;
    } catch (const RuntimeFailure& failure) {
      if (wanted) return Difference::of_failure(failure);
    }
  }
  return {};
}

Difference difference_near_outliers(Loaded& before, Loaded& after, const Feed& feed, const Tolerance& tolerance) try {
  const RunModel run_before = std::bind_front(&Loaded::run, &before), run_after = std::bind_front(&Loaded::run, &after);
  const Outputs usual_before = run_before(feed), usual_after = run_after(feed);
  for (const OutlierPlace& place : outlier_places(feed, 0)) {
    const auto probe = probe_with_outliers(feed, place, usual_before, run_before);
    if (Difference found = probe ? spread_of(*probe, usual_after, run_after, tolerance) : Difference{}; !found.agrees())
      return found;
  }
  return {};
} catch (const RuntimeFailure&) {
  return {};
}

}  // namespace

std::optional<Difference> compare_regions(Runtime& runtime, Stage& stage, const Model& before, const Model& after,
                                          const Tolerance& tolerance, const Extremes& extremes) try {
  Feed drawn = draw_feed(before.graph);
  if (!std::ranges::all_of(after.graph.inputs(), [&](const Port& port) { return drawn.contains(port.name); }))
    drawn.merge(draw_feed(after.graph));
  const auto load = [&](const Model& region) {
    return Loaded{region.graph, runtime.open(*stage.write(region), {.threads = 1, .is_scratch = true})};
  };
  Loaded first = load(before);
  std::optional<Loaded> second;
  try {
    second.emplace(load(after));
  } catch (const RuntimeFailure& failure) {
    return Difference::of_failure(failure);
  }
  Feed feed = drawn;
  Difference found = difference_on(feed, first, *second, tolerance);
  if (!found.agrees()) return found;
  Difference spread = extremes.outliers ? difference_near_outliers(first, *second, feed, tolerance) : Difference{};
  if (Difference refusal = difference_at_edges(first, *second, drawn, extremes.edges); !refusal.agrees())
    return refusal;
  spread.error = found.error;
  return spread.agrees() ? found : spread;
} catch (const RuntimeFailure&) {
  return std::nullopt;
}

}  // namespace equigraph
