#include "workload/ladders.h"

#include <algorithm>
#include <array>

#include "workload/clues.h"

namespace equigraph {
namespace {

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
bool is_streaming(const Graph& graph) {
  return std::ranges::any_of(graph.inputs(),
                             [&](const Port& port) { return !port.fallback && is_recurrent_state(graph, port); });
}

std::vector<Rungs> rungs_for(const Graph& graph, const InputAxes& axes) {
  Rungs usual{{8, 256, 64, 64}, {16, 512, 64, 64}, {32, 4000, 128, 128}, {64, 16000, 224, 224}, {128, 48000, 448, 448}};
  if (gives_rows(graph)) usual.back().height = usual.back().width = 224;
  if (!axes.has(AxisRole::height)) usual.back().width = 320;  // A line of text.
  if (is_streaming(graph)) {
    constexpr std::int64_t chunk = 512;  // 32 ms at 16 kHz.
    for (Rung& rung : usual) rung.samples = std::min(rung.samples, chunk);
  }
  const Rungs lines{{1, 128, 32, 320}, {2, 160, 48, 320}, {4, 1024, 48, 320}};
  const Rungs large{{256, 1536, 256, 256}, {512, 2048, 384, 384}, {1024, 80000, 512, 512}, {3000, 160000, 640, 640}};
  return {usual, lines, large};
}

}  // namespace

std::vector<std::vector<SizeChoice>> size_ladders(const Graph& graph, const InputAxes& axes,
                                                  const SizeChoice& settled) {
  using enum AxisRole;
  std::vector<std::vector<SizeChoice>> ladders;
  for (const Rungs& rungs : rungs_for(graph, axes)) {
    std::vector<SizeChoice>& ladder = ladders.emplace_back();
    for (const Rung& rung : rungs) {
      ladder.push_back(settled);
      ladder.back().roles.insert({{batch, 1},
                                  {sequence, rung.tokens},
                                  {past, rung.tokens},
                                  {context, rung.tokens},
                                  {samples, rung.samples},
                                  {height, rung.height},
                                  {width, rung.width}});
    }
  }
  // The usual sizes again with one change each: a cache that is not empty, a batch of two, a length that is a batch.
  const std::vector<SizeChoice> usual = ladders.front();
  const auto add_changed = [&](const auto& change) { std::ranges::for_each(ladders.emplace_back(usual), change); };
  add_changed([](SizeChoice& choice) { choice.roles[past] = std::max<std::int64_t>(choice.roles[past], 1); });
  add_changed([](SizeChoice& choice) { choice.roles[batch] = 2; });
  add_changed([](SizeChoice& choice) { choice.roles[batch] = choice.roles[sequence]; });
  constexpr std::size_t most_axes = 8;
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
