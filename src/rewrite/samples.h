#pragma once

// Pieces of the families on which the C++ rules are verified.

#include "rewrite/sketch.h"

namespace equigraph {

/// An input of one or two spatial axes, or of exactly `spatial` if that is given.
ValueId sample_image(Sketch& s, std::int64_t channels, int spatial = 0);
/// An input of rank 1 to 4 whose last extent is `width`.
ValueId sample_rows(Sketch& s, std::int64_t width);

/// A group count that divides both.
std::int64_t sample_groups(Sketch& s, std::int64_t channels, std::int64_t filters);
/// A convolution of `x` with these attributes, with or without a bias.
ValueId sample_conv(Sketch& s, ValueId x, std::int64_t filters, const Ints& kernel, const Attributes& attributes);
/// A convolution with any groups, strides, dilations and asymmetric pads.
ValueId sample_conv(Sketch& s, ValueId x, std::int64_t filters);
/// A convolution with these strides whose result mostly has the extents of an unpadded 1x1 one. Its kernel has any
/// size, dilation and place.
ValueId sample_branch(Sketch& s, ValueId x, std::int64_t filters, const Ints& strides);
/// A product with a matrix, with or without a bias.
ValueId sample_dense(Sketch& s, ValueId x, std::int64_t width);
ValueId sample_batch_norm(Sketch& s, ValueId x);
/// `op` with a constant, on either side, that mostly varies along `axis` and sometimes along another.
ValueId sample_arithmetic(Sketch& s, const char* op, ValueId x, int axis);
/// A few steps that mostly keep the channels of an image apart.
ValueId sample_channelwise(Sketch& s, ValueId x);
/// An operator that works along some axis, and keeps the rank.
ValueId sample_along_axis(Sketch& s, ValueId x);
/// A reshape to any rank up to 4.
ValueId sample_reshape(Sketch& s, ValueId x);
/// That, or a transpose.
ValueId sample_layout(Sketch& s, ValueId x);
/// Makes an output of a layer that reads `x`, perhaps through a layout node, and perhaps with its weight on the left.
void sample_next_layer(Sketch& s, ValueId x);
const char* sample_activation(Sketch& s);

}  // namespace equigraph
