// Convolutions along one axis as products whose rows are the windows of the whole batch; and layers of bytes.

#include "rewrite/rules/conv/conv_as_rows.h"

#include <algorithm>
#include <numeric>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// `x`, which is [batch, length, channel], between rows of `fill`.
ValueId padded_rows(Builder& b, ValueId x, const Windows1d& windows, ValueId fill) {
  if (fill == no_value) return b.pad(x, {0, windows.before, 0, 0, windows.after, 0});
  const auto border = [&](std::int64_t rows) {
    return expanded(b, fill, {extent_of(b, x, 0), fixed_extent(b, rows), extent_of(b, x, 2)});
  };
  std::vector parts{x};
  if (windows.before > 0) parts.insert(parts.begin(), border(windows.before));
  if (windows.after > 0) parts.push_back(border(windows.after));
  return b.concat(parts, 1);
}

/// The node's windows, and its weight as [tap and channel, filter]. Taps at the ends that read nothing but padding,
/// as on a short input, are left out.
std::pair<Windows1d, ValueId> windows_and_matrix(Builder& b, const Node& conv) {
  const Attributes& attributes = conv.attributes;
  const Shape shape = b.shape(conv.input(1));
  Windows1d windows{shape[1].size(),
                    shape[2].size(),
                    attributes.ints("strides")[0],
                    attributes.ints("dilations")[0],
                    attributes.ints("pads")[0],
                    attributes.ints("pads")[1]};
  std::int64_t first = 0;
  if (const Dim& length = b.type(conv.input()).dim(2); length.is_static()) {
    const std::int64_t travel = (b.type(conv.output()).dim(2).size() - 1) * windows.stride;
    for (; windows.taps > 1 && travel < windows.before && windows.dilation <= windows.before; ++first, --windows.taps)
      windows.before -= windows.dilation;
    while (windows.taps > 1 && (windows.taps - 1) * windows.dilation >= windows.before + length.size()) --windows.taps;
    windows.after =
        std::max<std::int64_t>(travel + (windows.taps - 1) * windows.dilation + 1 - windows.before - length.size(), 0);
    // Dropping taps must not make room for another window.
    require(windows.before + length.size() - (windows.taps - 1) * windows.dilation <= travel + windows.stride,
            "the windows would not be the same");
  }
  const ValueId taps = b.transpose(b.slice(conv.input(1), 2, first, first + windows.taps), {2, 1, 0});
  return {windows, b.reshape(taps, {shape[1] * windows.taps, shape[0]})};
}

bool is_plain_conv1d(const Graph& graph, const Node& node) {
  return node.op && graph[node.input()].type.rank() == 3 && node.attributes.integer("group") == 1 &&
         !graph[node.input()].constant && graph[node.input(1)].constant;
}

void match_conv_as_rows(const Graph& graph, NodeId root, Sites& sites) {
  if (!is_plain_conv1d(graph, graph[root])) return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node& conv = b.graph()[root];
                     const auto [windows, matrix] = windows_and_matrix(b, conv);
                     const ValueId y = b.op("MatMul", {windows_as_rows(b, conv.input(), windows), matrix});
                     b.replace(conv.output(), b.transpose(b.add(y, conv.input(2)), {0, 2, 1}));
                   }});
}

Attributes sample_windows(Sketch& s) {
  return {{"strides", Ints{s.pick({1, 1, 2, 4})}},
          {"dilations", Ints{s.pick({1, 1, 2})}},
          {"pads", s.between(0, s.between(0, 3), 2)},
          {"group", s.one_in(12) ? 2 : 1}};
}

void sample_conv_as_rows(Sketch& s) {
  const ValueId x = s.data({s.between(1, 2), s.between(1, 2), s.between(1, s.pick({2, 8}))});
  s.output(sample_conv(s, x, s.between(1, 3), {s.between(1, 4)}, sample_windows(s)));
}

