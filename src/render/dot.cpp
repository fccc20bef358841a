// The `.dot` writer. Long edges are what makes Graphviz slow, so they become stubs.

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "render/folding.h"
#include "render/labels.h"
#include "render/writers.h"

namespace equigraph::view {
namespace {

constexpr std::size_t longest_name = 44;

/// Printable text, for a label in Graphviz's HTML, which expands escapes such as `\N` too.
std::string escape(std::string_view text) {
  std::string result;
  for (const char each : text) {
    switch (each) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '\\': result += "\\\\"; break;
      default: result += each;
    }
  }
  return result;
}

/// A caller's attribute as one string of DOT. Its escapes, such as `\n`, keep their meaning.
std::string dot_string(std::string_view text) {
  std::string result = "\"";
  bool is_escaped = false;
  for (const char each : text) {
    if (each == '"' && !is_escaped) result += '\\';
    result += each;
    is_escaped = each == '\\' && !is_escaped;
  }
  return result + (is_escaped ? "\\\"" : "\"");
}

/// A bold title over lines of small print.
std::string label(const std::string& title, const std::vector<std::string>& lines) {
  std::string result = "label=<<b>" + escape(title.empty() ? " " : title) + "</b>";
  for (const std::string& line : lines) {
    if (!line.empty()) result += R"(<br/><font point-size="9">)" + escape(line) + "</font>";
  }
  return result + ">";
}

std::string_view style_of(Change change) {
  return std::array{"", R"(, fillcolor="#ffefc2", color="#9a6700", peripheries=2)",
                    R"(, fillcolor="#ffe0de", color="#c62828", style="filled,rounded,dashed")",
                    R"(, fillcolor="#d7f5dd", color="#1a7f37", penwidth=2)"}
      .at(static_cast<std::size_t>(change));
}

std::string attribute_list(const GraphvizAttributes& attributes) {
  std::string result;
  for (const auto& [name, value] : attributes) result += fmt::format(", {}={}", dot_string(name), dot_string(value));
  return result;
}

class SideWriter {
 public:
  /// An edge that would pass more than `longest_edge` boxes is a stub.
  SideWriter(const View& view, const OpenParts& open, std::size_t index, int longest_edge)
      : view_(view),
        open_(open),
        index_(index),
        longest_edge_(longest_edge),
        side_(view.sides[index]),
        boxes_(view.rows.size()) {}

  std::string run() {
    const Contents contents = contents_of(view_, view_.outline, index_);
    text_ = fmt::format("  subgraph cluster_{} {{\n    {}; color=none;\n", id(),
                        label(printable(side_.file.filename().string()), {contents.text(), contents.marks()}));
    write_parts(view_.outline);
    text_ += "  }\n";
    for (const auto& [ends, shape] : edges_) {
      text_ += fmt::format("  {}{} -> {}{}{};\n", id(), ends.first, id(), ends.second,
                           shape.empty() ? "" : " [label=<" + escape(" " + shape) + ">]");
    }
    return std::move(text_);
  }

  /// Whether the edges that were written pass so many boxes, all told, that a layout would take long.
  bool is_tangled() const {
    constexpr int passes_per_box = 4, free_passes = 500;
    int passes = 0;
    for (const auto& [ends, shape] : edges_) passes += ends.second - ends.first - 1;
    return passes > free_passes + passes_per_box * count_;
  }

 private:
  char id() const { return index_ == 0 ? 'a' : 'b'; }

  void write_parts(const Part& group) {
    for (const Part& part : group.parts) {
      const Contents contents = contents_of(view_, part, index_);
      if (!open_.contains(&part)) {
        write_box(part, contents);
      } else if (contents.nodes == 0) {
        write_parts(part);
      } else {
        text_ += fmt::format("    subgraph cluster_{}_{} {{\n    {}; labeljust=l; style=rounded; color=\"#c4ccd6\";\n",
                             id(), clusters_++, label(title_of(part), {}));
        write_parts(part);
        text_ += "    }\n";
      }
    }
  }

  std::string node_attributes(const ViewNode& node) const {
    const std::string sign = node.change == Change::same ? "" : std::string{sign_of(node.change), ' '};
    const std::string name = printable(node.name, longest_name);
    return label(sign + printable(node.op_type, longest_name),
                 {name, node.node ? printable(detail_label(side_, node), longest_name) : ""}) +
           (node.node ? "" : ", shape=oval") + std::string(style_of(node.change)) + attribute_list(node.highlight);
  }

  static std::string group_attributes(const Part& part, const Contents& contents) {
    std::string result = label(title_of(part), {contents.text(), contents.marks()}) + ", shape=box3d, style=filled";
    const ViewNode* lit = contents.first_highlighted;
    if (lit && lit->highlight.contains("fillcolor"))
      return result + ", fillcolor=" + dot_string(lit->highlight.at("fillcolor"));
    return result + (contents.changes[0] < contents.nodes ? R"(, fillcolor="#ffefc2")" : R"(, fillcolor="#eef1f5")");
  }

  void write_box(const Part& part, const Contents& contents) {
    const ViewNode* last = nullptr;
    std::set<int> stubs;
    for (int row = part.begin; row < part.end; ++row) {
      if (view_.rows[row][index_] == none) continue;
      last = &side_.nodes[view_.rows[row][index_]];
      boxes_[row] = count_;
      for (const int input : last->inputs) {
        if (side_.producer(input) == none) continue;
        const ViewTensor& tensor = side_.tensors[input];
        const int source = boxes_[side_.nodes[tensor.producer].row];
        if (source == count_) continue;
        if (count_ - source > (tensor.is_shared ? 1 : longest_edge_)) {
          stubs.insert(input);
        } else {
          edges_.try_emplace({source, count_}, printable(shape_label(tensor.type), longest_name));
        }
      }
    }
    if (!last) return;
    text_ += fmt::format("    {}{} [{}];\n", id(), count_,
                         part.kind == Part::Kind::row ? node_attributes(*last) : group_attributes(part, contents));
    if (!stubs.empty()) write_stub(stubs);
    ++count_;
  }

  void write_stub(const std::set<int>& tensors) {
    const ViewTensor& first = side_.tensors[*tensors.begin()];
    const std::string more = tensors.size() > 1 ? fmt::format("and {} more", tensors.size() - 1) : "";
    text_ += fmt::format("    {0}{1}s [{2}, shape=cds, fontsize=9];\n    {0}{1}s -> {0}{1} [style=dotted];\n", id(),
                         count_, label(printable(first.name, longest_name), {shape_label(first.type), more}));
  }

  const View& view_;
  const OpenParts& open_;
  std::size_t index_;
  int longest_edge_;
  const Side& side_;
  std::vector<int> boxes_;  ///< The box that each row is in.
  std::map<std::pair<int, int>, std::string> edges_;
  int count_ = 0, clusters_ = 0;
  std::string text_;
};

std::string side_text(const View& view, const OpenParts& open, std::size_t side) {
  for (int longest_edge = 48;; longest_edge /= 2) {
    SideWriter writer(view, open, side, longest_edge);
    std::string text = writer.run();
    if (!writer.is_tangled()) return text;
  }
}

}  // namespace

std::string to_dot(const View& view, int max_nodes) {
  const OpenParts open = open_parts(view, max_nodes);
  // The limits bound the passes that only polish a layout.
  std::string text = R"(digraph model {
  graph [fontname="Helvetica", fontsize=11, ranksep=0.25, nodesep=0.25, newrank=true, nslimit=4, mclimit=0.5];
  node [fontname="Helvetica", fontsize=11, shape=box, style="filled,rounded", fillcolor=white, color="#57606a"];
  edge [fontname="Helvetica", fontsize=9, color="#8c959f", fontcolor="#57606a", arrowsize=0.6];
)";
  for (std::size_t side = 0; side < view.sides.size(); ++side) text += side_text(view, open, side);
  return text + "}\n";
}

}  // namespace equigraph::view
