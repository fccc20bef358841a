// Operators that spread an image over more places.

#include <algorithm>

#include "ops/op.h"

namespace equigraph {
namespace {

using Arrays = Op::Arrays;

void infer_conv_transpose(Call& call, const Setting&) {
  constexpr std::int64_t largest = 1 << 12;
  const Type &x = call.inputs[0], &w = call.inputs[1];
  Attributes& attributes = call.attributes;
  require(same_dtype(call.inputs) == DataType::f32 && w.rank() >= 3 && w.rank() == x.rank() && is_static(w.shape),
          "the weight must be static float32, of the input's rank");
  const Ints kernel = kernel_of(w);
  const std::size_t count = kernel.size();
  require(!attributes.contains("kernel_shape") || attributes.ints("kernel_shape") == kernel,
          "kernel_shape contradicts the weight");
  require(attributes.text("auto_pad") == "NOTSET", "automatic padding is not modelled");
  attributes.erase("kernel_shape");
  attributes.emplace("strides", Ints(count, 1));
  attributes.emplace("dilations", Ints(count, 1));
  attributes.emplace("pads", Ints(2 * count));
  attributes.emplace("output_padding", Ints(count));
  const Ints &strides = attributes.ints("strides"), &dilations = attributes.ints("dilations"),
             &pads = attributes.ints("pads"), &extra = attributes.ints("output_padding");
  require(strides.size() == count && dilations.size() == count && pads.size() == 2 * count && extra.size() == count,
          "a list has the wrong length");
  const std::int64_t groups = attributes.integer("group");
  require(groups > 0 && product(w.shape) != 0 && w.dim(0).size() % groups == 0,
          "the channels do not divide into the groups");
  same_extent(x.dim(1), w.dim(0));
  Shape shape{x.dim(0), w.dim(1) * groups};
  require(call.inputs.size() < 3 || call.inputs[2].shape == Shape{shape[1]}, "the bias needs one value a filter");
  for (std::size_t i = 0; i < count; ++i) {
    require(std::min(strides[i], dilations[i]) > 0 && std::min({pads[i], pads[count + i], extra[i]}) >= 0 &&
                std::max({strides[i], dilations[i], pads[i], pads[count + i]}) < largest && extra[i] < strides[i],
            "a stride, dilation or pad is out of range");
    const Dim& extent = x.shape[i + 2];
    shape.push_back((extent - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i] - pads[i] -
                    pads[count + i]);
    require(extent != 0 && (!extent.is_static() || shape.back().size() > 0), "the image or the result is empty");
  }
  call.results = {{x.dtype, shape}};
}

/// `x` with `gap` zeros after each element along `axis`.
Array spread(Algebra& a, const Array& x, int axis, std::int64_t gap) {
  Shape shape = x->type.shape, apart = shape;
  apart.insert(apart.begin() + axis + 1, 1);
  Ints pads(2 * apart.size());
  pads[apart.size() + axis + 1] = gap;
  shape[axis] = shape[axis] * (gap + 1);
  return a.reshape(a.pad(a.reshape(x, apart), pads, a.number(0, x)), shape);
}

/// A convolution, with the kernel reversed, of the input spread out by the strides.
std::vector<Array> conv_transpose(Algebra& a, const Call& call, Arrays x) {
  const Ints kernel = kernel_of(x[1]->type), &dilations = call.attributes.ints("dilations");
  const auto count = static_cast<int>(kernel.size());
  const std::int64_t groups = call.attributes.integer("group");
  Shape shape = x[1]->type.shape;
  const Dim channels = shape[0].floor_divide(groups);
  const Array blocks = a.transpose(a.reshape(x[1], {groups, channels, shape[1], product(kernel)}), {0, 2, 1, 3});
  shape[0] = shape[1] * groups;
  shape[1] = channels;
  std::vector<Array> operands(x.begin(), x.end());
  operands[1] = a.reshape(a.slice(blocks, 3, product(kernel) - 1, product(kernel), -1), shape);
  Ints pads;
  for (int i = 0; i < 2 * count; ++i) pads.push_back((kernel[i % count] - 1) * dilations[i % count]);
  for (int i = 0; i < count; ++i) operands[0] = spread(a, operands[0], i + 2, call.attributes.ints("strides")[i] - 1);
  const Op& conv = *find_op("Conv");
  const Call whole = make_call(conv, {operands[0]->type, operands[1]->type},
                               {{"group", groups}, {"pads", pads}, {"dilations", dilations}}, {conv.since});
  Array y = conv.meaning(a, whole, operands)[0];
  for (int i = 0; i < count; ++i) y = a.slice(y, i + 2, call.attributes.ints("pads")[i], call.results[0].dim(i + 2));
  return {y};
}

double conv_transpose_work(const Call& call) {
  const Type& w = call.inputs[1];
  return 2 * static_cast<double>(w.dim(0).size() * product(kernel_of(w))) /
         static_cast<double>(call.attributes.integer("group") * product(call.attributes.ints("strides")));
}

/// The windows of the convolution that `conv_transpose` makes.
double conv_transpose_scratch(const Call& call) {
  const Ints dims = sizes(call.inputs[0].shape), kernel = kernel_of(call.inputs[1]);
  auto elements = static_cast<double>(dims[0] * dims[1]);
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    elements *= static_cast<double>(kernel[i]) * static_cast<double>(dims[i + 2] * call.attributes.ints("strides")[i] +
                                                                     kernel[i] * call.attributes.ints("dilations")[i]);
  }
  return elements;
}

void infer_depth_to_space(Call& call, const Setting&) {
  constexpr std::int64_t largest = 1 << 12;
  const Type& x = call.inputs[0];
  const std::int64_t block = call.attributes.integer("blocksize");
  const std::string& mode = call.attributes.text("mode");
  require(x.dtype == DataType::f32 && x.rank() == 4 && (mode == "DCR" || mode == "CRD"),
          "only images of float32 are modelled");
  require(0 < block && block < largest && x.dim(1).size() % (block * block) == 0, "the channels do not fill blocks");
  call.results = {{x.dtype, {x.dim(0), x.dim(1).size() / (block * block), x.dim(2) * block, x.dim(3) * block}}};
}

std::vector<Array> depth_to_space(Algebra& a, const Call& call, Arrays x) {
  const Shape &from = x[0]->type.shape, &to = call.results[0].shape;
  const std::int64_t block = call.attributes.integer("blocksize");
  const Array y =
      call.attributes.text("mode") == "DCR"
          ? a.transpose(a.reshape(x[0], {from[0], block, block, to[1], from[2], from[3]}), {0, 3, 4, 1, 5, 2})
          : a.transpose(a.reshape(x[0], {from[0], to[1], block, block, from[2], from[3]}), {0, 1, 4, 2, 5, 3});
  return {a.reshape(y, to)};
}

}  // namespace

std::vector<Op> upsampling_ops() {
  return {
      {.name = "ConvTranspose",
       .kind = OpKind::linear,
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {{"group", 1},
                      {"kernel_shape"},
                      {"auto_pad", "NOTSET"},
                      {"strides"},
                      {"pads"},
                      {"dilations"},
                      {.name = "output_padding", .neutral = 0}},
       .infer = infer_conv_transpose,
       .meaning = conv_transpose,
       .work = conv_transpose_work,
       .scratch = conv_transpose_scratch,
       .spell = [](Call& call) { call.attributes["kernel_shape"] = kernel_of(call.inputs[1]); },
       .facts = {.traits = {Trait::layer, Trait::filters, Trait::refuses_empty},
                 .roles = {{2, OperandRole::offset}},
                 .types_since = {.bfloat16 = 22}}},
      {.name = "DepthToSpace",
       .kind = OpKind::movement,
       .attributes = {{"blocksize"}, {.name = "mode", .fallback = "DCR", .since = 11}},
       .infer = infer_depth_to_space,
       .meaning = depth_to_space},
  };
}

}  // namespace equigraph
