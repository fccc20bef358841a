#include "target/cuda/image.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "ops/numeric.h"
#include "support/fail.h"

namespace equigraph::cuda {
namespace {

/// Even an empty buffer takes room, so that no two that are alive have the same offset.
std::int64_t room_for(const Buffer& buffer) {
  return std::max<std::int64_t>((buffer.type.bytes() + alignment - 1) / alignment, 1) * alignment;
}

Launch placed(Launch launch, const std::vector<std::int64_t>& offsets) {
  for (std::int64_t& operand : launch.operands) operand = operand == absent ? absent : offsets[operand];
  return launch;
}

/// Hands out the lowest free range that fits.
class Arena {
 public:
  explicit Arena(std::int64_t start) : start_(start), end_(start) {}

  std::int64_t end() const { return end_; }
  std::int64_t take(std::int64_t bytes) {
    std::int64_t offset = start_;
    for (auto next = taken_.begin(); next != taken_.end() && next->first < offset + bytes; ++next)
      offset = next->second;
    end_ = std::max(end_, taken_[offset] = offset + bytes);
    return offset;
  }
  void release(std::int64_t offset) { taken_.erase(offset); }

 private:
  std::int64_t start_, end_;
  std::map<std::int64_t, std::int64_t> taken_;  ///< Where each range starts and ends.
};

/// The number of the last launch that touches each buffer. Outputs are read after all of them.
std::vector<std::int64_t> last_uses(const Plan& plan) {
  std::vector<std::int64_t> last(plan.buffers.size(), absent);
  std::int64_t number = 0;
  for (const Step& step : plan.steps) {
    for (const Launch& launch : step.launches) {
      for (const std::int64_t buffer : launch.operands) {
        if (buffer != absent) last[buffer] = number;
      }
      ++number;
    }
  }
  for (const NamedOperand& output : plan.outputs) last[output.operand.buffer] = number;
  return last;
}

Tensor noise(DataType dtype) {
  std::mt19937 random;
  std::vector<float> values(1 << 18);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution(-1.0F, 1.0F)(random); });
  return Tensor::of(dtype, {std::ssize(values)}, values);
}

/// Arithmetic on zeros draws less power, and so can run at higher clocks than it would on real data.
void fill_with_noise(Image& image, std::int64_t offset, const Type& type) {
  static const Tensor singles = noise(DataType::f32), halves = noise(DataType::f16);
  if (type.dtype != DataType::f32 && type.dtype != DataType::f16) return;
  const std::string_view block = (type.dtype == DataType::f32 ? singles : halves).bytes();
  for (std::int64_t done = 0; done < type.bytes(); done += std::ssize(block)) {
    const std::string_view piece = block.substr(0, type.bytes() - done);
    image.contents.push_back({offset + done, Tensor(DataType::u8, {std::ssize(piece)}, {piece, nullptr})});
  }
}

}  // namespace

Image isolate(const Plan& plan, const Step& step) {
  Image image;
  std::vector<std::int64_t> offsets(plan.buffers.size(), absent);
  for (const Launch& launch : step.launches) {
    for (const std::int64_t id : launch.operands) {
      if (id == absent || offsets[id] != absent) continue;
      const Buffer& buffer = plan.buffers[id];
      offsets[id] = std::exchange(image.bytes, image.bytes + room_for(buffer));
      if (buffer.constant) {
        image.contents.push_back({offsets[id], evaluate(*buffer.constant)});
      } else {
        fill_with_noise(image, offsets[id], buffer.type);
      }
    }
    image.launches.push_back(placed(launch, offsets));
  }
  return image;
}

LoadedPlan::LoadedPlan(Device& device, const Plan& plan, const Feed& feed, Mode mode)
    : outputs_(plan.outputs), offsets_(plan.buffers.size(), absent) {
  if (const auto obstacles = plan.obstacles(); !obstacles.empty()) fail<CannotRun>("{}", fmt::join(obstacles, "; "));
  const std::vector<std::int64_t> last = last_uses(plan);

  // Inputs and constants come first and are never overwritten, so that a run can be repeated.
  Image image;
  const auto keep = [&](std::int64_t id, Tensor tensor) {
    offsets_[id] = std::exchange(image.bytes, image.bytes + room_for(plan.buffers[id]));
    image.contents.push_back({offsets_[id], std::move(tensor)});
  };
  for (const auto& [name, input] : plan.inputs) {
    if (!input || last[input.buffer] == absent) continue;
    const auto given = feed.find(name);
    if (given == feed.end() && plan.buffers[input.buffer].constant) continue;
    if (given == feed.end() || given->second.type() != input.type())
      fail<CannotRun>("the input '{}' needs a value of type {}", name, input.type().text());
    keep(input.buffer, given->second);
  }
  for (std::int64_t id = 0; id < std::ssize(plan.buffers); ++id) {
    if (last[id] != absent && offsets_[id] == absent && plan.buffers[id].constant)
      keep(id, evaluate(*plan.buffers[id].constant));
  }

  Arena arena(image.bytes);
  for (const Step& step : plan.steps) {
    for (const Launch& launch : step.launches) {
      for (const std::int64_t id : launch.operands) {
        if (id != absent && offsets_[id] == absent) offsets_[id] = arena.take(room_for(plan.buffers[id]));
      }
      for (const std::int64_t id : launch.operands) {
        if (id != absent && last[id] == std::ssize(image.launches)) arena.release(offsets_[id]);
      }
      image.launches.push_back(placed(launch, offsets_));
    }
  }
  image.bytes = arena.end();
  program_ = device.load(image, mode);
}

Outputs LoadedPlan::run() {
  program_->run();
  Outputs outputs;
  for (const auto& [name, output] : outputs_) {
    std::string bytes = output.count() == 0 ? "" : program_->read(offsets_[output.buffer], output.type().bytes());
    outputs.push_back({name, {Tensor(output.dtype, output.dims, SharedBytes::own(std::move(bytes)))}});
  }
  return outputs;
}

}  // namespace equigraph::cuda
