#include "check/feed.h"

#include <algorithm>
#include <array>
#include <random>

#include "support/fail.h"

namespace equigraph {
namespace {

constexpr std::int64_t largest_input_bytes = std::int64_t{4} << 30;

class Drawer {
 public:
  Drawer(const Graph& graph, int variant) : graph_(graph), variant_(variant), random_(variant) {}

  Tensor draw(const Port& port) {
    const Value& value = graph_[port.value];
    const DataType dtype = value.type.dtype;
    if (value.type.bytes() > largest_input_bytes)
      fail<InputError>("the input '{}', {}, is over 4 GiB", port.name, value.type.text());
    const Ints dims = sizes_for(value.type.shape);
    const std::int64_t count = product(dims);
    if (dtype == DataType::string) return Tensor::of_strings(dims, std::vector<std::string>(count, "text"));
    if (!is_computable(dtype))
      return {dtype, dims, SharedBytes::own(std::string((count * bit_width(dtype) + 7) / 8, '\0'))};
    if (const auto contents = value.contents ? sample_sizes(*value.contents) : std::nullopt)
      return Tensor::of(dtype, dims, *contents);
    std::vector<float> values(count);
    if (port.name.find("mask") != std::string::npos) {
      for (std::int64_t i = 0; i < count; ++i) values[i] = is_masked(i, dims.empty() ? 1 : dims.back()) ? 0 : 1;
    } else if (is_float(dtype)) {
      std::ranges::generate(values,
                            [&, normal = std::normal_distribution<float>()]() mutable { return normal(random_); });
    } else if (dtype == DataType::boolean && count == 1) {
      values[0] = static_cast<float>(1 - variant_ % 2);  // Takes both branches of an If.
    } else {
      const std::int64_t limit = index_limit(port.value), least = is_divisor(port.value) ? 1 : 0;
      std::ranges::generate(values, [&] { return static_cast<float>(least + random_() % limit); });
    }
    return Tensor::of(dtype, dims, std::move(values));
  }

 private:
  /// Lengths are halved and doubled, not replaced, so that a size that a model needs to divide evenly mostly still
  /// does.
  Ints sizes_for(const Shape& shape) {
    Ints dims;
    for (const Dim& dim : shape) {
      const std::int64_t sample = dim.sample().value_or(1);
      const std::array<std::int64_t, feed_variants> batches{sample, sample + 2, sample + 1, sample};
      const std::array<std::int64_t, feed_variants> lengths{sample, (sample + 1) / 2, sample / 4 + 1, sample};
      dims.push_back(
          dim.is_static()
              ? sample
              : chosen_.try_emplace(dim.text(), (dims.empty() ? batches : lengths).at(variant_)).first->second);
    }
    return dims;
  }

  bool is_masked(std::int64_t index, std::int64_t length) const {
    constexpr std::int64_t padding = 3;
    return std::array{false, index % length >= length - padding, index % length < padding, true}.at(variant_);
  }

  bool is_divisor(ValueId input) const {
    return std::ranges::any_of(graph_[input].uses, [&](Use use) {
      return use.node != no_node && use.slot == 1 &&
             (graph_[use.node].op_type == "Div" || graph_[use.node].op_type == "Mod");
    });
  }

  /// An input that indexes tables may take any row that they all have. Any other is 0 or 1, the likeliest to be valid.
  std::int64_t index_limit(ValueId input) const {
    constexpr std::int64_t exact_in_float = 1 << 24;
    std::optional<std::int64_t> rows;
    for (const NodeId id : graph_.readers(input)) {
      const Node& reader = graph_[id];
      if (!reader.is("Gather") || reader.inputs[1] != input) continue;
      const Dim& extent = graph_[reader.input()].type.dim(reader.attributes.integer("axis"));
      rows = std::min(rows.value_or(exact_in_float), extent.is_static() ? extent.size() : 1);
    }
    return std::max<std::int64_t>(rows.value_or(2), 1);
  }

  const Graph& graph_;
  int variant_;
  std::mt19937 random_;
  std::map<std::string, std::int64_t> chosen_;
};

}  // namespace

Feed draw_feed(const Graph& graph, int variant) {
  Drawer drawer(graph, variant);
  Feed feed;
  for (const Port& port : graph.inputs()) {
    if (!port.fallback && graph[port.value].type.is_known()) feed[port.name] = drawer.draw(port);
  }
  return feed;
}

}  // namespace equigraph
