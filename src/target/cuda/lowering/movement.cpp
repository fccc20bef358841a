// Operators that copy elements, share them, or make them from sizes alone.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/dense.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

/// How many elements of this type a kernel can move as one unit, if they come in runs that are multiples of `run`.
struct Unit {
  Unit(DataType dtype, std::int64_t run) {
    const int element_bytes = bit_width(dtype) / 8;
    require(element_bytes > 0, "its type is not covered");
    elements = std::gcd(run, std::int64_t{sizeof(WidestUnit)} / element_bytes);
    bytes = narrow(elements) * element_bytes;
  }
  std::int64_t elements;
  int bytes;
};

Operands pass_on(Site& site) { return {site.input()}; }

Operands share(Site& site) { return {site.input().reshaped(site.result_dims())}; }

Operands transpose(Site& site) {
  const Ints strides = permuted(dense::strides_of(site.input().dims), site.normal_form().ints("perm"));
  return {copy_view(site, site.input(), site.result_dims(), strides)};
}

Operands expand(Site& site) {
  const Ints dims = site.result_dims();
  return {copy_view(site, site.input(), dims, broadcast_strides(site.input().dims, dims))};
}

Operands slice(Site& site) {
  const Attributes& bounds = site.normal_form();
  const Ints dims = site.result_dims();
  Ints strides = dense::strides_of(site.input().dims);
  std::int64_t first = 0;
  for (std::size_t i = 0; i < bounds.ints("axes").size(); ++i) {
    const std::int64_t axis = bounds.ints("axes")[i];
    first += bounds.ints("starts")[i] * strides[axis];
    if (dims[axis] > 1) strides[axis] *= bounds.ints("steps")[i];
  }
  return {copy_view(site, site.input(), dims, strides, first)};
}

Operands tile(Site& site) {
  const Operand& x = site.input();
  const Ints repeats = site.known(1).values<std::int64_t>(), source = dense::strides_of(x.dims);
  require(repeats.size() == x.dims.size(), "repeats has the wrong length");
  Ints dims, strides, tiled;
  for (int axis = 0; axis < x.rank(); ++axis) {
    dims.insert(dims.end(), {repeats[axis], x.dims[axis]});
    strides.insert(strides.end(), {0, source[axis]});
    tiled.push_back(repeats[axis] * x.dims[axis]);
  }
  return {copy_view(site, x, dims, strides).reshaped(tiled)};
}

void join(Site& site, const Operand& whole, const Operands& parts, bool splits) {
  if (whole.count() == 0) return;
  const std::int64_t rows = extent_of(whole.dims, 0, site.normal_form().integer("axis"));
  std::int64_t run = 0;
  for (const Operand& part : parts) run = std::gcd(run, part.count() / rows);
  const Unit unit(whole.dtype, run);
  const auto width = [&](const Operand& matrix) { return narrow(matrix.count() / rows / unit.elements); };
  Index first = 0;
  for (auto next = parts.begin(); first < width(whole);) {
    Join work{.unit = unit.bytes, .splits = splits, .first = first, .whole_width = width(whole), .edges = {}};
    Operands operands{whole};
    Index columns = 0;
    for (; next != parts.end() && operands.size() < most_operands; ++next) {
      if (width(*next) == 0) continue;
      work.edges[operands.size()] = columns += width(*next);
      operands.push_back(*next);
    }
    work.width = columns;
    work.count = narrow(rows * columns);
    site.launch(work, operands);
    first += columns;
  }
}

Operands concat(Site& site) {
  const Operand y = site.allocate(site.input().dtype, site.result_dims());
  join(site, y, site.inputs(), false);
  return {y};
}

Operands split(Site& site) {
  Operands parts;
  for (std::size_t i = 0; i < site.node().outputs.size(); ++i)
    parts.push_back(site.allocate(site.input().dtype, site.result_dims(i)));
  join(site, site.input(), parts, true);
  return parts;
}

/// `walk` goes through the result in units. The indices pick from `depth` axes of the source, from `axis` on.
Operands look_up(Site& site, const Ints& dims, Unit unit, const Strided& walk, std::int64_t axis, std::int64_t depth) {
  const Operand &x = site.input(), &indices = site.input(1), y = site.allocate(x.dtype, dims);
  require(depth <= most_axes && is_loadable(indices.dtype), "its indices are not covered");
  Lookup work{unit.bytes, indices.dtype, narrow(y.count() / unit.elements), walk.walk<2>(), narrow(depth), {}, {}};
  for (int i = 0; i < depth; ++i) {
    work.extents[i] = narrow(x.dims[axis + i]);
    work.strides[i] = narrow(extent_of(x.dims, axis + i + 1, x.rank()) / unit.elements);
  }
  site.launch(work, {y, x, indices});
  return {y};
}

Operands gather(Site& site) {
  const Operand& x = site.input();
  const std::int64_t axis = site.normal_form().integer("axis"), run = extent_of(x.dims, axis + 1, x.rank());
  const Unit unit(x.dtype, run);
  const std::int64_t inner = run / unit.elements;
  const Strided walk({extent_of(x.dims, 0, axis), site.input(1).count(), inner},
                     {{x.dims[axis] * inner, 0, 1}, {0, 1, 0}});
  return look_up(site, site.result_dims(), unit, walk, axis, 1);
}

