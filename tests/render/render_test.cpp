#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "onnx/export.h"
#include "render/labels.h"
#include "render/report.h"
#include "render/selector.h"
#include "render/writers.h"
#include "support/testing.h"

namespace equigraph::view {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Model model_of(const std::string& body) { return testing::parse("(float[4,4] x) => (float[4,4] y) {" + body + "}"); }

View diff(const std::string& before, const std::string& after) {
  return view_of({make_side(model_of(before), "a.onnx"), make_side(model_of(after), "b.onnx")});
}

/// The operators that are not the same, row by row, like `-Neg +Abs ~Softmax`.
std::string changes(const View& view) {
  std::string text;
  for (const Row& row : view.rows) {
    for (std::size_t side = 0; side < 2; ++side) {
      if (row[side] == none) continue;
      const ViewNode& node = view.sides[side].nodes[row[side]];
      if (node.change == Change::same || (side == 1 && node.change == Change::changed)) continue;
      text += fmt::format("{}{}{}", text.empty() ? "" : " ", sign_of(node.change), node.op_type);
    }
  }
  return text;
}

/// A chain from `x` to `y` whose node number `i` has the operator `op(i)`.
std::string chain(int length, const auto& op) {
  std::string body = "t0 = Identity(x) ";
  for (int i = 0; i < length; ++i) body += fmt::format("t{} = {}(t{}) ", i + 1, op(i), i);
  return body + fmt::format("y = Identity(t{})", length);
}

/// Operators with no period.
const char* irregular(int i) { return std::array{"Sin", "Cos", "Neg", "Abs", "Exp"}.at(std::hash<float>()(i) % 5); }

/// Checks that parts tile their group, and returns the most that any group has.
std::size_t widest(const Part& group) {
  std::size_t most = group.parts.size();
  int next = group.begin;
  for (const Part& part : group.parts) {
    EXPECT_EQ(part.begin, std::exchange(next, part.end));
    if (part.kind != Part::Kind::row) most = std::max(most, widest(part));
  }
  EXPECT_EQ(next, group.end);
  return most;
}

TEST(Matching, IgnoresRenamingAndSpelledDefaults) {
  EXPECT_EQ(changes(diff("a = Neg(x) y = Softmax(a)", "b = Neg(x) y = Softmax<axis=-1>(b)")), "");
  EXPECT_EQ(changes(diff("a = Neg(x) y = Softmax(a)", "b = Neg(x) y = Softmax<axis=0>(b)")), "~Softmax");
}

TEST(Matching, FollowsStructureWhenNamesAreRenumbered) {
  EXPECT_EQ(changes(diff("t1 = Sin(x) t2 = Cos(t1) y = Exp(t2)", "t1 = Sin(x) t2 = Neg(t1) t3 = Cos(t2) y = Exp(t3)")),
            "+Neg");
}

TEST(Matching, SeesReplacedNodesSwappedOperandsAndOtherConstants) {
  EXPECT_EQ(changes(diff("a = Neg(x) y = Exp(a)", "a = Abs(x) y = Exp(a)")), "-Neg +Abs");
  EXPECT_EQ(changes(diff("a = Neg(x) y = Sub(a, x)", "a = Neg(x) y = Sub(x, a)")), "~Sub");
  EXPECT_EQ(
      changes(diff("c = Constant<value_float=1.0>() y = Add(x, c)", "c = Constant<value_float=2.0>() y = Add(x, c)")),
      "~Add");
}

TEST(Rows, EveryEdgeLeadsDownEvenWhenTheModelsDisagreeOnOrder) {
  const View view = diff("a = Sin(x) b = Cos(a) y = Exp(b)", "b = Cos(x) a = Sin(b) y = Exp(a)");
  for (const Side& side : view.sides) {
    for (const ViewNode& node : side.nodes) {
      for (const int input : node.inputs) EXPECT_LT(side.nodes[side.producer(input)].row, node.row);
    }
  }
}

TEST(Outline, ShowsRepeatedBlocksAsOneWithACount) {
  const auto op = [](int i) { return std::array{"Sin", "Cos", "Neg", "Abs", "Exp"}.at(i % 5); };
  const View view = view_of({make_side(model_of(chain(500, op)), "a.onnx")});
  EXPECT_THAT(to_terminal_text(view, 1), HasSubstr("repeated block ×100 { 500 nodes"));
  EXPECT_LE(widest(view.outline), 24);
}

TEST(Outline, FoldsUnchangedStretchesAndKeepsContext) {
  const View view = diff(chain(60, irregular), chain(60, [](int i) { return i == 30 ? "Tanh" : irregular(i); }));
  const std::string text = to_terminal_text(view, 400);
  EXPECT_THAT(text, HasSubstr("+  t31 = Tanh(t30)"));
  EXPECT_THAT(text, HasSubstr("   t30 = "));
  EXPECT_THAT(text, HasSubstr("unchanged { 30 nodes"));
  EXPECT_THAT(text, Not(HasSubstr("t29 = ")));
}

TEST(Outline, CutsLongListsWithNoPattern) {
  EXPECT_LE(widest(view_of({make_side(model_of(chain(1000, irregular)), "a.onnx")}).outline), 80);
}

TEST(Labels, AreValidUtf8OnOneLine) {
  EXPECT_EQ(printable("é入🙂<\\"), "é入🙂<\\");
  EXPECT_EQ(printable(std::string_view("a\n\0\x1b\xff\xc3", 6)), R"(a\n\x00\x1b\xff\xc3)");
  EXPECT_EQ(printable("\xed\xa0\x80\xc0\xaf"), R"(\xed\xa0\x80\xc0\xaf)");
  EXPECT_EQ(printable("абвгдежзик", 6), "аб…зик");
}

TEST(NodeSelector, NeedsEveryConditionToHold) {
  const NodeInfo node{.name = "/stem/Conv", .op_type = "Conv", .attributes = {{"kernel_shape", Ints{3, 3}}}};
  for (const char* text : {"Conv", "op=Conv kernel_shape=3,3", "kernel_shape=[3,3]", "name=*stem*"})
    EXPECT_TRUE(NodeSelector(text).matches(node)) << text;
  for (const char* text : {"Con", "op=Conv kernel_shape=1,1", "group=1", "name=stem"})
    EXPECT_FALSE(NodeSelector(text).matches(node)) << text;
  EXPECT_THROW(NodeSelector("op="), InputError);
}

TEST(HtmlReport, TakesChangesFromProvenanceAndTimesFromKernels) {
  const ScratchFolder folder;
  Report report{.original = {.file = folder.path() / "a.onnx", .kernels = {{"FusedNeg", "c", 2}, {"Reorder", "c", 1}}},
                .optimized = {.file = folder.path() / "b.onnx"},
                .rewrites = {{"cancel", {{{"a", "b", "c"}, {"c"}}}, "proved", 3}},
                .warnings = {"</script>\xff"}};
  export_onnx(model_of("a = Neg(x) b = Neg(a) c = Exp(b) y = Sin(c)"), report.original.file);
  export_onnx(model_of("c = Exp(x) y = Sin(c)"), report.optimized.file);
  EXPECT_EQ(changes(view_of(report, report.optimized.file)), "-Neg -Neg ~Exp");

  write_html_report(report, report.optimized.file, folder.path() / "report.html");
  const std::string html(map_file(folder.path() / "report.html").view);
  const std::size_t start = html.find('>', html.find("<script id=\"data\"")) + 1;
  const auto data = nlohmann::json::parse(html.substr(start, html.find("</script>", start) - start));
  const auto& nodes = data["sides"][0]["nodes"];  // x, a, b, c
  EXPECT_FALSE(nodes[1].contains("kernels"));
  EXPECT_EQ(nodes[2]["kernels"].dump(), R"([["FusedNeg",2.0]])");
  EXPECT_EQ(nodes[3]["kernels"].dump(), R"([["Reorder",1.0]])");
  EXPECT_EQ(data["report"]["rewrites"][0]["sites"].dump(), "[[[1,2,3],[1]]]");
  EXPECT_TRUE(data["report"]["speedup"].is_null());
}

}  // namespace
}  // namespace equigraph::view
