#include "target/cpu/cache_sweeper.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "check/feed.h"
#include "ops/builder.h"

namespace equigraph {
namespace {

/// It writes and reads twice what the cache holds, in rows, which the runtime shares among its threads.
Model sweeping_model() {
  constexpr std::int64_t row = 1024, row_bytes = row * sizeof(float);
  Model model;
  Builder b(model.graph);
  const ValueId rows = b.op("Expand", {b.input("x", {DataType::f32, {1, row}})},
                            {{"shape", Ints{2 * largest_cache_bytes() / row_bytes + 1, row}}});
  b.output(b.op("ReduceSum", {rows}, {{"axes", Ints{1}}}));
  return model;
}

}  // namespace

// Not from sysconf, which counts the caches of all a processor's chips as one.
std::int64_t largest_cache_bytes() {
  std::int64_t largest = 0;
  for (std::int64_t index = 0, kibibytes = 0;
       std::ifstream(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index)) >> kibibytes; ++index)
    largest = std::max(largest, kibibytes << 10);
  return largest;
}

CacheSweeper::CacheSweeper(Runtime& runtime, Stage& stage, int threads)
    : session_(runtime.open(*stage.write(sweeping_model()), {.threads = threads, .is_scratch = true})) {
  session_.bind(draw_feed(sweeping_model().graph));
}

}  // namespace equigraph
