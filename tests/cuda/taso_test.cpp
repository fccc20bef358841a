// The search on TASO's benchmark graphs. EQUIGRAPH_TASO_GRAPHS names the folder that examples/taso_graphs.py wrote.

#include <gtest/gtest.h>

#include <algorithm>

#include "onnx/import.h"
#include "ops/op.h"
#include "search/replayer.h"
#include "search/search.h"
#include "target/estimate.h"
#include "target/static/static_target.h"

namespace equigraph::testing {
namespace {

/// The static estimate on a device a hundred times as fast, with launches as slow as ever. As in the cuDNN that TASO
/// ran on, a convolution that is not depthwise takes a launch for each group.
class LaunchBoundTarget : public Target {
 public:
  const TargetIdentity& identity() const override { return static_->identity(); }

  std::vector<Kernel> lower(const Model& model) override { return static_->lower(model); }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    KernelTimes times;
    for (const Model* model : models) {
      const Graph& graph = model->graph;
      const std::vector<Kernel> kernels = lower(*model);
      for (auto kernel = kernels.begin(); const NodeId id : graph.sorted()) {
        const Node& node = graph[id];
        std::int64_t launches = node.op && node.op->kind == OpKind::reshape ? 0 : 1;
        if (node.is("Conv") && graph[node.input(1)].type.dim(1) != 1) launches = node.attributes.integer("group");
        times[kernel++->signature] = launches * Micros(4) + estimate(graph, id) / 100;
      }
    }
    return times;
  }

  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    return static_->load(model, feed);
  }

 private:
  std::unique_ptr<Target> static_ = make_static_target();
};

Graph searched(Graph graph) {
  LaunchBoundTarget target;
  KernelCache cache({}, target.identity(), [](const std::string&) {});
  CostModel costs(target, cache);
  Rewriter rewriter(graph);
  search(rewriter, builtin_rules(), costs, {});
  return graph;
}

template <class Predicate>
std::int64_t count(const Graph& graph, Predicate predicate) {
  return std::ranges::count_if(graph.sorted(), [&](NodeId id) { return predicate(graph[id]); });
}

class TasoGraphs : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!folder_) GTEST_SKIP() << "EQUIGRAPH_TASO_GRAPHS is not set";
  }
  Graph cleaned(const std::string& name) const {
    return Replayer(import_onnx(fs::path(folder_) / ("taso_" + name + ".onnx")), builtin_rules(), INT64_MAX).cleaned();
  }

 private:
  const char* folder_ = std::getenv("EQUIGRAPH_TASO_GRAPHS");
};

TEST_F(TasoGraphs, SiblingsAreMerged) {
  const auto is_linear = [](const Node& node) { return node.op->kind == OpKind::linear; };
  for (const char* name : {"bert", "nasrnn", "resnet50", "nasnet_a", "inceptionv3"}) {
    const Graph before = cleaned(name), after = searched(before);
    EXPECT_LT(count(after, is_linear), count(before, is_linear)) << name;
    EXPECT_GT(count(after, [](const Node& node) { return node.is("Split"); }), 0) << name;
  }
}

TEST_F(TasoGraphs, AKernelIsEnlargedToJoinItsSibling) {
  const Graph graph = searched(cleaned("readme"));
  const Shape both = to_shape({256, 128, 3, 3});
  EXPECT_EQ(count(graph, [&](const Node& node) { return node.is("Conv") && graph[node.input(1)].type.shape == both; }),
            1);
}

TEST_F(TasoGraphs, GroupsAreJoined) {
  const auto has_32_groups = [](const Node& node) { return node.is("Conv") && node.attributes.integer("group") == 32; };
  const Graph before = cleaned("resnext50");
  EXPECT_EQ(count(before, has_32_groups), 16);
  EXPECT_EQ(count(searched(before), has_32_groups), 0);
}

}  // namespace
}  // namespace equigraph::testing
