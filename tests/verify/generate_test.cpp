#include "verify/generate/generate.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "rewrite/text/load.h"
#include "rewrite/text/pattern.h"
#include "verify/generate/enumerate.h"

namespace equigraph::generate {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

std::vector<std::string> sources(const Rules& rules) {
  std::vector<std::string> all;
  for (const Rule& rule : rules) {
    if (rule.name.starts_with("gen-")) all.push_back(rule.pattern->source);
  }
  return all;
}

TEST(Generate, FindsSmallRulesInTheirMostGeneralForm) {
  const auto found = sources(parse_rules(generate_rules(2, [](const std::string&) {}), "generated"));
  EXPECT_THAT(found, Contains("Relu(Transpose(a, perm=p)) => Transpose(Relu(a), perm=p)"));
  EXPECT_THAT(found, Contains("MatMul(MatMul(a, b), c) => MatMul(a, MatMul(b, c)) if rank(b) == 2"));
  EXPECT_THAT(found, Not(Contains(StartsWith("Add(Add("))));
  EXPECT_THAT(found, Not(Contains(HasSubstr("AveragePool(Relu("))));
}

TEST(Generate, TheShippedFileHasTheKnownMerges) {
  const auto shipped = sources(shipped_text_rules());
  EXPECT_GE(shipped.size(), 133);
  const std::string window = "group=1, kernel_shape=k, **conv)";
  for (const std::string& start : std::vector<std::string>{
           "MatMul(a, b), MatMul(a, c) => Split(MatMul(a, Concat(b, c, axis=-1)), axis=-1)",
           "Conv(a, u, " + window + ", Conv(a, v, " + window + " => Split(Conv(a, Concat(u, v, axis=0), ",
           "Add(MatMul(a, b), MatMul(c, d)) => MatMul(Concat(a, c, axis=-1), Concat(b, d, axis=-2))",
           "Transpose(MatMul(a, b), perm=[-1, -2]) => MatMul(Transpose(b, perm=[-1, -2]), Transpose(a, perm=[-1, -2]))",
           "Concat(Relu(a), Relu(b), axis=i) => Relu(Concat(a, b, axis=i))",
       }) {
    EXPECT_THAT(shipped, Contains(StartsWith(start)));
  }
}

TEST(Generate, PruningSeesRenamingsInstancesAndSharedSubgraphs) {
  Forest forest{World::matrices};
  const auto tree = [&](Head head, int x = 0, int y = 0) {
    const int size =
        head == Head::variable ? 0 : 1 + forest.trees[x].size + (arity(head) == 2 ? forest.trees[y].size : 0);
    forest.trees.push_back(
        {head, static_cast<std::int8_t>(size == 0 ? x : 0), static_cast<std::uint8_t>(size), false, {x, y}});
    return static_cast<int>(forest.trees.size()) - 1;
  };
  const int a = tree(Head::variable, 0), b = tree(Head::variable, 1), c = tree(Head::variable, 2),
            relu = tree(Head::relu, c);
  const auto factoring = [&](int x, int y, int z) {
    return Equation{tree(Head::add, tree(Head::matmul, x, y), tree(Head::matmul, x, z)),
                    tree(Head::matmul, x, tree(Head::add, z, y))};
  };
  const Equation general = factoring(a, b, c), special = factoring(a, b, a);
  EXPECT_TRUE(is_instance(forest, factoring(c, b, a), general));
  EXPECT_TRUE(is_instance(forest, special, general));
  EXPECT_FALSE(is_instance(forest, general, special));
  EXPECT_TRUE(shares_subgraph(forest, factoring(relu, a, b)));
  EXPECT_FALSE(shares_subgraph(forest, general));
}

}  // namespace
}  // namespace equigraph::generate