Operands gather_elements(Site& site) {
  const Operand &x = site.input(), &indices = site.input(1);
  const int axis = normal_axis(site.integer("axis", 0), x.rank());
  require(indices.rank() == x.rank(), "the ranks differ");
  for (int i = 0; i < x.rank(); ++i) require(i == axis || indices.dims[i] <= x.dims[i], "there are too many indices");
  Ints strides = dense::strides_of(x.dims);
  strides[axis] = 0;
  return look_up(site, indices.dims, {x.dtype, 1}, {indices.dims, {strides, dense::strides_of(indices.dims)}}, axis, 1);
}

Operands gather_nd(Site& site) {
  const Operand &x = site.input(), &indices = site.input(1);
  const std::int64_t shared = site.integer("batch_dims", 0);
  require(0 <= shared && shared < indices.rank() && shared + indices.dims.back() <= x.rank() &&
              std::equal(x.dims.begin(), x.dims.begin() + shared, indices.dims.begin()),
          "the indices do not fit the data");
  const std::int64_t depth = indices.dims.back(), tuples = extent_of(indices.dims, shared, indices.rank() - 1);
  const std::int64_t run = extent_of(x.dims, shared + depth, x.rank());
  const Unit unit(x.dtype, run);
  Ints dims(indices.dims.begin(), indices.dims.end() - 1);
  dims.insert(dims.end(), x.dims.begin() + shared + depth, x.dims.end());
  const Strided walk({extent_of(x.dims, 0, shared), tuples, run / unit.elements},
                     {{extent_of(x.dims, shared, x.rank()) / unit.elements, 0, 1}, {tuples * depth, depth, 0}});
  return look_up(site, dims, unit, walk, shared, depth);
}

Operands shape(Site& site) {
  const Ints& dims = site.input().dims;
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t given = site.integer(name, fallback);
    return dims.begin() + std::clamp<std::int64_t>(given < 0 ? given + std::ssize(dims) : given, 0, std::ssize(dims));
  };
  const auto start = bound("start", 0);
  return {site.constant(Tensor::ints({start, std::max(start, bound("end", std::ssize(dims)))}))};
}

Operands range(Site& site) {
  const auto scalar = [&](int slot) {
    require(site.input(slot).count() == 1, "a bound is not a scalar");
    return site.known(slot).values<double>()[0];
  };
  const double start = scalar(0), step = scalar(2), count = std::max(std::ceil((scalar(1) - start) / step), 0.0);
  require(count < 1 << 26, "it is too long");
  std::vector<double> values(static_cast<std::size_t>(count));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<double>(i) * step;
  return {site.constant(Tensor::of(site.input().dtype, {std::ssize(values)}, values))};
}

Operands constant_of_shape(Site& site) {
  const ConstantPtr fill = Constant::stored(site.attribute("value", Tensor::scalar(DataType::f32, 0)).reshaped({}));
  const Attributes target{{"shape", site.known(0).values<std::int64_t>()}};
  return {site.constant(Constant::derived(make_call(*find_op("Expand"), {fill->type}, target, {9}), {fill}, 0))};
}

}  // namespace

Operand copy_view(Site& site, const Operand& x, const Ints& dims, const Ints& strides, std::int64_t first) {
  Strided view(dims, {strides});
  Ints& steps = view.strides[0];
  const bool has_runs = !steps.empty() && steps.back() == 1;
  std::int64_t run = has_runs ? std::gcd(first, view.dims.back()) : 1;
  for (std::size_t axis = 0; axis + 1 < steps.size(); ++axis) run = std::gcd(run, steps[axis]);
  const Unit unit(x.dtype, run);
  if (has_runs) view.dims.back() /= unit.elements;
  for (std::size_t axis = 0; axis + 1 < steps.size(); ++axis) steps[axis] /= unit.elements;
  const Operand y = site.allocate(x.dtype, dims);
  site.launch(Copy{unit.bytes, narrow(y.count() / unit.elements), narrow(first / unit.elements), view.walk<1>()},
              {y, x});
  return y;
}

Lowerings movement_lowerings() {
  return {
      {"Identity", pass_on},
      // The target charges these. The nodes between them run on the GPU here.
      {"MemcpyToHost", pass_on},
      {"MemcpyFromHost", pass_on},
      {"Dropout",
       [](Site& site) {
         require(!site.optional(2) || site.known(2).values<std::int64_t>() == Ints{0}, "it is training");
         return Operands{site.input()};
       }},
      {"Reshape", share},
      {"Flatten", share},
      {"Squeeze", share},
      {"Unsqueeze", share},
      {"Transpose", transpose},
      {"Expand", expand},
      {"Slice", slice},
      {"Tile", tile},
      {"Concat", concat},
      {"Split", split},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_nd},
      {"Shape", shape},
      {"Size", [](Site& site) { return Operands{site.constant(Tensor::ints({site.input().count()}).reshaped({}))}; }},
      {"Range", range},
      {"ConstantOfShape", constant_of_shape},
  };
}

}  // namespace equigraph::cuda
