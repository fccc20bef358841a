#include "check/feed.h"

#include <algorithm>
#include <array>

namespace equigraph {

Feed draw_feed(const Graph& graph, int variant) {
  std::mt19937 random(variant);
  Sizes chosen;
  Feed feed;
  for (const Port& port : graph.inputs()) {
    if (port.fallback || !graph[port.value].type.is_known()) continue;
    Ints dims;
    for (const Dim& dim : graph[port.value].type.shape) {
      // Lengths are halved, not replaced, so that a size that a model needs to divide evenly mostly still does.
      const std::int64_t sample = dim.sample().value_or(1);
      const std::array<std::int64_t, feed_variants> batches{sample, sample + 2, sample + 1, sample};
      const std::array<std::int64_t, feed_variants> lengths{sample, (sample + 1) / 2, sample / 4 + 1, sample};
      const std::int64_t varied = (dims.empty() ? batches : lengths).at(variant);
      // Axes that the file calls by one name are told apart by a mark, and likely to be of one size.
      const std::string name = dim.text().substr(0, dim.name() ? dim.text().find('\'') : std::string::npos);
      dims.push_back(dim.is_static() || variant == 0 ? sample : chosen.try_emplace(name, varied).first->second);
    }
    feed[port.name] = draw_noise(graph, port, dims, variant, random);
  }
  return feed;
}

std::optional<Feed> draw_feed_at(const Graph& graph, const Sizes& sizes) {
  std::mt19937 random;
  Feed feed;
  for (const Port& port : graph.inputs()) {
    const Value& value = graph[port.value];
    const auto dims = sample_sizes(value.type.sampled_at(sizes).shape);
    const auto contents = sample_sizes(Type{DataType::i64, value.contents.value_or(Shape{})}.sampled_at(sizes).shape);
    if (!dims || !contents || std::ranges::any_of(*dims, [](std::int64_t size) { return size < 0; }))
      return std::nullopt;
    feed[port.name] =
        value.contents ? Tensor::of(value.type.dtype, *dims, *contents) : draw_noise(graph, port, *dims, 0, random);
  }
  return feed;
}

}  // namespace equigraph
