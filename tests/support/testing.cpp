#include "support/testing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <random>
#include <regex>

#include "check/feed.h"
#include "onnx/import.h"

namespace equigraph::testing {

Model parse(const std::string& text, int opset) {
  // Each weight moves from the list of inputs to the list of initializers.
  static const std::regex weight_input(R"(,\s*float\[([\d,]*)\] (w\w*)(?=[,)]))");
  const std::size_t arrow = text.find("=>"), body = text.find('{', arrow);
  const std::string inputs = text.substr(0, arrow);
  std::mt19937 random(text.size());
  std::vector<std::string> weights;
  for (std::sregex_iterator match(inputs.begin(), inputs.end(), weight_input), end; match != end; ++match) {
    std::size_t count = 1;
    std::istringstream dims((*match)[1]);
    for (std::string dim; std::getline(dims, dim, ',');) count *= std::stoul(dim);
    std::uniform_real_distribution<float> draw((*match)[2].str().starts_with("wp") ? 0.5F : -1, 1);
    std::vector<float> values(count);
    for (float& value : values) value = draw(random);
    weights.push_back(
        fmt::format("float[{}] {} = {{{:.4f}}}", (*match)[1].str(), (*match)[2].str(), fmt::join(values, ",")));
  }
  return import_onnx_text(
      fmt::format(R"(<ir_version: 8, opset_import: ["": {}, "com.microsoft": 1, "custom": 1]> test {} {} {} {})", opset,
                  std::regex_replace(inputs, weight_input, ""), text.substr(arrow, body - arrow),
                  weights.empty() ? "" : fmt::format("<{}>", fmt::join(weights, ", ")), text.substr(body)));
}

std::string op_types(const Graph& graph) {
  std::vector<std::string> types;
  for (const NodeId id : graph.sorted()) types.push_back(graph[id].op_type);
  return fmt::to_string(fmt::join(types, " "));
}

fs::path source_folder() { return EQUIGRAPH_SOURCE_DIR; }

std::string as_test_name(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == '-' || c == '.'; }, '_');
  return name;
}

Runtime& runtime() {
  static Runtime shared;
  return shared;
}

Stage& stage() {
  static Stage shared;
  return shared;
}

Outputs run(const Model& model, const Feed& feed) {
  return runtime().open(*stage().write(model), {.threads = 1}).run(feed);
}

::testing::AssertionResult same_answers(const Model& want, const Model& got) {
  Session first = runtime().open(*stage().write(want), {.threads = 1}),
          second = runtime().open(*stage().write(got), {.threads = 1});
  for (const int variant : {0, 1}) {
    const Feed feed = draw_feed(want.graph, variant);
    if (const Difference found = difference(first.run(feed), second.run(feed)); !found.agrees()) {
      return ::testing::AssertionFailure() << found.cause << "\n"
                                           << to_text(want.graph) << "became\n"
                                           << to_text(got.graph);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace equigraph::testing
