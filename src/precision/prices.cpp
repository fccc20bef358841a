#include "precision/prices.h"

#include <fmt/format.h>

#include <numeric>

#include "ops/numeric.h"
#include "ops/op.h"
#include "search/scope.h"
#include "support/interrupt.h"
#include "target/timing.h"

namespace equigraph {
namespace {

/// The time of a window's kernels, in milliseconds.
struct WindowTime {
  double entry = 0, work = 0, exit = 0;
};

/// Kernels that only convert types and layouts are what a chain saves.
WindowTime time_by_role(const std::vector<KernelTime>& kernels) {
  static const std::set<std::string> conversions{"Cast",      "QuantizeLinear", "DequantizeLinear",
                                                 "Transpose", "ReorderInput",   "ReorderOutput"};
  WindowTime time;
  for (const KernelTime& kernel : kernels)
    (!conversions.contains(kernel.op_type) ? time.work : time.work == 0 ? time.entry : time.exit) += kernel.ms;
  return time;
}

Model window_of(const Type& operand, int opset, const Recipe& recipe) {
  Model window{Graph(opset)};
  Builder b(window.graph);
  b.output(recipe(b, b.input("x", operand)));
  return window;
}

/// An offer for each form that is faster, in milliseconds.
std::vector<Offer> time_forms(Target& target, const FloatLayer& layer, std::span<const Form> forms, const Type& operand,
                              int opset) try {
  std::vector<Model> windows{window_of(operand, opset, [&](Builder& b, ValueId x) { return add_layer(b, layer, x); })};
  std::vector<Offer> offers;
  for (int form = 0; form < std::ssize(forms); ++form) try {
      const Recipe recipe = forms[form].fit(layer, any_range(layer, layer.channels()), any_range(layer, layer.width()));
      if (!recipe) continue;
      windows.push_back(window_of(operand, opset, recipe));
      offers.push_back({form, 0});
    } catch (const IllFormed&) {
      continue;  // The opset is too old for it.
    }
  if (offers.empty()) return offers;
  std::vector<const Model*> models;
  for (const Model& window : windows) models.push_back(&window);
  const auto kernels = time_kernels(target, models);
  const double exact = time_by_role(kernels[0]).work;
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const WindowTime time = time_by_role(kernels[i + 1]);
    const double gain = kernels[i + 1].empty() ? 0 : exact - time.work;
    offers[i] = forms[offers[i].form].carries ? Offer{offers[i].form, gain, time.entry, time.exit}
                                              : Offer{offers[i].form, gain - time.entry - time.exit};
  }
  return offers;
} catch (const CannotRun&) {
  return {};
} catch (const IllFormed&) {
  return {};  // The layer does not take these sizes, which were guessed.
}

/// A very wide product, such as an output layer, would take longer to load than all the others. Some of its columns do.
std::vector<Offer> time_forms_in_part(Target& target, FloatLayer layer, std::span<const Form> forms,
                                      const Type& operand, int opset) {
  constexpr std::int64_t most_bytes = 8 << 20, whole_vectors = 64;
  const std::int64_t width = layer.width(), parts = layer.weight->type.bytes() / most_bytes;
  if (layer.window || parts < 2 || width < parts * whole_vectors)
    return time_forms(target, layer, forms, operand, opset);
  const std::int64_t kept = width / parts / whole_vectors * whole_vectors;
  Graph scratch;
  Builder b(scratch);
  layer.weight = Constant::stored(evaluate(*scratch[b.slice(b.constant(layer.weight), 1, 0, kept)].constant));
  if (layer.bias) layer.bias = scratch[b.slice(b.constant(layer.bias), 0, 0, kept)].constant;
  std::vector<Offer> offers = time_forms(target, layer, forms, operand, opset);
  const double scale = static_cast<double>(width) / static_cast<double>(kept);
  for (Offer& offer : offers) offer = {offer.form, offer.gain * scale, offer.entry, offer.exit * scale};
  return offers;
}

std::optional<Type> operand_on(const FloatLayer& layer, const SizedWorkload& workload) {
  const std::optional<Ints> dims = sample_sizes(layer.operand.sampled_at(workload.sizes).shape);
  if (!is_taken(layer.scope, workload.conditions) || !dims || product(*dims) == 0) return std::nullopt;
  return Type{DataType::f32, to_shape(*dims)};
}

/// The multiplications of a layer, but for strides.
double weight_of(const FloatLayer& layer, const Type& operand) {
  return static_cast<double>(operand.bytes()) / static_cast<double>(layer.channels()) *
         static_cast<double>(layer.weight->type.bytes());
}

/// The mean of a layer's offers over the workloads on which it was timed. One that loses on any is left out, unless it
/// may hold a chain together.
std::vector<Offer> mean_offers(const std::vector<std::vector<Offer>>& timings, std::span<const Form> forms,
                               double count) {
  constexpr double tolerated_loss = 1e-4;
  std::vector<Offer> means;
  for (const Offer& first : timings.empty() ? std::vector<Offer>{} : timings[0]) {
    Offer mean{first.form, 0};
    bool loses = false;
    for (const std::vector<Offer>& timing : timings) {
      const auto offer = std::ranges::find(timing, first.form, &Offer::form);
      loses |= offer == timing.end() || (offer->gain < -tolerated_loss && !forms[first.form].carries);
      if (loses) break;
      mean = {first.form, mean.gain + offer->gain / count, mean.entry + offer->entry / count,
              mean.exit + offer->exit / count};
    }
    if (!loses) means.push_back(mean);
  }
  return means;
}

/// The layers that a value comes from or goes to, through the nodes that a form carries.
std::vector<int> neighbours_of(const Graph& graph, ValueId start, const Form& form,
                               const std::map<std::string, int>& layers, bool upstream) {
  constexpr std::size_t most_values = 32;
  std::set<int> found;
  std::vector<ValueId> reached{start};
  for (std::size_t next = 0; next < std::min(reached.size(), most_values); ++next) {
    const Value& value = graph[reached[next]];
    std::vector<NodeId> nodes{value.producer};
    if (!upstream) {
      nodes.clear();
      for (const Use use : value.uses) nodes.push_back(use.node);
    }
    for (const NodeId id : nodes) {
      if (id != no_node && has_trait(graph[id], Trait::extents_only)) continue;
      const bool has_name = id != no_node && !graph[id].outputs.empty() && graph[id].output() != no_value;
      const auto layer = has_name ? layers.find(graph[graph[id].output()].name) : layers.end();
      if (layer != layers.end() || id == no_node || !form.carries(graph, graph[id])) {
        found.insert(layer != layers.end() ? layer->second : Item::open_end);
        continue;
      }
      std::ranges::copy_if(upstream ? graph[id].inputs : graph[id].outputs, std::back_inserter(reached),
                           [&](ValueId each) {
                             return each != no_value && !graph[each].constant && is_float(graph[each].type.dtype) &&
                                    std::ranges::count(reached, each) == 0;
                           });
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace

std::vector<Item> price_forms(Target& target, const Assembler& assembler, std::span<const FloatLayer> layers,
                              std::span<const Form> forms, const std::vector<SizedWorkload>& workloads,
                              Instant deadline) {
  std::map<std::string, std::vector<Offer>> known;  // Layers of one shape take one time.
  std::vector<std::vector<std::vector<Offer>>> timings(layers.size());
  for (const SizedWorkload& workload : workloads) {
    std::multimap<double, std::size_t, std::greater<>> heaviest;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (const auto operand = operand_on(layers[i], workload)) heaviest.emplace(weight_of(layers[i], *operand), i);
    }
    for (const auto& [weight, i] : heaviest) {
      check_interrupt();
      const FloatLayer& layer = layers[i];
      const Type operand = *operand_on(layer, workload);
      const std::string shape =
          fmt::format("{} {} {} {} {}", operand.text(), layer.weight->type.text(), layer.bias != nullptr,
                      layer.ceiling.has_value(), to_text(layer.window.value_or(Attributes{})));
      if (!known.contains(shape) && now() > deadline) continue;
      if (!known.contains(shape))
        known[shape] = time_forms_in_part(target, layer, forms, operand, assembler.base().graph.opset());
      const double ms = workload.latency.count() / 1000;
      for (Offer& offer : timings[i].emplace_back(known[shape]))
        offer = {offer.form, offer.gain / ms, offer.entry / ms, offer.exit / ms};
    }
  }
  const std::vector<Micros> stakes = assembler.stakes(layers);
  std::vector<Item> items;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const auto runs_it = [&](const SizedWorkload& workload) { return is_taken(layers[i].scope, workload.conditions); };
    const double share =
        static_cast<double>(std::ranges::count_if(workloads, runs_it)) / static_cast<double>(workloads.size());
    std::vector<Offer> offers = mean_offers(timings[i], forms, static_cast<double>(timings[i].size()) / share);
    for (Offer& offer : offers) {
      if (runs_it(workloads[0])) offer.first_gain = std::ranges::find(timings[i][0], offer.form, &Offer::form)->gain;
      offer.gain -= share * (stakes[i] / std::ranges::find_if(workloads, runs_it)->latency);
    }
    std::erase_if(offers, [&](const Offer& offer) { return offer.gain <= 0 && !forms[offer.form].carries; });
    items.push_back({std::move(offers)});
  }
  return items;
}

void link_chains(const Graph& graph, std::span<const FloatLayer> layers, std::span<const Form> forms,
                 std::vector<Item>& items) {
  std::map<BodyPath, const Graph*> graphs{{{}, &graph}};
  const std::vector<FoundBody> bodies = bodies_in(graph);
  for (const FoundBody& body : bodies) graphs[body.scope] = body.graph.get();
  std::map<BodyPath, std::map<std::string, int>> by_name;
  for (int i = 0; i < std::ssize(layers); ++i)
    by_name[layers[i].scope].insert({{layers[i].name, i}, {layers[i].result, i}});
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const FloatLayer& layer = layers[i];
    const Graph& scope = *graphs.at(layer.scope);
    for (const Offer& offer : items[i].offers) {
      if (!forms[offer.form].carries) continue;
      items[i].sources =
          neighbours_of(scope, scope.find(layer.input).value(), forms[offer.form], by_name[layer.scope], true);
      items[i].sinks =
          neighbours_of(scope, scope.find(layer.result).value(), forms[offer.form], by_name[layer.scope], false);
    }
  }
}

}  // namespace equigraph
