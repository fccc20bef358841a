#include "render/view.h"

#include <algorithm>
#include <unordered_set>

#include "ir/body_path.h"

namespace equigraph::view {
namespace {

/// The first model keeps its order. A node of the second goes beside its partner, or as late as its readers allow.
std::vector<Row> merge_rows(std::vector<Side>& sides) {
  Side &before = sides.front(), &after = sides.back();
  std::vector<Row> rows;
  const auto add = [&](int a, int b) {
    if (a != none) before.nodes[a].row = static_cast<int>(rows.size());
    if (b != none) after.nodes[b].row = static_cast<int>(rows.size());
    rows.push_back({a, b});
  };
  std::vector<bool> taken(after.nodes.size());
  const auto add_after_its_sources = [&](int a, int b) {
    taken[b] = true;
    std::vector<int> needed{b};
    for (std::size_t next = 0; next < needed.size(); ++next) {
      for (const int input : after.nodes[needed[next]].inputs) {
        const int source = after.producer(input);
        if (source == none || taken[source]) continue;
        taken[source] = true;
        needed.push_back(source);
      }
    }
    std::ranges::sort(needed);
    for (const int each : needed) add(each == b ? a : none, each);
  };
  for (int a = 0; a < std::ssize(before.nodes); ++a) {
    const int b = before.nodes[a].partner;
    b == none || taken[b] ? add(a, none) : add_after_its_sources(a, b);
  }
  for (int b = 0; sides.size() == 2 && b < std::ssize(after.nodes); ++b) {
    if (!taken[b]) add(none, b);
  }
  return rows;
}

View arrange(std::vector<Side> sides) {
  View view{std::move(sides)};
  view.rows = merge_rows(view.sides);
  view.outline = outline_of(view);
  return view;
}

/// A fused kernel comes with the last node that it computes, like the Relu after a Conv. Its time is shown on the
/// nearest node that it is named after, among those that feed only that one and have no kernel of their own.
int namesake(const Side& side, int last, const std::string& kernel, const std::unordered_set<int>& with_kernel) {
  constexpr std::size_t most_fused = 8;
  std::vector<int> fused{last};
  for (std::size_t next = 0; next < std::min(fused.size(), most_fused); ++next) {
    const ViewNode& node = side.nodes[fused[next]];
    if (kernel.ends_with(node.op_type) || (kernel.ends_with("Gemm") && node.op_type == "MatMul")) return fused[next];
    for (const int input : node.inputs) {
      const int source = side.producer(input);
      if (source != none && side.tensors[input].readers.size() == 1 && !with_kernel.contains(source))
        fused.push_back(source);
    }
  }
  return last;
}

/// Kernels are timed with the branches that are taken in the place of their Ifs, and so go by their plain names.
Side timed_side(const ModelSummary& summary, const fs::path& location, const std::map<std::string, bool>& conditions) {
  Side side = load_side(location);
  side.file = summary.file;
  auto by_key = side.nodes_by_key();
  for (const auto& [at, condition] : conditions) {
    const std::string branch = scoped_name({{at, condition ? "then_branch" : "else_branch"}}, "");
    for (int index = 0; const ViewNode& node : side.nodes) {
      if (node.key.starts_with(branch)) by_key.emplace(std::string_view(node.key).substr(branch.size()), index);
      ++index;
    }
  }
  std::unordered_set<int> with_kernel;
  for (const KernelTime& kernel : summary.kernels) {
    if (by_key.contains(kernel.node)) with_kernel.insert(by_key.at(kernel.node));
  }
  for (const KernelTime& kernel : summary.kernels) {
    if (by_key.contains(kernel.node))
      side.nodes[namesake(side, by_key.at(kernel.node), kernel.op_type, with_kernel)].kernels.push_back(kernel);
  }
  return side;
}

}  // namespace

bool View::is_changed(int row) const {
  const std::size_t side = rows[row][0] == none ? 1 : 0;
  return sides[side].nodes[rows[row][side]].change != Change::same;
}

View view_of(std::vector<Side> sides) {
  if (sides.size() == 2) match_by_structure(sides[0], sides[1]);
  return arrange(std::move(sides));
}

View view_of(const Report& report, const fs::path& optimized) {
  std::vector<Side> sides;
  sides.push_back(timed_side(report.original, report.original.file, report.conditions));
  sides.push_back(timed_side(report.optimized, optimized, report.conditions));
  match_by_provenance(sides[0], sides[1], report.rewrites);
  return arrange(std::move(sides));
}

}  // namespace equigraph::view
