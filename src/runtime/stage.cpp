#include "runtime/stage.h"

#include <algorithm>
#include <random>

#include "onnx/export.h"
#include "support/fail.h"

namespace equigraph {
namespace {

constexpr const char* noise_name = "noise.data";

fs::path data_file_of(const fs::path& model) { return model.string() + ".data"; }

/// Vectors and small tables hold scales, variances and exponents, whose values the runtime's optimizer reads.
bool may_be_noise(const Type& type) { return type.dtype == DataType::f32 && type.rank() >= 2 && type.bytes() > 4096; }

}  // namespace

StagedModel Stage::reserve() {
  return {new fs::path(folder() / fmt::format("{}.onnx", count_++)), [](const fs::path* file) {
            std::error_code ignored;
            fs::remove(*file, ignored);
            fs::remove(data_file_of(*file), ignored);
            delete file;
          }};
}

StagedModel Stage::write(const Model& model, Weights weights) {
  StagedModel file = reserve();
  // External data is mapped, not parsed, and has no limit on its size.
  DataFile data(data_file_of(*file));
  std::int64_t used = 0;
  const auto place = [&](const Constant& weight) -> std::optional<ExternalPlace> {
    constexpr std::int64_t page = 4096;
    if (weights == Weights::real || !may_be_noise(weight.type)) return data(weight);
    return ExternalPlace{noise_name, std::exchange(used, used + (weight.type.bytes() + page - 1) / page * page)};
  };
  export_onnx(model, *file, {.place = place, .name_nodes_by_output = true, .seed_random_operators = true});
  grow_noise(used);
  return file;
}

void Stage::grow_noise(std::int64_t bytes) {
  static const std::vector<float> block = [] {
    std::mt19937 random;
    std::vector<float> values(1 << 18);
    std::ranges::generate(values, [&] { return std::uniform_real_distribution(-0.06F, 0.06F)(random); });
    return values;
  }();
  if (noise_bytes_ >= bytes) return;
  const auto block_bytes = static_cast<std::int64_t>(block.size() * sizeof(float));
  std::ofstream stream(folder() / noise_name, std::ios::binary | std::ios::app);
  for (; noise_bytes_ < bytes; noise_bytes_ += block_bytes)
    stream.write(reinterpret_cast<const char*>(block.data()), block_bytes);
  if (!stream.flush())
    fail<InputError>("cannot write in '{}'; free some space there, or set TMPDIR", folder().string());
}

}  // namespace equigraph