/// A weight of bytes and its zero point, which may be `no_value`.
struct Bytes {
  ValueId weight, zero;
};

/// Both less the same number, so that the weight is of int8 from -64 to 63. Processors multiply uint8 by int8 fastest,
/// and some saturate the sum of two such products in 16 bits, which these weights cannot reach.
std::optional<Bytes> in_seven_bits(Builder& b, const Bytes& bytes) {
  constexpr std::int64_t half = 64;
  if (bytes.zero != no_value && !b.graph()[bytes.zero].constant) return std::nullopt;
  const Tensor weight = evaluate(*b.graph()[bytes.weight].constant);
  const Tensor zero =
      bytes.zero == no_value ? Tensor::scalar(weight.dtype(), 0) : evaluate(*b.graph()[bytes.zero].constant);
  const auto range_of = [](const Tensor& tensor) {
    const auto of = [](auto values) {
      const auto [least, most] = std::ranges::minmax(values);
      return std::pair<std::int64_t, std::int64_t>(least, most);
    };
    return tensor.dtype() == DataType::u8 ? of(tensor.view<std::uint8_t>()) : of(tensor.view<std::int8_t>());
  };
  const auto [least, most] = range_of(weight);
  const auto [least_zero, most_zero] = range_of(zero);
  const std::int64_t shift = least + half;
  if (most - shift >= half || least_zero - shift < INT8_MIN || most_zero - shift > INT8_MAX) return std::nullopt;
  const auto shifted = [&](const Tensor& tensor) {
    std::string data(tensor.bytes());
    for (char& byte : data) byte = static_cast<char>(byte - shift);
    return b.constant(Tensor(DataType::i8, tensor.dims(), SharedBytes::own(std::move(data))));
  };
  return Bytes{shifted(weight), shifted(zero)};
}

/// `x_zero` may be `no_value`.
ValueId product_of_bytes(Builder& b, ValueId x, ValueId x_zero, const Bytes& bytes) {
  return b.op("MatMulInteger", {x, bytes.weight, x_zero == no_value ? b.filled(0, x) : x_zero, bytes.zero});
}

void match_integer_conv_as_rows(const Graph& graph, NodeId root, Sites& sites) {
  if (!is_plain_conv1d(graph, graph[root]) || graph[graph[root].input()].type.dtype != DataType::u8) return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node& conv = b.graph()[root];
                     const auto [windows, matrix] = windows_and_matrix(b, conv);
                     const Bytes given{matrix, conv.input(3)};
                     const auto narrow = in_seven_bits(b, given);
                     require(narrow || b.type(matrix).dtype == DataType::u8, "the products may saturate");
                     const ValueId zero = conv.input(2) == no_value ? b.filled(0, conv.input()) : conv.input(2);
                     const ValueId rows = windows_as_rows(b, conv.input(), windows, zero);
                     b.replace(conv.output(),
                               b.transpose(product_of_bytes(b, rows, zero, narrow.value_or(given)), {0, 2, 1}));
                   }});
}

void match_pointwise_integer_conv(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op || graph[node.input()].type.dtype != DataType::u8 || graph[node.input()].type.rank() != 4) return;
  const auto is_all = [](const Ints& values, std::int64_t wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  if (graph[node.input()].constant || !graph[node.input(1)].constant || node.attributes.integer("group") != 1 ||
      !is_all(kernel_of(graph[node.input(1)].type), 1) || !is_all(node.attributes.ints("strides"), 1) ||
      !is_all(node.attributes.ints("pads"), 0))
    return;
  sites.push_back(
      {{root}, [=](Builder& b) {
         const Node& conv = b.graph()[root];
         const Shape shape = b.shape(conv.input(1));
         const Bytes given{b.transpose(b.reshape(conv.input(1), {shape[0], shape[1]}), {1, 0}), conv.input(3)};
         const auto narrow = in_seven_bits(b, given);
         require(narrow || b.type(given.weight).dtype == DataType::u8, "the products may saturate");
         const ValueId y =
             product_of_bytes(b, b.transpose(conv.input(), {0, 2, 3, 1}), conv.input(2), narrow.value_or(given));
         b.replace(conv.output(), b.transpose(y, {0, 3, 1, 2}));
       }});
}

