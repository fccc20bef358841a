// The operators that go to cuDNN: convolution, pooling, and normalization by channel.

#include <algorithm>
#include <numeric>

#include "ops/dense.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

using Slides = std::array<Slide, 3>;

int spatial_rank(const Operand& x) {
  require(3 <= x.rank() && x.rank() <= 5, "only 1 to 3 spatial axes are covered");
  return x.rank() - 2;
}

Slides slides_of(const Site& site, const Ints& kernel) {
  const Attributes& window = site.normal_form();
  const Ints result = site.result_dims();
  Slides slides;
  for (int i = 0; i < spatial_rank(site.input()); ++i) {
    slides[i] = {narrow(site.input().dims[i + 2]),
                 narrow(result[i + 2]),
                 narrow(kernel[i]),
                 narrow(window.ints("strides")[i]),
                 narrow(window.ints("dilations")[i]),
                 narrow(window.ints("pads")[i])};
  }
  return slides;
}

/// Whether padding both ends like the start gives the same windows, as it does if no window reaches the difference.
bool is_even(const Slide& slide) {
  const Index slack = slide.input + 2 * slide.pad - (slide.kernel - 1) * slide.dilation - 1;
  return slack >= 0 && slack / slide.stride + 1 == slide.output;
}

Planes planes_of(const Operand& x) {
  require(x.rank() >= 2, "it needs a channel axis");
  return {float_type({x}), narrow(x.dims[0]), narrow(x.dims[1]), narrow(extent_of(x.dims, 2, x.rank()))};
}

Operands conv(Site& site) {
  Operand x = site.input();
  const Operand &w = site.input(1), y = site.allocate(float_type(site.inputs()), site.result_dims());
  Slides slides = slides_of(site, {w.dims.begin() + 2, w.dims.end()});
  if (!std::ranges::all_of(slides, is_even)) {  // cuDNN takes one pad an axis, so the rest is copied in.
    const int rank = spatial_rank(x);
    Ints extra(2 * x.dims.size());
    for (int i = 0; i < rank; ++i) {
      const std::int64_t before = slides[i].pad, after = site.normal_form().ints("pads")[rank + i];
      slides[i].pad = narrow(std::min(before, after));
      slides[i].input += narrow(std::abs(before - after));
      extra[i + 2] = before - slides[i].pad;
      extra[x.rank() + i + 2] = after - slides[i].pad;
    }
    x = pad_with_zeros(site, x, extra);
  }
  site.launch(Convolution{x.dtype, narrow(x.dims[0]), narrow(x.dims[1]), narrow(w.dims[0]),
                          narrow(site.normal_form().integer("group")), std::max(spatial_rank(x), 2), slides},
              {y, x, w});
  if (site.optional(2)) site.launch(AddBias{planes_of(y)}, {y, site.input(2)});
  return {y};
}

Operands fused_conv(Site& site) {
  Operand y = conv(site)[0];  // Its normal form has a Relu, and no other activation.
  if (site.optional(3)) y = map(site, Formula::add, {y, site.input(3)}, y.dtype);
  return {map(site, Formula::relu, {y}, y.dtype)};
}

/// One axis of a ConvTranspose, as that of the convolution whose transpose it is, and the padding at its far end.
std::pair<Slide, Index> transposed_slide(const Site& site, int axis) {
  const int rank = spatial_rank(site.input());
  const auto entry = [&](std::string_view name, std::int64_t fallback, int at, int length) {
    const Ints list = site.attribute(name, Ints(length, fallback));
    require(std::ssize(list) == length, "a list has the wrong length");
    return narrow(list[at]);
  };
  Slide slide{.output = narrow(site.input().dims[axis + 2]),
              .kernel = narrow(site.input(1).dims[axis + 2]),
              .stride = entry("strides", 1, axis, rank),
              .dilation = entry("dilations", 1, axis, rank),
              .pad = entry("pads", 0, axis, 2 * rank)};
  Index after = entry("pads", 0, rank + axis, 2 * rank);
  const Index extra = entry("output_padding", 0, axis, rank);
  const Index unpadded = (slide.output - 1) * slide.stride + (slide.kernel - 1) * slide.dilation + 1 + extra;
  const auto mode = site.attribute<std::string>("auto_pad", "NOTSET");
  if (mode.starts_with("SAME") || site.node().attributes.contains("output_shape")) {
    const Index total = unpadded - entry("output_shape", slide.output * slide.stride, axis, rank);
    slide.pad = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    after = total - slide.pad;
  }
  slide.input = unpadded - slide.pad - after;
  require(std::min({slide.pad, after, extra}) >= 0 && extra < slide.stride && slide.output > 0,
          "its padding is not covered");
  return {slide, after};
}

