#include "workload/ladders.h"

#include <algorithm>
#include <array>
#include <set>

#include "workload/clues.h"

namespace equigraph {
namespace {

/// Only the first axes are varied one by one.
constexpr std::size_t most_axes = 8;

/// One step of a ladder.
struct Rung {
  std::int64_t tokens, samples, height, width;
};
using Rungs = std::vector<Rung>;

/// A classifier gives a row for each image, and is made for smaller ones than a detector.
bool gives_rows(const Graph& graph) {
  return std::ranges::all_of(graph.outputs(), [&](const Port& port) { return graph[port.value].type.rank() <= 2; });
}

/// A model that is handed its state is run on a stream, one short chunk at a time.
Rungs in_chunks(Rungs rungs, const Graph& graph) {
  constexpr std::int64_t chunk = 512;  // 32 ms at 16 kHz.
  const auto is_state = [&](const Port& port) { return !port.fallback && is_recurrent_state(graph, port); };
  if (std::ranges::none_of(graph.inputs(), is_state)) return rungs;
  for (Rung& rung : rungs) rung.samples = std::min(rung.samples, chunk);
  return rungs;
}

/// `settled`, with each rung's sizes for the roles that it leaves open.
std::vector<SizeChoice> ladder_of(const Rungs& rungs, const SizeChoice& settled) {
  using enum AxisRole;
  std::vector<SizeChoice> ladder;
  for (const Rung& rung : rungs) {
    ladder.emplace_back(settled).roles.insert({{batch, 1},
                                               {sequence, rung.tokens},
                                               {past, rung.tokens},
                                               {context, rung.tokens},
                                               {samples, rung.samples},
                                               {height, rung.height},
                                               {width, rung.width}});
  }
  return ladder;
}

/// The fixed extents of the model's tensors, and then their quotients, as a flattened image has.
std::vector<std::int64_t> extents_within(const Graph& graph) {
  constexpr std::int64_t longest = 1 << 16;
  std::set<std::int64_t> extents, quotients;
  for_each_nested_node(graph, [&](const Graph& scope, const Node& node) {
    for (const ValueId input : node.inputs) {
      for (const Dim& dim : input == no_value ? Shape{} : scope[input].type.shape) {
        if (dim.is_static() && dim.size() > 1 && dim.size() < longest) extents.insert(dim.size());
      }
    }
  });
  for (const std::int64_t whole : extents) {
    for (const std::int64_t part : extents) {
      if (whole > part && whole % part == 0 && !extents.contains(whole / part)) quotients.insert(whole / part);
    }
  }
  std::vector<std::int64_t> all(extents.begin(), extents.end());
  all.insert(all.end(), quotients.begin(), quotients.end());
  return all;
}

std::vector<Rungs> rungs_for(const Graph& graph, const InputAxes& axes) {
  Rungs usual{{8, 256, 64, 64}, {16, 512, 64, 64}, {32, 4000, 128, 128}, {64, 16000, 224, 224}, {128, 48000, 448, 448}};
  if (gives_rows(graph)) usual.back().height = usual.back().width = 224;
  if (!axes.has(AxisRole::height)) usual.back().width = 320;  // A line of text.
  const Rungs lines{{1, 128, 32, 320}, {2, 160, 48, 320}, {4, 1024, 48, 320}};
  const Rungs large{{256, 1536, 256, 256}, {512, 2048, 384, 384}, {1024, 80000, 512, 512}, {3000, 160000, 640, 640}};
  return {in_chunks(usual, graph), lines, large};
}

}  // namespace

std::vector<std::vector<SizeChoice>> size_ladders(const Graph& graph, const InputAxes& axes,
                                                  const SizeChoice& settled) {
  using enum AxisRole;
  std::vector<std::vector<SizeChoice>> ladders;
  for (const Rungs& rungs : rungs_for(graph, axes)) ladders.push_back(ladder_of(rungs, settled));
  // The usual sizes again with one change each: a cache that is not empty, a batch of two, a length that is a batch,
  // and what looks like a waveform as long as the tokens.
  const std::vector<SizeChoice> usual = ladders.front();
  const auto add_changed = [&](const auto& change) { std::ranges::for_each(ladders.emplace_back(usual), change); };
  add_changed([](SizeChoice& choice) { choice.roles[past] = std::max<std::int64_t>(choice.roles[past], 1); });
  add_changed([](SizeChoice& choice) { choice.roles[batch] = 2; });
  add_changed([](SizeChoice& choice) { choice.roles[batch] = choice.roles[sequence]; });
  add_changed([](SizeChoice& choice) { choice.roles[samples] = choice.roles[sequence]; });
  for (const InputAxis& axis : std::span(axes.all()).first(std::min(most_axes, axes.all().size()))) {
    if (axis.role == batch || settled.shapes.contains(axis.input)) continue;
    add_changed([&](SizeChoice& choice) {
      if (!axis.name.empty()) {
        choice.axes.emplace(axis.name, 1);
      } else {
        choice.shapes = axes.shapes(choice);
        choice.shapes[axis.input][axis.index] = 1;
      }
    });
  }
  return ladders;
}

RangeEnds range_ends(const Graph& graph, const SizeChoice& typical, const SizeChoice& settled) {
  SizeChoice kept{typical.shapes, typical.axes, settled.roles};
  if (const auto batch = typical.roles.find(AxisRole::batch); batch != typical.roles.end()) kept.roles.insert(*batch);
  const Rungs small{{8, 4000, 64, 64}, {32, 16000, 128, 128}, {64, 32000, 224, 224}};
  const Rungs large{{512, 160000, 640, 640}, {256, 96000, 512, 512}, {192, 64000, 320, 320}};
  return {ladder_of(in_chunks(small, graph), kept), ladder_of(in_chunks(large, graph), kept)};
}

std::vector<SizeChoice> sizes_from_within(const Graph& graph, const InputAxes& axes, const SizeChoice& settled) {
  using enum AxisRole;
  constexpr std::size_t most_choices = 1000;
  const std::vector<std::int64_t> extents = extents_within(graph);
  std::vector<SizeChoice> choices;
  for (const std::int64_t stride : {1, 2, 4, 8, 16, 32}) {
    for (const std::int64_t extent : extents) {
      for (const InputAxis& axis : std::span(axes.all()).first(std::min(most_axes, axes.all().size()))) {
        if (axis.required || axis.role == batch || (axis.role == width && axes.has(height)) ||
            choices.size() == most_choices)
          continue;
        SizeChoice& choice = choices.emplace_back(settled);
        if (axis.role == height) choice.roles.emplace(width, extent * stride);
        axis.name.empty() ? void(choice.roles.emplace(axis.role, extent * stride))
                          : void(choice.axes.emplace(axis.name, extent * stride));
      }
    }
  }
  return choices;
}

std::vector<InputShapes> varied_shapes(const InputAxes& axes, const InputShapes& shapes, int variant, bool is_slow) {
  using enum AxisRole;
  const std::int64_t more_rows = std::array{0, is_slow ? 1 : 2, 1, 0}.at(variant), shrink = is_slow ? 4 : 1;
  const auto varied = [&](std::int64_t added_rows, std::int64_t multiple) {
    SizeChoice choice;
    for (const InputAxis& axis : axes.all()) {
      if (axis.required) continue;
      const std::int64_t size = shapes.at(axis.input)[axis.index], part = (size + shrink - 1) / shrink;
      // Lengths are halved, not replaced, so that a size that a model needs to divide evenly mostly still does.
      const std::int64_t length = std::array{part, (part + 1) / 2, part / 4 + 1, part}.at(variant);
      const std::int64_t rounded = multiple == 0 ? size : std::min(size, (length + multiple - 1) / multiple * multiple);
      const std::int64_t chosen = axis.role == batch ? size + added_rows : rounded;
      choice.roles.emplace(axis.role, chosen);
      if (axis.role != total && axis.role != past && !axis.name.empty()) choice.axes.emplace(axis.name, chosen);
    }
    // Once, new tokens follow a cache that is not empty.
    if (variant == feed_variants - 1 && multiple == 1 && choice.roles[past] == 0) choice.roles[past] = 3;
    InputShapes result = axes.shapes(choice);
    result.insert(shapes.begin(), shapes.end());  // Inputs of no declared rank keep theirs.
    return result;
  };
  constexpr std::int64_t coarsest_stride = 32;
  std::vector<InputShapes> candidates{varied(more_rows, 1), varied(more_rows, coarsest_stride), varied(0, 1)};
  if (!is_slow) candidates.push_back(varied(more_rows, 0));
  candidates.push_back(shapes);
  candidates.erase(std::ranges::unique(candidates).begin(), candidates.end());
  return candidates;
}

}  // namespace equigraph
