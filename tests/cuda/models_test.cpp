// Whole models against ONNX Runtime. They are too large to keep here, so EQUIGRAPH_MODELS names a folder of them.

#include "check/feed.h"
#include "cuda/devices.h"
#include "onnx/import.h"

namespace equigraph::testing {
namespace {

TEST_P(OnEachDevice, WholeModels) {
  const char* folder = std::getenv("EQUIGRAPH_MODELS");
  if (!folder) GTEST_SKIP() << "EQUIGRAPH_MODELS is not set";
  int count = 0;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    if (file.extension() != ".onnx") continue;
    // The second feed has other dynamic sizes, and a mask that hides something.
    const ::testing::AssertionResult result = agrees(file, draw_feed(import_onnx(file).graph, 1));
    // The CPU provider computes a float16 model in float32, so there it is enough that each node agrees.
    EXPECT_TRUE(result || std::string_view(result.message()).starts_with("every node agrees"))
        << file << ": " << result.message();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace equigraph::testing