/// Float32 holds every whole number up to 2^24, so sums that stay below it are exact in any order.
void match_integer_conv_in_floats(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::int64_t most_terms = (1 << 24) / (UINT8_MAX * UINT8_MAX);
  const Node& node = graph[root];
  if (!node.op || graph[node.input()].constant || !graph[node.input(1)].constant ||
      product(std::span(graph[node.input(1)].type.shape).subspan(1)).size() > most_terms)
    return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node& conv = b.graph()[root];
                     const auto cast = [&](ValueId x, DataType to) {
                       return b.op("Cast", {x}, {{"to", static_cast<std::int64_t>(to)}});
                     };
                     const auto centred = [&](std::size_t slot) {
                       const ValueId floats = cast(conv.input(slot), DataType::f32), zero = conv.input(slot + 2);
                       return zero == no_value ? floats : b.op("Sub", {floats, cast(zero, DataType::f32)});
                     };
                     b.replace(conv.output(),
                               cast(b.op("Conv", {centred(0), centred(1)}, conv.attributes), DataType::i32));
                   }});
}

/// Mostly of seven bits.
ValueId sample_bytes(Sketch& s, DataType dtype, const Ints& dims) {
  const std::int64_t low = dtype == DataType::u8 ? s.between(0, 127) : -64;
  const std::int64_t spread = dtype == DataType::u8 && s.one_in(4) ? 255 - low : 127;
  return s.constant(Tensor::of(dtype, dims, s.between(low, low + spread, product(dims))));
}

/// The operands of an operator of bytes, with none, one or both of the zero points.
std::vector<ValueId> sample_byte_operands(Sketch& s, const Ints& dims, const Ints& weight_dims, const Ints& zero_dims) {
  const DataType dtype = s.one_in(5) ? DataType::i8 : DataType::u8;
  std::vector operands{s.input("x", {DataType::u8, to_shape(dims)}), sample_bytes(s, dtype, weight_dims)};
  if (!s.one_in(6))
    operands.push_back(s.one_in(2) ? s.input("z", {DataType::u8, {}}) : sample_bytes(s, DataType::u8, {}));
  if (operands.size() > 2 && !s.one_in(6)) operands.push_back(sample_bytes(s, dtype, zero_dims));
  return operands;
}

void sample_integer_conv_as_rows(Sketch& s) {
  const Attributes attributes = sample_windows(s);
  const std::int64_t channels = s.between(1, 2), groups = attributes.integer("group");
  const Ints dims{s.between(1, 2), channels * groups, s.between(1, 8)};
  s.output(s.op("ConvInteger", sample_byte_operands(s, dims, {2, channels, s.between(1, 4)}, {}), attributes));
}

void sample_integer_conv_of_images(Sketch& s) {
  const std::int64_t channels = s.between(1, 2), groups = s.one_in(8) ? 2 : 1, taps = s.one_in(6) ? 2 : 1;
  const Attributes attributes{
      {"strides", Ints{1, s.one_in(8) ? 2 : 1}}, {"pads", Ints{0, s.one_in(8) ? 1 : 0, 0, 0}}, {"group", groups}};
  const Ints dims{s.between(1, 2), channels * groups, s.between(2, 3), s.between(1, 3)};
  s.output(s.op("ConvInteger", sample_byte_operands(s, dims, {2, channels, taps, 1}, {}), attributes));
}

