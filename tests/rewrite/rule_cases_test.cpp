// Runs the files in tests/rules/, which show each rule's graphs before and after, and its near misses.
// docs/contributing.md describes them. `rewritten` also has ONNX Runtime compare the answers.

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "ops/spelling.h"
#include "rewrite/rule.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

/// A line a node. What rules made is named by its place, or by its type if it is a constant.
std::string shown(const Graph& graph, const Graph& before) {
  std::map<ValueId, std::string> made;
  const auto name_of = [&](ValueId id) {
    const Value& value = graph[id];
    if (id != no_value && before.find(value.name)) return value.name;
    return value.constant ? value.type.text() : made.emplace(id, fmt::format("%{}", made.size() + 1)).first->second;
  };
  std::string text;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    std::vector<std::string> inputs, outputs;
    std::ranges::transform(node.inputs, std::back_inserter(inputs),
                           [&](ValueId each) { return each == no_value ? "_" : name_of(each); });
    std::ranges::transform(node.outputs, std::back_inserter(outputs), name_of);
    Attributes stated = node.attributes;
    for (const AttributeSpec& spec : node.op ? node.op->attributes : std::vector<AttributeSpec>{}) {
      AttributeSpec plain = spec;
      if (spec.name == "pads" || spec.name == "strides" || spec.name == "dilations")
        plain.neutral = spec.name == "pads" ? 0 : 1;
      if (is_implied(plain, stated)) stated.erase(std::string(spec.name));
    }
    text += fmt::format("  {} = {}{}({})\n", fmt::join(outputs, ", "), node.op ? node.op->name : node.op_type,
                        stated.empty() ? "" : "<" + to_text(stated) + ">", fmt::join(inputs, ", "));
  }
  return text;
}

/// The value after `name=` in a case's first line.
std::string setting(const std::string& heading, const std::string& name, const std::string& fallback) {
  const std::size_t at = heading.find(" " + name + "=");
  std::string value = fallback;
  if (at != std::string::npos) std::istringstream(heading.substr(at + name.size() + 2)) >> std::quoted(value);
  return value;
}

/// The file, with the graphs that the rule gives now.
std::string with_results(const std::string& rule, const std::string& file) {
  std::istringstream lines(file);
  std::string text, heading, graph;
  bool is_in_result = false;
  for (std::string line; std::getline(lines, line);) {
    is_in_result &= line.starts_with("  ");
    if (is_in_result) continue;
    if (line == "becomes" || line == "stays") {
      const Model before = parse(graph, std::stoi(setting(heading, "opset", "17")));
      const auto after = rewritten(before, rule, setting(heading, "variant", ""));
      EXPECT_EQ(after.has_value(), line == "becomes") << graph;
      text += line + "\n" + (after ? shown(after->graph, before.graph) : "");
      is_in_result = true;
      continue;
    }
    text += line + "\n";
    if (line.starts_with("case")) {
      heading = line;
      graph.clear();
    } else if (!line.starts_with('#')) {
      graph += line + "\n";
    }
  }
  return text;
}

std::vector<std::string> hand_written_rules() {
  std::vector<std::string> names;
  for (const Rule& rule : builtin_rules()) {
    if (!rule.name.starts_with("gen-")) names.push_back(rule.name);
  }
  return names;
}

class RuleCases : public ::testing::TestWithParam<std::string> {};

TEST_P(RuleCases, AreAsTheFileShows) {
  const fs::path path = source_folder() / "tests" / "rules" / (GetParam() + ".txt");
  const std::string file(map_file(path).view), found = with_results(GetParam(), file);
  EXPECT_NE(file.find("\nbecomes\n"), std::string::npos) << "the rule fires in no case";
  EXPECT_NE(file.find("\nstays\n"), std::string::npos) << "the rule has no near miss";
  if (std::getenv("EQUIGRAPH_UPDATE_CASES")) {
    std::ofstream(path) << found;
  } else {
    EXPECT_EQ(found, file);
  }
}

INSTANTIATE_TEST_SUITE_P(Shipped, RuleCases, ::testing::ValuesIn(hand_written_rules()),
                         [](const auto& each) { return as_test_name(each.param); });

TEST(RuleCaseFiles, EachBelongsToARule) {
  for (const auto& file : fs::directory_iterator(source_folder() / "tests" / "rules"))
    EXPECT_EQ(std::ranges::count(hand_written_rules(), file.path().stem().string()), 1) << file.path();
}

}  // namespace
}  // namespace equigraph::testing
