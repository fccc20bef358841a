// Matrix products, which go to cuBLASLt.
//
// A row-major matrix is its own transpose in column-major order. So Y = X W is computed as Y' = W' X': the right
// operand goes first, and nothing is copied.

#include "target/cuda/lowering/product.h"

namespace equigraph::cuda {
namespace {

/// cuBLASLt has one stride from matrix to matrix. A stack that needs more is copied first.
Matrix matrix_of(Site& site, Stack& stack, const Ints& batch) {
  Ints strides = stack.batch_strides(batch);
  if (Strided(batch, {strides}).dims.size() > 1) {
    Ints dims = batch;
    dims.insert(dims.end(), stack.dims.end() - 2, stack.dims.end());
    strides.insert(strides.end(), stack.strides.end() - 2, stack.strides.end());
    stack = {copy_view(site, stack.tensor, dims, strides), dims, stack.transposed};
    strides = stack.batch_strides(batch);
  }
  const Ints step = Strided(batch, {strides}).strides[0];
  return {narrow(stack.dims.back()), narrow(stack.dims.end()[-2]), narrow(stack.strides.end()[-2]),
          step.empty() ? 0 : narrow(step[0]), stack.transposed};
}

/// Also the runtime's FusedMatMul, whose attributes MatMul leaves at their defaults.
Operands matmul(Site& site) {
  const Operand &a = site.input(), &b = site.input(1);
  require(a.rank() > 0 && b.rank() > 0, "a product of scalars");
  Stack x(a, a.rank() == 1 ? Ints{1, a.dims[0]} : a.dims, a.rank() > 1 && site.integer("transA", 0) != 0);
  Stack w(b, b.rank() == 1 ? Ints{b.dims[0], 1} : b.dims, b.rank() > 1 && site.integer("transB", 0) != 0);
  if (site.integer("transBatchA", 0) != 0) x.take_rows_from_first_axis();
  if (site.integer("transBatchB", 0) != 0) w.take_rows_from_first_axis();
  Operand y = multiply(site, x, w, site.attribute("alpha", 1.0F));
  if (a.rank() == 1) y.dims.erase(y.dims.end() - 2);
  if (b.rank() == 1) y.dims.pop_back();
  return {y};
}

/// Gemm's bias at the size of its result. As in the runtime's CUDA provider, a row or a column is spread by a product
/// with ones, so a bias costs a launch.
Operand spread(Site& site, const Operand& bias, const Ints& dims) {
  if (product(dims) == 0 || (bias.dims == dims && dims[0] > 1 && dims[1] > 1)) return bias;
  if (bias.count() == 1) return copy_view(site, bias, dims, {0, 0});
  const auto ones = [&](const Ints& shape) {
    return Stack(site.constant(Tensor::of(bias.dtype, shape, std::vector<float>(product(shape), 1))), shape, false);
  };
  const Ints column{dims[0], 1}, row{1, dims[1]};
  return bias.dims.back() == 1 ? multiply(site, {bias, column, false}, ones(row), 1)
                               : multiply(site, ones(column), {bias, row, false}, 1);
}

Operands gemm(Site& site) {
  const Attributes& attributes = site.normal_form();
  const Stack x(site.input(), site.input().dims, attributes.integer("transA") != 0);
  const Stack w(site.input(1), site.input(1).dims, attributes.integer("transB") != 0);
  const Operand c = site.optional(2);
  const float beta = attributes.real("beta");
  const Addend addend = c && beta != 0 ? Addend{spread(site, c, site.result_dims()), beta} : Addend{};
  return {multiply(site, x, w, attributes.real("alpha"), addend)};
}

}  // namespace

Operand multiply(Site& site, Stack x, Stack w, float alpha, const Addend& addend) {
  require(x.columns() == w.rows() && x.columns() > 0, "the inner extents differ or are zero");
  const Ints batch = sizes(broadcast_shapes(to_shape(x.batch()), to_shape(w.batch())));
  Ints dims = batch;
  dims.insert(dims.end(), {x.rows(), w.columns()});
  const Operand y = site.allocate(float_type({x.tensor, w.tensor, addend.matrix}), dims);
  const Index rows = narrow(x.rows()), columns = narrow(w.columns());
  Product work{y.dtype,
               narrow(product(batch)),
               matrix_of(site, w, batch),
               matrix_of(site, x, batch),
               {columns, rows, columns, rows * columns},
               alpha,
               addend.beta};
  // With one matrix on the right, a stack on the left is one tall matrix.
  if (work.a.stride == 0 && !x.transposed && work.b.stride == rows * work.b.leading) {
    work.b.columns = work.d.columns = rows * std::exchange(work.batch, 1);
  }
  if (work.batch == 1) work.a.stride = work.b.stride = work.d.stride = 0;
  site.launch(work, {y, w.tensor, x.tensor, addend.matrix});
  return y;
}

Lowerings product_lowerings() { return {{"MatMul", matmul}, {"com.microsoft.FusedMatMul", matmul}, {"Gemm", gemm}}; }

}  // namespace equigraph::cuda
