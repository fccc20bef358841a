// A misspelt operator or attribute in a C++ rule would only keep it from firing. So each is looked up here.

#include <set>

#include "ops/op.h"
#include "rewrite/rule.h"
#include "support/testing.h"

namespace equigraph::testing {
namespace {

/// The string literals that directly follow `call` in `text`, or that end its arguments.
std::vector<std::string> literals_in(std::string_view text, std::string_view call) {
  std::vector<std::string> found;
  for (std::size_t at = text.find(call); at != text.npos; at = text.find(call, at + 1)) {
    std::size_t end = at + call.size();
    for (int depth = 0; depth >= 0 && (depth > 0 || text[end] != '"'); ++end)
      depth += text[end] == '(' || text[end] == '{' ? 1 : text[end] == ')' || text[end] == '}' ? -1 : 0;
    if (text[end - 1] != ')') found.emplace_back(text.substr(end + 1, text.find('"', end + 1) - end - 1));
  }
  return found;
}

TEST(Spelling, FindsTheNamesInCalls) {
  const std::vector<std::string> names{"Conv", "Rleu"};
  EXPECT_EQ(
      literals_in(R"(g.producer(x.input(1), "Conv") && g.producer(x, op) && g.producer(y, "Rleu"))", ".producer("),
      names);
}

TEST(Spelling, EveryNameInTheRulesIsDefined) {
  std::set<std::string_view> operators, attributes{"num_scan_inputs"};  // Scan has no definition.
  for (const Op& op : all_ops()) {
    operators.insert({op.name, op.type()});
    for (const AttributeSpec& spec : op.attributes) attributes.insert(spec.name);
  }
  int names = 0;
  for (const auto& entry : fs::recursive_directory_iterator(source_folder() / "src" / "rewrite")) {
    if (!entry.is_regular_file()) continue;
    const auto file = map_file(entry.path());
    const auto expect_among = [&](std::initializer_list<const char*> calls, const std::set<std::string_view>& known) {
      for (const char* call : calls) {
        for (const std::string& name : literals_in(file.view, call)) {
          EXPECT_TRUE(known.contains(name)) << name << " in " << entry.path();
          ++names;
        }
      }
    };
    expect_among({".is(", "->is(", ".producer(", "b.op(", "s.op(", "find_op("}, operators);
    expect_among({".integer(", ".ints(", ".real(", "attributes.text(", "attributes.contains(", "attributes.with("},
                 attributes);
  }
  EXPECT_GT(names, 400);
}

TEST(Spelling, AnUnknownNameIsAFaultAndNoRefusal) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.input("x", {DataType::f32, {2}});
  EXPECT_THROW(b.op("Rleu", {x}), std::logic_error);
  EXPECT_THROW(b.op("Softmax", {x}, {{"axes", 0}}), std::logic_error);
  EXPECT_THROW(RuleIndex().add({.name = "typo", .roots = {"Rleu"}}), std::logic_error);
}

}  // namespace
}  // namespace equigraph::testing
