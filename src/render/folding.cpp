#include "render/folding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <queue>

#include "render/labels.h"

namespace equigraph::view {

OpenParts open_parts(const View& view, int max_nodes) {
  struct Candidate {
    int dullness, depth, begin;
    const Part* part;
    auto operator<=>(const Candidate&) const = default;
  };
  enum : std::uint8_t { highlighted, changed, plain, copy };
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  candidates.push({highlighted, 0, 0, &view.outline});
  OpenParts open;
  const bool all_fits = view.outline.size() <= max_nodes;
  for (std::int64_t shown = 1; !candidates.empty();) {
    const auto [dullness, depth, begin, part] = candidates.top();
    candidates.pop();
    const std::int64_t more = std::ssize(part->parts) - 1;
    if (depth > 0 && (shown + more > max_nodes || (dullness == copy && !all_fits))) continue;
    open.insert(part);
    shown += more;
    for (const Part& inner : part->parts) {
      if (inner.kind == Part::Kind::row) continue;
      const Contents first = contents_of(view, inner, 0), last = contents_of(view, inner, view.sides.size() - 1);
      const bool is_lit = first.highlighted + last.highlighted > 0;
      if (inner.kind == Part::Kind::unchanged && !is_lit) continue;
      const bool is_copy = part->kind == Part::Kind::repeat && inner.begin != part->begin;
      const bool is_changed = first.changes[0] < first.nodes || last.changes[0] < last.nodes;
      // One highlighted copy among many equal blocks is worth opening, as the first of many is.
      const bool adds_light = is_lit && (!is_copy || contents_of(view, part->parts[0], 0).highlighted == 0);
      candidates.push({adds_light   ? highlighted
                       : is_copy    ? copy
                       : is_changed ? changed
                                    : plain,
                       depth + 1, inner.begin, &inner});
    }
  }
  return open;
}

std::string Contents::text() const {
  constexpr std::size_t most = 3;
  std::vector<std::pair<std::string, int>> commonest(operators.begin(), operators.end());
  std::ranges::stable_sort(commonest, std::greater{}, [](const auto& entry) { return entry.second; });
  std::string result = fmt::format("{} node{}", nodes, nodes == 1 ? "" : "s");
  for (std::size_t i = 0; i < std::min(commonest.size(), most); ++i)
    result += fmt::format("{} {} {}", i == 0 ? ":" : ",", commonest[i].second, printable(commonest[i].first));
  return result + (commonest.size() > most ? ", …" : "");
}

std::string Contents::marks() const {
  std::vector<std::string> counts;
  for (const Change change : {Change::removed, Change::added, Change::changed}) {
    if (const int count = changes.at(static_cast<std::size_t>(change)))
      counts.push_back(fmt::format("{} {}", count, name_of(change)));
  }
  if (highlighted > 0) counts.push_back(fmt::format("{} highlighted", highlighted));
  return fmt::to_string(fmt::join(counts, ", "));
}

Contents contents_of(const View& view, const Part& part, std::size_t side) {
  Contents contents;
  for (int row = part.begin; row < part.end; ++row) {
    if (view.rows[row][side] == none) continue;
    const ViewNode& node = view.sides[side].nodes[view.rows[row][side]];
    if (!node.node) continue;
    ++contents.nodes;
    ++contents.changes.at(static_cast<std::size_t>(node.change));
    ++contents.operators[node.op_type];
    if (!node.highlight.empty() && contents.highlighted++ == 0) contents.first_highlighted = &node;
  }
  return contents;
}

std::string title_of(const Part& part) {
  constexpr std::size_t longest = 60;
  return printable(part.label, longest) + (part.count > 1 ? fmt::format(" ×{}", part.count) : "");
}

}  // namespace equigraph::view
