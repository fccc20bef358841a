#pragma once

// The view model, which feeds every writer: one or two graphs, merged into one list of rows as in a text diff, under
// one outline. Every edge leads to a later row and every part of the outline is a range of rows, so whichever parts are
// folded, what remains has no cycle.

#include <array>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "equigraph/render.h"
#include "equigraph/report.h"
#include "ir/graph.h"

namespace equigraph::view {

/// In place of the index of a node or a tensor.
inline constexpr int none = -1;

struct ViewTensor {
  std::string name;
  Type type;
  ConstantPtr weight{};
  int producer = none;
  std::vector<int> readers{};  ///< Ascending, each once.
  bool is_shared = false;      ///< Read so widely that it is drawn as a stub beside each reader.
};

/// One level of a node's place: a part of its name path, or a subgraph that it is in.
struct Level {
  std::string name;
  bool is_body = false;
  friend bool operator==(const Level&, const Level&) = default;
};

/// An operator, or an input or output of a graph.
struct ViewNode {
  std::string op_type;
  std::string name;
  std::string key;             ///< Its first output's name, qualified unless it is an operator of the main graph.
  const Node* node = nullptr;  ///< Null for an input or output.
  std::vector<Level> path{};
  std::vector<int> inputs{};  ///< Its own, then the outputs of its subgraphs.
  std::vector<int> outputs{};
  Attributes implied{};           ///< With their defaults, if we model the operator.
  std::uint64_t fingerprint = 0;  ///< Of operator, attributes and weights, however the file spells them.

  int partner = none;  ///< In the other model: this node, or the one that computes its value there.
  Change change = Change::same;
  int row = none;
  std::vector<KernelTime> kernels{};  ///< Empty unless measured.
  GraphvizAttributes highlight{};

  bool is_in_body() const;
};

/// One model. The nodes of a subgraph come just before the node that owns it.
struct Side {
  fs::path file;
  std::shared_ptr<const Model> model;
  std::vector<ViewNode> nodes{};  ///< In execution order.
  std::vector<ViewTensor> tensors{};

  /// The node that computes `tensor`, which may be `none`.
  int producer(int tensor) const { return tensor == none ? none : tensors[tensor].producer; }
  std::unordered_map<std::string_view, int> nodes_by_key() const;
};

/// A node of each side, or of one.
using Row = std::array<int, 2>;

/// One row, or a range of rows that can be folded.
struct Part {
  enum class Kind : std::uint8_t {
    row,
    named,      ///< Nodes that share a name path.
    body,       ///< A subgraph.
    repeat,     ///< `count` blocks with equal operators, shapes and changes.
    block,      ///< One of those.
    unchanged,  ///< A stretch between changes.
    stretch,    ///< A piece of a list that is too long to show at once.
  };
  Kind kind = Kind::row;
  int begin = 0, end = 0;
  std::string label{};
  int count = 1;
  std::vector<Part> parts{};

  int size() const { return end - begin; }
};

struct View {
  std::vector<Side> sides;  ///< One or two.
  std::vector<Row> rows{};
  Part outline{};

  bool is_changed(int row) const;
};

/// Pairs the nodes of two models by names and structure.
View view_of(std::vector<Side> sides);

/// Takes changes from the optimizer's provenance, and times from its kernels.
/// The result is read from `optimized`.
View view_of(const Report& report, const fs::path& optimized);

// The steps of those.

/// Throws `InputError`.
Side load_side(const fs::path& file);
Side make_side(Model model, fs::path file);
void match_by_structure(Side& before, Side& after);
void match_by_provenance(Side& before, Side& after, const std::vector<Rewrite>& rewrites);
Part outline_of(const View& view);

}  // namespace equigraph::view
