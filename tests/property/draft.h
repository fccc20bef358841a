#pragma once

#include <string>
#include <vector>

#include "onnx/import.h"
#include "rewrite/sketch.h"

namespace equigraph::testing {

/// A random model in ONNX's textual syntax, written node by node. Being text, it can say what our normal form cannot,
/// and a failure can be pasted into a test.
class Draft {
 public:
  struct Operand {
    std::string name;  ///< Empty for an omitted input.
    DataType dtype = DataType::unknown;
    Ints dims{};  ///< At the sample sizes.
    bool is_input = false;

    std::int64_t rank() const { return std::ssize(dims); }
  };
  using Operands = std::vector<Operand>;

  /// Decides how many of the inputs' extents will be dynamic, and whether equal ones share a name.
  Draft(Sketch& dice, int opset);

  int opset() const { return opset_; }
  /// The inputs and the nodes' results, oldest first.
  const Operands& values() const { return values_; }

  Operand input(DataType dtype, const Ints& dims);
  /// An input whose values lie around `mean`. It is not among `values`.
  Operand far_input(const Ints& dims, double mean);
  /// Equal tensors are mostly one weight.
  Operand constant(const Tensor& tensor);
  /// Small multiples of 1/4, or small integers. None is zero.
  Operand weight(DataType dtype, const Ints& dims, bool is_positive = false);
  /// Attributes that are inputs in this opset are written so. Throws `IllFormed`, and adds no node, unless the results
  /// have known types and a modest size.
  Operands multi(const std::string& op_type, Operands inputs, Attributes attributes, std::size_t output_count);
  Operand op(const std::string& op_type, Operands inputs, Attributes attributes = {}) {
    return multi(op_type, std::move(inputs), std::move(attributes), 1)[0];
  }
  /// Copies a graph of known nodes with static shapes, now and then with other spellings of its axes and pads.
  void copy(const Graph& graph);
  /// Makes outputs of the results that nothing reads, and of a few that something does. Sometimes the nodes move into
  /// the branches of an If, or into a function.
  void close();

  /// The same nodes in the main graph, with every result as an output.
  Draft exposed() const;
  /// The results that are outputs, in order.
  const std::vector<std::string>& outputs() const { return outputs_; }

  std::string text() const;
  Model import(bool keep_spelling = false) const;
  /// Variant 0 has the sample sizes. The others have any sizes on the dynamic axes, which the model may refuse.
  Feed feed(int variant) const;

 private:
  enum class Place : std::uint8_t { graph, branches, function };
  struct Input {
    Operand operand;
    std::vector<std::string> extents;  ///< Numbers or names.
    double mean = 0;
  };

  Tensor drawn(DataType dtype, const Ints& dims, std::int64_t least, bool any_sign) const;
  Attributes respelled(const Graph& graph, const Node& node) const;

  Sketch& random_;
  int opset_;
  std::int64_t dynamic_share_;  ///< In quarters.
  bool shares_names_;
  Place place_ = Place::graph;
  std::string condition_;
  std::vector<Input> inputs_;
  std::vector<std::pair<std::string, Tensor>> weights_;
  std::vector<std::string> nodes_, unread_, outputs_;
  Operands values_;
};

/// Adds a few random nodes with awkward attributes. Throws `IllFormed` if the draw does not work out.
void grow(Draft& draft, Sketch& dice);

}  // namespace equigraph::testing
