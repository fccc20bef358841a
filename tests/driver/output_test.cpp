#include "driver/output.h"

#include <gtest/gtest.h>

namespace equigraph {
namespace {

TEST(PendingOutput, ACopyOfAReadOnlyInputHasItsBytesAndCanBeWrittenLater) {
  const ScratchFolder folder;
  const fs::path input = folder.path() / "in.onnx", destination = folder.path() / "out.onnx";
  write_file(input, "the input");
  fs::permissions(input, fs::perms::owner_read);
  PendingOutput output(destination, input);
  output.copy_input();
  EXPECT_FALSE(fs::exists(destination));
  EXPECT_TRUE(output.commit().empty());
  EXPECT_EQ(map_file(destination).view, "the input");
  EXPECT_NE(fs::status(destination).permissions() & fs::perms::owner_write, fs::perms::none);
}

}  // namespace
}  // namespace equigraph