void match_signed_weights(const Graph& graph, NodeId root, Sites& sites) {
  const Node& node = graph[root];
  if (!node.op || graph[node.input()].type.dtype != DataType::u8) return;
  const Value& weight = graph[node.input(1)];
  if (!weight.constant || weight.type.dtype != DataType::u8 || weight.type.bytes() == 0) return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node& product = b.graph()[root];
                     const auto narrow = in_seven_bits(b, {product.input(1), product.input(3)});
                     if (!narrow) throw IllFormed("the weight takes eight bits");
                     b.replace(product.output(), product_of_bytes(b, product.input(), product.input(2), *narrow));
                   }});
}

void sample_signed_weights(Sketch& s) {
  const Ints dims = s.between(1, 4, 3);
  s.output(s.op("MatMulInteger",
                sample_byte_operands(s, {dims[0], dims[1]}, {dims[1], dims[2]}, s.one_in(2) ? Ints{} : Ints{dims[2]})));
}

}  // namespace

ValueId windows_as_rows(Builder& b, ValueId x, const Windows1d& windows, ValueId fill) {
  // The weight may know the count of channels where inference does not.
  ValueId rows = b.reshape(b.transpose(x, {0, 2, 1}), {b.type(x).dim(0), b.type(x).dim(2), windows.channels});
  rows = padded_rows(b, rows, windows, fill);
  const Shape shape = b.shape(rows);
  // Places that are always read together are gathered as one.
  const std::int64_t run = windows.dilation == 1 && shape[1].is_static()
                               ? std::gcd(std::gcd(windows.taps, windows.stride), shape[1].size())
                               : 1;
  rows = b.reshape(rows, {shape[0], shape[1].floor_divide(run), shape[2] * run});
  const std::int64_t taps = windows.taps / run, stride = windows.stride / run;
  if (taps == 1 && stride == 1) return rows;
  const Extent length = extent_of(b, rows, 1);
  const std::int64_t reach = (taps - 1) * windows.dilation + 1;
  const Extent count{(length.dim - reach).floor_divide(stride) + 1,
                     over(b, plus(b, length.value, stride - reach), stride)};
  const ValueId starts = b.op("Unsqueeze", {times(b, range_to(b, count), stride)}, {{"axes", Ints{1}}});
  const ValueId offsets = times(b, b.constant(Tensor::ints(iota(taps))), windows.dilation);
  const ValueId gathered = b.op("Gather", {rows, at_load(b, "Add", {starts, offsets})}, {{"axis", 1}});
  return b.reshape(gathered, {shape[0], count.dim, shape[2] * windows.taps});
}

Rules conv_as_rows_rules() {
  return {
      make_rule("conv-as-rows", Phase::tuned, Domain::reals, {"Conv"}, match_conv_as_rows, sample_conv_as_rows,
                "Writes a one-dimensional convolution as one matrix product over the windows of the whole batch, which "
                "can have a quicker kernel."),
      make_rule("integer-conv-as-rows", Phase::tuned, Domain::any, {"ConvInteger"}, match_integer_conv_as_rows,
                sample_integer_conv_as_rows,
                "Writes a one-dimensional ConvInteger as one MatMulInteger over the windows of the whole batch, which "
                "can have a quicker kernel."),
      make_rule("pointwise-integer-conv", Phase::tuned, Domain::any, {"ConvInteger"}, match_pointwise_integer_conv,
                sample_integer_conv_of_images,
                "Writes a 1x1 ConvInteger as a MatMulInteger, whose weights the runtime packs once."),
      make_rule(
          "integer-conv-in-floats", Phase::tuned, Domain::any, {"ConvInteger"}, match_integer_conv_in_floats,
          sample_integer_conv_of_images,
          "Computes a ConvInteger with short sums in float32, which is exact for them and has far quicker kernels."),
      make_rule(
          "signed-weights", Phase::tuned, Domain::any, {"MatMulInteger"}, match_signed_weights, sample_signed_weights,
          "Shifts the uint8 weights of a MatMulInteger into int8, because processors multiply uint8 by int8 fastest."),
  };
}

}  // namespace equigraph