Operands conv_transpose(Site& site) {
  const Operand &x = site.input(), &w = site.input(1);
  const std::int64_t groups = site.integer("group", 1);
  const int rank = spatial_rank(x);
  require(w.rank() == x.rank() && w.dims[0] == x.dims[1] && w.count() > 0, "the weight does not fit the input");
  Ints dims{x.dims[0], w.dims[1] * groups}, computed = dims, skipped(2);
  Slides slides;
  for (int i = 0; i < rank; ++i) {
    auto [slide, after] = transposed_slide(site, i);
    dims.push_back(slide.input);
    skipped.push_back(0);
    if (!is_even(slide)) {  // cuDNN takes one pad an axis, so the rest is cut off by a copy.
      skipped.back() = std::max(slide.pad - after, 0);
      slide.input += std::abs(slide.pad - after);
      slide.pad = std::min(slide.pad, after);
    }
    computed.push_back(slide.input);
    slides[i] = slide;
  }
  Operand y = site.allocate(float_type(site.inputs()), computed);
  site.launch(Convolution{x.dtype, narrow(dims[0]), narrow(dims[1]), narrow(x.dims[1]), narrow(groups),
                          std::max(rank, 2), slides, true},
              {y, x, w});
  if (computed != dims) {
    const Ints strides = dense::strides_of(computed);
    y = copy_view(site, y, dims, strides,
                  std::inner_product(skipped.begin(), skipped.end(), strides.begin(), std::int64_t{0}));
  }
  if (site.optional(2)) site.launch(AddBias{planes_of(y)}, {y, site.input(2)});
  return {y};
}

Operands pool(Site& site, PoolKind kind, const Slides& slides, const Ints& dims) {
  const Operand &x = site.input(), y = site.allocate(float_type({x}), dims);
  if (y.count() == 0) return {y};
  if (std::ranges::all_of(slides, [](const Slide& slide) { return is_even(slide) && slide.dilation == 1; })) {
    site.launch(Pool{kind, x.dtype, narrow(dims[0]), narrow(dims[1]), std::max(spatial_rank(x), 2), slides}, {y, x});
  } else {
    site.launch(UnevenPool{kind,
                           x.dtype,
                           narrow(y.count()),
                           {slides[0], slides[1], slides[2]},
                           {slides[0].output, slides[1].output, slides[2].output}},
                {y, x});
  }
  return {y};
}

Lowering local_pool(PoolKind kind) {
  return [kind](Site& site) {
    return pool(site, site.integer("count_include_pad", 0) != 0 ? PoolKind::mean_with_padding : kind,
                slides_of(site, site.normal_form().ints("kernel_shape")), site.result_dims());
  };
}

Lowering global_pool(PoolKind kind) {
  return [kind](Site& site) {
    Ints dims = site.input().dims;
    Slides slides;
    for (int i = 0; i < spatial_rank(site.input()); ++i) {
      require(dims[i + 2] > 0, "the input is empty");
      slides[i].input = slides[i].kernel = narrow(std::exchange(dims[i + 2], 1));
    }
    return pool(site, kind, slides, dims);
  };
}

Operands batch_norm(Site& site) {
  const Operand& x = site.input();
  Operands operands{site.allocate(x.dtype, site.result_dims()), x};
  for (int slot = 1; slot <= 4; ++slot) operands.push_back(cast(site, site.input(slot), DataType::f32));
  site.launch(BatchNorm{planes_of(x), site.normal_form().real("epsilon")}, operands);
  return {operands[0]};
}

/// As a batch normalization that takes its statistics from a batch of one, in which every plane is a channel.
Operands instance_norm(Site& site) {
  const Operand& x = site.input();
  const Planes planes = planes_of(x);
  Operands operands{site.allocate(x.dtype, x.dims), x};
  for (const int slot : {1, 2}) {
    require(site.input(slot).count() == planes.channels, "a parameter needs one value a channel");
    const Operand values = cast(site, site.input(slot), DataType::f32);
    operands.push_back(planes.batch == 1 ? values : copy_view(site, values, {planes.batch, planes.channels}, {0, 1}));
  }
  site.launch(BatchNorm{{x.dtype, 1, planes.batch * planes.channels, planes.pixels}, site.attribute("epsilon", 1e-5F)},
              operands);
  return {operands[0]};
}

Operands response_norm(Site& site) {
  const Operand &x = site.input(), y = site.allocate(x.dtype, x.dims);
  const ResponseNorm work{planes_of(x), narrow(site.integer("size", 0)), site.attribute("alpha", 1e-4F),
                          site.attribute("beta", 0.75F), site.attribute("bias", 1.0F)};
  require(1 <= work.size && work.size <= 16 && work.beta >= 0.01 && work.bias >= 1e-5,
          "its attributes are outside cuDNN's limits");
  site.launch(work, {y, x});
  return {y};
}

}  // namespace

Lowerings window_lowerings() {
  return {
      {"Conv", conv},
      {"com.microsoft.FusedConv", fused_conv},
      {"ConvTranspose", conv_transpose},
      {"MaxPool", local_pool(PoolKind::max)},
      {"AveragePool", local_pool(PoolKind::mean)},
      {"GlobalMaxPool", global_pool(PoolKind::max)},
      {"GlobalAveragePool", global_pool(PoolKind::mean)},
      {"BatchNormalization", batch_norm},
      {"InstanceNormalization", instance_norm},
      {"LRN", response_norm},
  };
}

}  // namespace equigraph::cuda
