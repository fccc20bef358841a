// Draws a model with every 3x3 convolution coloured: depthwise ones blue, the others gold.
//
//     highlight_convs model.onnx model.svg

#include <equigraph/error.h>
#include <equigraph/render.h>

#include <iostream>

namespace {

equigraph::GraphvizAttributes colour_3x3_convolutions(const equigraph::NodeInfo& node) {
  if (node.op_type != "Conv" || node.inputs.size() < 2) return {};
  const auto& weight = node.inputs[1].shape;  // Output channels, input channels of a group, height, width.
  if (!weight || weight->size() != 4 || (*weight)[2] != 3 || (*weight)[3] != 3) return {};
  return {{"fillcolor", (*weight)[1] == 1 ? "lightblue" : "gold"}, {"penwidth", "2"}};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: highlight_convs MODEL.onnx OUTPUT.svg\n";
    return 2;
  }
  try {
    equigraph::render({argv[1]}, argv[2], {.highlight = colour_3x3_convolutions});
  } catch (const equigraph::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
