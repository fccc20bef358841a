#include "rewrite/samples.h"

#include <numeric>

namespace equigraph {

ValueId sample_image(Sketch& s, std::int64_t channels, int spatial) {
  Ints dims = s.between(1, 5, spatial > 0 ? spatial : s.pick({1, 2, 2}));
  dims.insert(dims.begin(), {s.pick({1, 1, 2}), channels});
  return s.data(dims);
}

ValueId sample_rows(Sketch& s, std::int64_t width) {
  Ints dims = s.between(1, 3, s.pick({0, 1, 1, 2, 2, 3}));
  dims.push_back(width);
  return s.data(dims);
}

std::int64_t sample_groups(Sketch& s, std::int64_t channels, std::int64_t filters) {
  return std::gcd(std::gcd(channels, filters), s.pick<std::int64_t>({1, 1, 2, channels}));
}

ValueId sample_conv(Sketch& s, ValueId x, std::int64_t filters, const Ints& kernel, const Attributes& attributes) {
  Ints dims = kernel;
  dims.insert(dims.begin(),
              {filters, s.type(x).dim(1).size() / (attributes.contains("group") ? attributes.integer("group") : 1)});
  const ValueId weight = s.weight(dims);
  return s.op("Conv", {x, weight, s.one_in(3) ? no_value : s.weight({filters})}, attributes);
}

ValueId sample_conv(Sketch& s, ValueId x, std::int64_t filters) {
  const std::size_t count = s.shape(x).size() - 2;
  const Attributes attributes{{"group", sample_groups(s, s.type(x).dim(1).size(), filters)},
                              {"strides", s.between(1, 2, count)},
                              {"dilations", s.between(1, 2, count)},
                              {"pads", s.between(0, 2, 2 * count)}};
  return sample_conv(s, x, filters, s.between(1, 3, count), attributes);
}

ValueId sample_branch(Sketch& s, ValueId x, std::int64_t filters, const Ints& strides) {
  const std::size_t count = strides.size();
  const Ints kernel = s.between(1, 3, count), dilations = s.between(1, s.pick({1, 1, 2}), count);
  Ints pads(2 * count);
  for (std::size_t axis = 0; axis < count; ++axis) {
    const std::int64_t total = (kernel[axis] - 1) * dilations[axis];
    pads[axis] = s.one_in(3) ? s.between(0, total) : total / 2;
    pads[count + axis] = total - pads[axis] + (s.one_in(12) ? 1 : 0);
  }
  return sample_conv(s, x, filters, kernel,
                     {{"group", sample_groups(s, s.type(x).dim(1).size(), filters)},
                      {"strides", strides},
                      {"dilations", dilations},
                      {"pads", pads}});
}

ValueId sample_dense(Sketch& s, ValueId x, std::int64_t width) {
  const ValueId y = s.op("MatMul", {x, s.weight({s.type(x).dim(-1).size(), width})});
  return s.one_in(2) ? y : sample_arithmetic(s, "Add", y, s.type(y).rank() - 1);
}

ValueId sample_batch_norm(Sketch& s, ValueId x) {
  const Ints dims{s.type(x).rank() > 1 ? s.type(x).dim(1).size() : 1};
  return s.op("BatchNormalization", {x, s.weight(dims), s.weight(dims), s.weight(dims), s.positive(dims)},
              {{"epsilon", s.pick({0.25F, 2.0F})}});
}

ValueId sample_arithmetic(Sketch& s, const char* op, ValueId x, int axis) {
  const int rank = s.type(x).rank();
  const std::int64_t varying = s.one_in(5) ? s.between(0, rank - 1) : axis;
  Ints dims(s.between(rank - varying, s.one_in(8) ? rank + 1 : rank), 1);
  dims[dims.size() - (rank - varying)] = s.type(x).dim(varying).size();
  const ValueId constant = s.weight(s.one_in(5) ? Ints{} : dims);
  return s.op(op, s.one_in(4) && std::string_view(op) != "Div" ? std::vector{constant, x} : std::vector{x, constant});
}

ValueId sample_reshape(Sketch& s, ValueId x) {
  Ints dims(s.between(1, 4), 1);
  for (std::int64_t left = product(s.shape(x)).size(), factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) dims[s.between(0, std::ssize(dims) - 1)] *= factor;
  }
  return s.op("Reshape", {x}, {{"shape", dims}});
}

ValueId sample_along_axis(Sketch& s, ValueId x) {
  const std::int64_t axis = s.between(0, s.type(x).rank() - 1);
  switch (s.between(0, 4)) {
    case 0: return s.concat({x, s.op("Abs", {x})}, axis);
    case 1: return s.op("Slice", {x}, {{"starts", Ints{-2}}, {"ends", Ints{99}}, {"axes", Ints{axis}}});
    case 2: return s.op("ReduceMax", {x}, {{"axes", Ints{axis}}});
    default: return s.op(s.pick({"Softmax", "CumSum"}), {x}, {{"axis", axis}});
  }
}

ValueId sample_channelwise(Sketch& s, ValueId x) {
  const std::int64_t channels = s.type(x).dim(1).size();
  const std::size_t count = s.shape(x).size() - 2;
  const Ints one(count, 1), two(count, 2);
  const auto pointwise = [&](ValueId y, std::int64_t filters) { return sample_conv(s, y, filters, one, {}); };
  for (std::int64_t steps = s.between(1, 3); steps > 0; --steps) {
    switch (s.between(0, 7)) {
      case 0: x = s.op("Relu", {x}); break;
      case 5: x = sample_along_axis(s, x); break;
      case 1: x = sample_arithmetic(s, s.pick({"Mul", "Add"}), x, 1); break;
      case 2: x = s.op("MaxPool", {x}, {{"kernel_shape", two}, {"pads", s.between(0, 1, 2 * count)}}); break;
      case 3: x = s.add(x, pointwise(s.op("Relu", {pointwise(x, 1)}), channels)); break;
      case 4: s.output(x); break;
      default:
        x = sample_conv(
            s, x, channels, two,
            {{"group", channels}, {"pads", s.between(0, 1, 2 * count)}, {"strides", s.between(1, 2, count)}});
    }
  }
  return x;
}

ValueId sample_layout(Sketch& s, ValueId x) {
  return s.one_in(2) ? sample_reshape(s, x) : s.op("Transpose", {x}, {{"perm", s.permutation(s.type(x).rank())}});
}

void sample_next_layer(Sketch& s, ValueId x) {
  if (s.one_in(2)) x = sample_layout(s, x);
  switch (s.between(0, s.type(x).rank() > 2 ? 3 : 2)) {
    case 0: return s.output(s.op("MatMul", {s.weight({2, s.type(x).dim(s.type(x).rank() > 1 ? -2 : 0).size()}), x}));
    case 3: return s.output(sample_conv(s, x, 2, Ints(s.shape(x).size() - 2, 1), {}));
    default: return s.output(sample_dense(s, x, s.between(1, 3)));
  }
}

const char* sample_activation(Sketch& s) { return s.pick({"Relu", "Relu", "Tanh", "Abs"}); }

}  // namespace equigraph
