#pragma once

// What is known of an operator apart from its meaning. It holds for every form, so also for a foreign node. Code that
// deals with a kind of operator asks here, and names none.

#include <functional>
#include <map>
#include <vector>

#include "ir/graph.h"

namespace equigraph {

enum class Trait : std::uint8_t {
  step,            ///< Its result jumps where a float passes a threshold. So do all that make floats discrete...
  steady,          ///< ...except these, whose result no last bit decides.
  extents_only,    ///< It reads its operand's shape, and no element.
  inexact,         ///< Its result is rounded even where its operands are whole numbers.
  layer,           ///< It multiplies its first operand by weights.
  recurrent,       ///< A layer that runs along a sequence.
  filters,         ///< It convolves a signal or an image, or takes its spectrum.
  passes_on,       ///< Its result holds its first operand's elements, perhaps converted or inverted.
  pointwise,       ///< Each element of its result comes from those at the same place.
  random,          ///< It draws numbers, from the seed in its attribute.
  may_train,       ///< It draws numbers if it is told to.
  refuses_empty,   ///< Some runtimes fail if its first operand is empty.
  narrow_domain,   ///< It gives NaN for ordinary noise.
  saturates,       ///< Large operands all give the same result...
  gates,           ///< ...and that is 0 or 1.
  never_negative,  ///< Whatever its operands are.
  keeps_sign,      ///< It is not negative if no operand is.
  branches,        ///< It runs one of two bodies.
  repeats,         ///< It runs one body many times.
  selects,         ///< The data decides how many results there are.
  picks,           ///< Its last result says which elements it chose.
  quantized,       ///< It works on numbers with a scale, which stay packed as they are.
  quantizes,       ///< It makes such numbers of floats...
  dequantizes,     ///< ...or floats of them.
};

enum class OperandRole : std::uint8_t {
  data,
  offset,         ///< It is added or subtracted.
  factor,         ///< It is multiplied, element by element.
  divisor,        ///< It must not be zero.
  size,           ///< It says how large the result is.
  index,          ///< It picks from the first operand.
  state,          ///< What the caller carries from one run to the next.
  lengths,        ///< The length of each sequence in the first operand.
  last_position,  ///< Of each sequence, cache included.
  total_length,   ///< Of the cache and the new tokens.
};

/// How the size of a result's elements follows from that of the operands'.
enum class MagnitudeLaw : std::uint8_t {
  other,
  copy,         ///< They are as large as the first operand's.
  bounded,      ///< They are no larger.
  join,         ///< They are those of all the operands, and perhaps zeros.
  sum,          ///< Of two operands, with either sign.
  product,      ///< Of two operands.
  quotient,     ///< Of two operands.
  total,        ///< Of some elements of one operand.
  contraction,  ///< Sums of products of two operands, and a third that is added.
};

/// The first opset in which the first operand may have each kind of element, if it may in any.
struct TypesSince {
  int integers = 1, narrow_integers = 1, unsigned_integers = 1, booleans = 1, floats = 1, bfloat16 = 13;

  int of(DataType dtype) const;
};

/// A node's operands in the places where a file has them, and its attributes. The methods throw `IllFormed`.
struct SpelledCall {
  std::vector<const Value*> values;  ///< Null where one is omitted.
  const Attributes& attributes;

  bool has(std::size_t slot) const { return slot < values.size() && values[slot]; }
  /// The operand has a known type, and `rank` if that is given.
  const Type& at(std::size_t slot, std::optional<int> rank = {}) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const {
    return attributes.contains(name) ? attributes.integer(name) : fallback;
  }
};

struct Facts {
  std::vector<Trait> traits{};
  std::map<std::size_t, OperandRole> roles{};  ///< By the place that a file gives the operand.
  MagnitudeLaw magnitude = MagnitudeLaw::other;
  TypesSince types_since{};
  /// The types of the first results, in a file's places, where ONNX's inference lacks them. Throws `IllFormed`.
  std::function<std::vector<Type>(const SpelledCall& operands)> outline{};

  bool has(Trait trait) const;
};

/// The name of a node's operator in the tables: `Conv`, or `com.microsoft.Gelu`.
std::string qualified_name(const Node& node);
/// Nothing, for an operator without an entry.
const Facts& facts_of(const Node& node);
inline bool has_trait(const Node& node, Trait trait) { return facts_of(node).has(trait); }
/// The role of `node.inputs[slot]`.
OperandRole operand_role(const Node& node, std::size_t slot);
/// What the outline says of a foreign node's first results. Empty if it has none, or none for these operands.
std::vector<Type> outlined_types(const Graph& graph, const Node& node);

/// Whether the node does nothing but compute its outputs. A function or a custom operator may do anything, and the
/// runtime's own domain also has operators that talk to other devices.
bool is_pure(const Node& node);
/// Whether it is also sure to give the same outputs on the same inputs.
bool is_deterministic(const Node& node);

}  // namespace equigraph
