// Reductions, softmax, and layer and RMS normalization.

#include <algorithm>

#include "ops/dense.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

/// In the fewest axes, which are by turns folded and kept.
TensorReduce merged(Fold fold, const Operand& x, const Ints& kept) {
  TensorReduce work{fold, x.dtype, {}, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims[axis] == 1) continue;
    if (work.input.empty() || (work.result.back() == 1) != (kept[axis] == 1)) {
      work.input.push_back(1);
      work.result.push_back(1);
    }
    work.input.back() *= narrow(x.dims[axis]);
    work.result.back() *= narrow(kept[axis]);
  }
  return work;
}

/// The runtime's CUDA provider has its own kernels for the sums and means of a matrix's rows or columns.
bool goes_to_cudnn(const TensorReduce& work) {
  const bool is_of_a_matrix = (work.fold == Fold::sum || work.fold == Fold::mean) && work.input.size() <= 2;
  return is_float(work.dtype) && !is_of_a_matrix && work.input != work.result && work.input.size() <= most_axes;
}

Lowering reduction(Fold fold) {
  return [fold](Site& site) -> Operands {
    const Operand &x = site.input(), y = site.allocate(x.dtype, site.result_dims());
    require(is_loadable(x.dtype), "its type is not covered");
    require(x.count() > 0 || y.count() == 0, "it folds an empty axis");
    Ints kept = x.dims, folded(x.dims.size(), 1);
    for (const std::int64_t axis : site.normal_form().ints("axes")) std::swap(kept[axis], folded[axis]);
    if (TensorReduce work = merged(fold, x, kept); goes_to_cudnn(work)) {
      for (auto* dims : {&work.input, &work.result}) dims->resize(std::max<std::size_t>(dims->size(), 4), 1);
      site.launch(work, {y, x});
    } else {
      const Ints strides = dense::strides_of(x.dims);
      site.launch(Reduce{fold, x.dtype, narrow(y.count()), narrow(product(folded)), Strided(kept, {strides}).walk<1>(),
                         Strided(folded, {strides}).walk<1>()},
                  {y, x});
    }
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

/// Over all the axes from `axis` on. The bias lacks either the axes just before those, or the first ones.
Operands bias_softmax(Site& site) {
  const Operand &x = site.input(), &bias = site.input(1), y = site.allocate(float_type({x, bias}), x.dims);
  if (y.count() == 0) return {y};
  const std::int64_t length = extent_of(x.dims, normal_axis(site.integer("axis", 1), x.rank()), x.rank());
  require(bias.count() > 0 && bias.count() % length == 0 && x.count() % bias.count() == 0, "the bias does not fit");
  Softmax work{false, x.dtype, narrow(x.count() / length), narrow(length), 1};
  work.addends = narrow(bias.count() / length);
  work.rows_per_addend = site.integer("is_inner_broadcast", 0) != 0 ? work.rows / work.addends : 1;
  site.launch(work, {y, x, bias});
  return {y};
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
    require(!operands[slot] || operands[slot].count() == work.length, "a parameter does not cover the normalized axes");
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

}  // namespace

Lowerings row_lowerings() {
  return {
      {"ReduceSum", reduction(Fold::sum)},
      {"ReduceMean", reduction(Fold::mean)},
      {"ReduceMax", reduction(Fold::max)},
      {"ReduceMin", reduction(Fold::min)},
      {"Softmax", softmax(false)},
      {"LogSoftmax", softmax(true)},
      {"com.microsoft.BiasSoftmax", bias_softmax},
      {"LayerNormalization", layer_norm(true)},
      {"SimplifiedLayerNormalization", layer_norm(false)},
      {"RMSNormalization", layer_norm(false)},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm(false)},
  };
}

}  // namespace equigraph::cuda
