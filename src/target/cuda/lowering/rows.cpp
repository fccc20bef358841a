// Reductions, softmax and the normalizations that compute their own statistics.

#include <algorithm>

#include "ops/dense.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

Lowering reduction(Fold fold) {
  return [fold](Site& site) -> Operands {
    const Operand &x = site.input(), y = site.allocate(x.dtype, site.result_dims());
    require(is_loadable(x.dtype), "its type is not covered");
    Ints kept = x.dims, folded(x.dims.size(), 1);
    for (const std::int64_t axis : site.normal_form().ints("axes")) std::swap(kept[axis], folded[axis]);
    const Ints strides = dense::strides_of(x.dims);
    site.launch(Reduce{fold, x.dtype, narrow(y.count()), narrow(product(folded)), Strided(kept, {strides}).walk<1>(),
                       Strided(folded, {strides}).walk<1>()},
                {y, x});
    return {y};
  };
}

Lowering softmax(bool logarithmic) {
  return [logarithmic](Site& site) -> Operands {
    const Operand &x = site.input(), y = site.allocate(float_type({x}), x.dims);
    if (y.count() == 0) return {y};
    const bool flattens = site.opset() < 13;
    const int axis = normal_axis(site.integer("axis", flattens ? 1 : -1), x.rank());
    const int end = flattens ? x.rank() : axis + 1;
    const std::int64_t length = extent_of(x.dims, axis, end);
    site.launch(
        Softmax{logarithmic, x.dtype, narrow(x.count() / length), narrow(length), extent_of(x.dims, end, x.rank())},
        {y, x});
    return {y};
  };
}

/// Normalizes the axes from `axis` on. `rest` are the operands from the scale on.
Operand normalize(Site& site, Normalize work, int axis, const Operands& rest) {
  const Operand& x = site.input();
  Operands operands{site.allocate(x.dtype, x.dims), x};
  operands.insert(operands.end(), rest.begin(), rest.end());
  operands.resize(Normalize::sum + 1);
  if (x.count() == 0) return operands[0];
  work.dtype = float_type(operands);
  work.rows = narrow(extent_of(x.dims, 0, axis));
  work.length = narrow(extent_of(x.dims, axis, x.rank()));
  for (const int slot : {Normalize::scale, Normalize::bias, Normalize::addend}) {
    require(!operands[slot] || operands[slot].count() == (work.channels != 0 ? work.channels : work.length),
            "a parameter does not cover the normalized axes");
  }
  const Operand& residual = operands[Normalize::residual];
  require(!residual || (residual.count() > 0 && residual.count() % work.length == 0), "the residual does not fit");
  work.residual_rows = residual ? narrow(residual.count() / work.length) : 1;
  site.launch(work, operands);
  return operands[0];
}

Lowering layer_norm(bool centres) {
  return [centres](Site& site) -> Operands {
    return {normalize(site, {.centres = centres, .epsilon = site.attribute("epsilon", 1e-5F)},
                      normal_axis(site.integer("axis", -1), site.input().rank()), {site.input(1), site.optional(2)})};
  };
}

/// The inputs are x, the residual, the scale, the bias if it centres, and an addend. The fourth output is their sum.
Lowering skip_layer_norm(bool centres) {
  return [centres](Site& site) -> Operands {
    const Operand &x = site.input(), sum = site.wants(3) ? site.allocate(x.dtype, x.dims) : Operand{};
    const Operand y = normalize(
        site, {.centres = centres, .epsilon = site.attribute("epsilon", 1e-12F)}, normal_axis(-1, x.rank()),
        {site.input(2), centres ? site.optional(3) : Operand{}, site.input(1), site.optional(centres ? 4 : 3), sum});
    return {y, {}, {}, sum};
  };
}

Operands instance_norm(Site& site) {
  require(site.input().rank() >= 3, "it needs a spatial axis");
  const Normalize work{
      .centres = true, .epsilon = site.attribute("epsilon", 1e-5F), .channels = narrow(site.input().dims[1])};
  return {normalize(site, work, 2, {site.input(1), site.input(2)})};
}

}  // namespace

Lowerings row_lowerings() {
  return {
      {"ReduceSum", reduction(Fold::sum)},
      {"ReduceMean", reduction(Fold::mean)},
      {"ReduceMax", reduction(Fold::max)},
      {"ReduceMin", reduction(Fold::min)},
      {"Softmax", softmax(false)},
      {"LogSoftmax", softmax(true)},
      {"LayerNormalization", layer_norm(true)},
      {"SimplifiedLayerNormalization", layer_norm(false)},
      {"RMSNormalization", layer_norm(false)},
      {"InstanceNormalization", instance_norm},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm(false)},
  };
}

}  // namespace equigraph::cuda
