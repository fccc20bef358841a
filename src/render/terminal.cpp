// The `.txt` writer: a line a node, and for two models a unified diff.

#include <fmt/ranges.h>

#include "render/folding.h"
#include "render/labels.h"
#include "render/writers.h"

namespace equigraph::view {
namespace {

/// Like `y = Conv(x, w<8×3×3×3>, group=1) : float32 1×8×6×6`.
std::string statement(const Side& side, const ViewNode& node) {
  const auto type_of = [&](int tensor) { return tensor == none ? "_" : type_label(side.tensors[tensor].type); };
  const auto name_of = [&](int tensor) { return tensor == none ? "_" : printable(side.tensors[tensor].name); };
  if (!node.node) {
    const bool is_input = node.inputs.empty();
    return fmt::format("{} {} : {}", is_input ? "input" : "output", printable(node.name),
                       type_of(is_input ? node.outputs[0] : node.inputs[0]));
  }
  std::vector<std::string> results, types, arguments;
  for (const int output : node.outputs) {
    results.push_back(name_of(output));
    types.push_back(type_of(output));
  }
  for (const int input : node.inputs) {
    arguments.push_back(name_of(input));
    if (input == none || !side.tensors[input].weight) continue;
    const std::string value = value_label(side.tensors[input]);
    arguments.back() = value.empty() ? arguments.back() + "<" + shape_label(side.tensors[input].type) + ">" : value;
  }
  for (const auto& [name, value] : attribute_labels(node)) arguments.push_back(name + "=" + value);
  return fmt::format("{} = {}({}) : {}", fmt::join(results, ", "), printable(node.op_type), fmt::join(arguments, ", "),
                     fmt::join(types, ", "));
}

class TerminalWriter {
 public:
  TerminalWriter(const View& view, int max_nodes) : view_(view), open_(open_parts(view, max_nodes)) {}

  std::string run() && {
    for (std::size_t side = 0; side < view_.sides.size(); ++side) {
      text_ += fmt::format("{}{}  ({})\n", is_diff() ? std::array{"--- ", "+++ "}.at(side) : "",
                           printable(view_.sides[side].file.string()), summary(view_.outline, side));
    }
    write_parts(view_.outline, 0);
    return std::move(text_);
  }

 private:
  bool is_diff() const { return view_.sides.size() == 2; }

  std::string summary(const Part& part, std::size_t side) const {
    const Contents contents = contents_of(view_, part, side);
    const std::string marks = contents.marks();
    return contents.text() + (marks.empty() ? "" : "; " + marks);
  }

  void write_line(char sign, bool is_highlighted, int depth, const std::string& line) {
    text_ += fmt::format("{}{} {:{}}{}\n", sign, is_highlighted ? '*' : ' ', "", 2 * depth, line);
  }

  void write_row(const Row& row, int depth) {
    for (std::size_t side = 0; side < view_.sides.size(); ++side) {
      if (row[side] == none) continue;
      const ViewNode& node = view_.sides[side].nodes[row[side]];
      if (side == 1 && node.change == Change::same) continue;
      const bool is_former = side == 0 && node.change == Change::changed;
      const bool is_latter = side == 1 && node.change == Change::changed;
      write_line(sign_of(node.change), !node.highlight.empty(), depth,
                 (is_former   ? "was "
                  : is_latter ? "now "
                              : "") +
                     statement(view_.sides[side], node));
    }
  }

  void write_folded(const Part& part, int depth) {
    const Contents first = contents_of(view_, part, 0), last = contents_of(view_, part, view_.sides.size() - 1);
    const bool is_changed = first.changes[0] < first.nodes || last.changes[0] < last.nodes;
    write_line(
        is_changed ? '~' : ' ', first.highlighted + last.highlighted > 0, depth,
        fmt::format("{} {{ {} }}", title_of(part), summary(part, 0) + (is_changed ? " → " + summary(part, 1) : "")));
  }

  void write_parts(const Part& group, int depth) {
    for (const Part& part : group.parts) {
      if (part.kind == Part::Kind::row) {
        write_row(view_.rows[part.begin], depth);
      } else if (!open_.contains(&part)) {
        write_folded(part, depth);
      } else {
        write_line(' ', false, depth, title_of(part) + " {");
        write_parts(part, depth + 1);
        write_line(' ', false, depth, "}");
      }
    }
  }

  const View& view_;
  OpenParts open_;
  std::string text_;
};

}  // namespace

std::string to_terminal_text(const View& view, int max_nodes) { return TerminalWriter(view, max_nodes).run(); }

}  // namespace equigraph::view
