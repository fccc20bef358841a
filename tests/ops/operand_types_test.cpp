#include <gtest/gtest.h>
#include <onnx/defs/schema.h>

#include "ops/op.h"

namespace equigraph {
namespace {

bool onnx_admits(const Op& op, int opset, const std::string& type) {
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(std::string(op.name), opset);
  return schema && !schema->inputs().empty() &&
         std::ranges::any_of(schema->inputs()[0].GetTypes(),
                             [&](const std::string* each) { return *each == "tensor(" + type + ")"; });
}

TEST(OperandTypes, ComeInTheOpsetsThatOnnxBringsThemIn) {
  constexpr int newest = 22;
  const std::map<std::string, DataType> types{
      {"bool", DataType::boolean}, {"uint8", DataType::u8},  {"int8", DataType::i8},
      {"int16", DataType::i16},    {"int32", DataType::i32}, {"int64", DataType::i64},
      {"float16", DataType::f16},  {"float", DataType::f32}, {"double", DataType::f64}};
  for (const Op& op : all_ops()) {
    for (const auto& [name, dtype] : types) {
      // No other type is defined for these, in any opset.
      if (op.facts.has(Trait::quantized) && dtype != DataType::f32 && dtype != DataType::u8 && dtype != DataType::i8)
        continue;
      for (int opset = op.since; opset < newest && onnx_admits(op, newest, name); ++opset) {
        EXPECT_EQ(opset >= op.facts.types_since.of(dtype), onnx_admits(op, opset, name))
            << op.name << " of " << name << " in opset " << opset;
      }
    }
  }
}

TEST(Facts, EveryOutlineOfOnnxsDomainNamesAnOperator) {
  for (const auto& [name, facts] : outlines()) {
    const bool is_vendors = name.starts_with("com.microsoft.") || name == "SimplifiedLayerNormalization";
    EXPECT_TRUE(is_vendors || onnx::OpSchemaRegistry::Schema(std::string(name))) << name;
  }
}

}  // namespace
}  // namespace equigraph
