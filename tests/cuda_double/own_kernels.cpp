// Launching our own kernels. A record tells which bytes its kernel may touch, and the kernel's code does the rest.

#include "cuda_double/own_kernels.h"

#include <algorithm>

#include "cuda_double/machine.h"
#include "cuda_double/threads.h"

namespace equigraph::testing {
namespace {

using namespace cuda;

/// The offsets from `first` up to `end`.
struct Reach {
  std::int64_t first = 0, end = 1;
};

/// What the first `count` positions of a walk visit in one of its tensors.
template <int tensors>
Reach reach_of(const Walk<tensors>& walk, int tensor, std::int64_t count) {
  Reach reach;
  for (int axis = 0; axis < walk.rank; ++axis) {
    const std::int64_t extent = axis + 1 < walk.rank ? walk.extents[axis].value() : count;
    const std::int64_t distance = (extent - 1) * walk.strides[axis][tensor];
    (distance < 0 ? reach.first : reach.end) += distance;
    count /= extent;
  }
  return reach;
}

Region units(const void* start, std::int64_t unit, Reach reach) {
  if (!start) return {};
  return {static_cast<const char*>(start) + reach.first * unit, (reach.end - reach.first) * unit, unit};
}

Region units(const void* start, std::int64_t unit, std::int64_t count) { return units(start, unit, Reach{0, count}); }

Task footprint(const Map& map, const Addresses& x) {
  Task task{.writes = {elements(x.at[0], map.result, map.count)}};
  for (int i = 0; i < 3; ++i)
    task.reads.push_back(units(x.at[i + 1], size_of(map.inputs[i]), reach_of(map.walk, i, map.count)));
  return task;
}

Task footprint(const Copy& copy, const Addresses& x) {
  const Reach reach = reach_of(copy.walk, 0, copy.count);
  return {{units(x.at[1], copy.unit, Reach{copy.first + reach.first, copy.first + reach.end})},
          {units(x.at[0], copy.unit, copy.count)}};
}

Task footprint(const Join& join, const Addresses& x) {
  const std::int64_t rows = join.count / join.width.value();
  const Region whole = units(x.at[0], join.unit, rows * join.whole_width);
  std::vector<Region> parts;
  for (int i = 0; join.edges[i] < join.width.value(); ++i)
    parts.push_back(units(x.at[i + 1], join.unit, rows * (join.edges[i + 1] - join.edges[i])));
  if (join.splits) return {{whole}, parts};
  return join.width.value() == join.whole_width ? Task{parts, {whole}} : Task{.reads = parts, .updates = {whole}};
}

Task footprint(const Lookup& lookup, const Addresses& x) {
  Reach source = reach_of(lookup.walk, 0, lookup.count), indices = reach_of(lookup.walk, 1, lookup.count);
  for (int i = 0; i < lookup.depth; ++i) source.end += std::int64_t{lookup.extents[i] - 1} * lookup.strides[i];
  indices.end += lookup.depth - 1;
  return {{units(x.at[1], lookup.unit, source), units(x.at[2], size_of(lookup.index_type), indices)},
          {units(x.at[0], lookup.unit, lookup.count)}};
}

/// Its table is a constant, and so is in memory by now.
Task footprint(const Remap& remap, const Addresses& x) {
  Task task{.writes = {units(x.at[0], remap.unit, remap.count)}};
  std::int64_t source = 1;
  const auto* table = static_cast<const Index*>(x.at[2]);
  for (int axis = 0; axis < remap.rank; table += remap.extents[axis++].value()) {
    machine().memory.check(task.reads.emplace_back(elements(table, DataType::i32, remap.extents[axis].value())));
    const Index furthest = *std::max_element(table, table + remap.extents[axis].value());
    source = furthest < 0 || source == 0 ? 0 : source + furthest;
  }
  task.reads.push_back(units(x.at[1], remap.unit, source));
  return task;
}

Task footprint(const UnevenPool& pool, const Addresses& x) {
  std::int64_t source = pool.count;
  for (const Slide& axis : pool.axes) source = source / axis.output * axis.input;
  return {{elements(x.at[1], pool.dtype, source)}, {elements(x.at[0], pool.dtype, pool.count)}};
}

Task footprint(const Bilinear& resize, const Addresses& x) {
  const std::int64_t planes = resize.count / resize.height.value() / resize.width.value();
  return {{elements(x.at[1], resize.dtype, planes * resize.input_height * resize.input_width),
           elements(x.at[2], DataType::f32, resize.height.value() + resize.width.value())},
          {elements(x.at[0], resize.dtype, resize.count)}};
}

Task footprint(const Reduce& reduce, const Addresses& x) {
  return {{elements(x.at[1], reduce.dtype, std::int64_t{reduce.rows} * reduce.length)},
          {elements(x.at[0], reduce.dtype, reduce.rows)}};
}

Task footprint(const Softmax& softmax, const Addresses& x) {
  const std::int64_t count = std::int64_t{softmax.rows} * softmax.length;
  const Region addends = elements(x.at[2], softmax.dtype, std::int64_t{softmax.addends} * softmax.length);
  return {{elements(x.at[1], softmax.dtype, count), addends}, {elements(x.at[0], softmax.dtype, count)}};
}

Task footprint(const Normalize& norm, const Addresses& x) {
  using enum Normalize::Slot;
  const auto rows = [&](int slot, std::int64_t count) { return elements(x.at[slot], norm.dtype, count * norm.length); };
  return {{rows(input, norm.rows), rows(scale, 1), rows(bias, 1), rows(residual, norm.residual_rows), rows(addend, 1)},
          {rows(result, norm.rows), rows(sum, norm.rows)}};
}

template <class Record>
Task task_of(const void* kernel, unsigned blocks, unsigned threads, const Record& record, const Addresses& operands) {
  constexpr std::size_t most_argument_bytes = 4096;
  static_assert(sizeof record + sizeof operands <= most_argument_bytes);
  constexpr bool is_by_rows = requires { record.rows; };
  const auto function = reinterpret_cast<void (*)(Record, Addresses)>(const_cast<void*>(kernel));
  Task task = footprint(record, operands);
  task.compute = [=] { run_grid(blocks, threads, is_by_rows, [&] { function(record, operands); }); };
  return task;
}

}  // namespace

cudaError_t launch_own_kernel(const OwnKernel& kind, const void* kernel, dim3 grid, dim3 block, void** arguments,
                              std::size_t shared_bytes, cudaStream_t stream) {
  return enter(cudaErrorLaunchFailure, [&] {
    insist(grid.x > 0 && block.x > 0, "a grid has at least one thread");
    insist(grid.y * grid.z * block.y * block.z == 1 && shared_bytes == 0,
           "the double takes grids of one axis, and no dynamic shared memory");
    const auto typed = [&]<class Record>(const Record&) {
      return task_of(kernel, grid.x, block.x, *static_cast<const Record*>(arguments[0]),
                     *static_cast<const Addresses*>(arguments[1]));
    };
    machine().launch(stream, std::visit(typed, kind));
    return cudaSuccess;
  });
}

}  // namespace equigraph::testing
