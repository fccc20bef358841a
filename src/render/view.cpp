#include "render/view.h"

#include <algorithm>
#include <unordered_map>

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

Side timed_side(const ModelSummary& summary) {
  Side side = load_side(summary.file);
  std::unordered_map<std::string_view, double> times;
  for (const KernelTime& kernel : summary.kernels) times[kernel.node] += kernel.ms;
  for (ViewNode& node : side.nodes) {
    if (const auto time = times.find(node.key); time != times.end()) node.ms = time->second;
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

View view_of(const Report& report) {
  std::vector<Side> sides;
  sides.push_back(timed_side(report.original));
  sides.push_back(timed_side(report.optimized));
  match_by_provenance(sides[0], sides[1], report.rewrites);
  return arrange(std::move(sides));
}

}  // namespace equigraph::view
