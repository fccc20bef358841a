#include "target/cuda/lowering/site.h"

#include <algorithm>

#include "ops/dense.h"
#include "ops/numeric.h"

namespace equigraph::cuda {

const Operand& Site::input(std::size_t slot) const {
  require(slot < inputs_.size() && inputs_[slot], "an input is missing");
  return inputs_[slot];
}

Tensor Site::known(std::size_t slot) const {
  const Operand& operand = input(slot);
  const ConstantPtr& elements = buffers_[operand.buffer].constant;
  require(elements && is_computable(operand.dtype), "a size or bound depends on the data");
  return evaluate(*elements).reshaped(operand.dims);
}

const Attributes& Site::normal_form() const {
  require(node_.op != nullptr, "this form of it is not covered");
  return node_.attributes;
}

Ints Site::result_dims(std::size_t output) const {
  normal_form();
  return sizes(results_.at(output).shape);
}

std::optional<Ints> Site::list(std::string_view name, std::size_t slot) const {
  if (const Ints* given = node_.attributes.get_if<Ints>(name)) return *given;
  return optional(slot) ? std::optional(known(slot).values<std::int64_t>()) : std::nullopt;
}

Operand Site::allocate(DataType dtype, Ints dims) {
  Operand operand{std::ssize(buffers_), dtype, std::move(dims)};
  buffers_.push_back({operand.type()});
  return operand;
}

Operand Site::constant(ConstantPtr constant) {
  Operand operand = allocate(constant->type.dtype, sizes(constant->type.shape));
  buffers_.back().constant = std::move(constant);
  return operand;
}

void Site::launch(const Work& work, const Operands& operands) {
  constexpr std::int64_t most_elements = INT32_MAX - (1 << 16);  // The last block of threads runs past the end.
  if (operands[0].count() == 0) return;
  Launch launch{work, {}};
  for (const Operand& operand : operands) {
    require(operand.count() <= most_elements, "a tensor has 2^31 elements or more");
    launch.operands.push_back(operand.buffer);
  }
  launches_.push_back(std::move(launch));
}

DataType float_type(const Operands& operands) {
  const DataType dtype = operands.at(0).dtype;
  require((dtype == DataType::f32 || dtype == DataType::f16) &&
              std::ranges::all_of(operands, [&](const Operand& each) { return !each || each.dtype == dtype; }),
          "only float32 and float16 are covered");
  return dtype;
}

std::int64_t extent_of(const Ints& dims, std::int64_t first, std::int64_t end) {
  return product(std::span(dims).subspan(first, end - first));
}

Ints broadcast_strides(const Ints& dims, const Ints& to) {
  Ints strides = dense::strides_of(dims);
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - dims.size(), 0);
  return strides;
}

Strided::Strided(const Ints& shape, const std::vector<Ints>& tensors) : strides(tensors.size()) {
  if (product(shape) == 0) return;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool runs_on = !dims.empty();
    for (std::size_t i = 0; runs_on && i < tensors.size(); ++i)
      runs_on = strides[i].back() == tensors[i][axis] * shape[axis];
    if (!runs_on) {
      dims.push_back(1);
      for (Ints& each : strides) each.emplace_back();
    }
    dims.back() *= shape[axis];
    for (std::size_t i = 0; i < tensors.size(); ++i) strides[i].back() = tensors[i][axis];
  }
}

}  // namespace equigraph::cuda
