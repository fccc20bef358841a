#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/constant.h"
#include "ops/algebra.h"
#include "ops/facts.h"

namespace equigraph {

/// One attribute of an operator's normal form, and how each opset spells it.
struct AttributeSpec {
  std::string_view name;
  std::optional<Attribute> fallback{};    ///< ONNX's default. It is filled in on reading and left out on writing.
  std::optional<std::int64_t> neutral{};  ///< A list that holds only this number is left out on writing.
  int since = 1;                          ///< The first opset that can say anything but the default.
  int slot = -1;                          ///< The input that it became...
  int input_since = 0;                    ///< ...in this opset.
  bool is_flag = false;                   ///< It is 0 or 1, and the verifier draws both.
  /// From this opset on, axes that are the last ones are written from the back. A runtime that does not know the rank
  /// finds a normalization only so.
  int from_back_since = INT32_MAX;
};

enum class OpKind : std::uint8_t {
  elementwise,  ///< Each result element comes from the operands' elements at its place, after broadcasting.
  reshape,      ///< The same elements in the same order.
  movement,     ///< Copies elements, and computes none.
  linear,       ///< A convolution or a matrix product: where the time usually goes.
  other,
};

/// What is known when a call's results are inferred, beside the call itself.
struct Setting {
  int opset;
  std::size_t output_count = 1;
};

/// For each operand, the axis that an axis of the result comes from, or `whole` if every place reads all of it.
using OperandAxes = std::optional<std::vector<int>>;
inline constexpr int whole = -1;

/// An operator's whole definition. Everything else (importer, exporter, folder, verifier, estimate) reads this.
///
/// In normal form every attribute is present, axes are not negative, padding is explicit, and what later opsets pass as
/// a constant input (a target shape, axes, slice bounds) is an attribute.
struct Op {
  using Arrays = std::span<const Array>;
  static constexpr int variadic = 1 << 30;

  std::string_view name;
  OpKind kind = OpKind::other;
  int since = 7;  ///< The first opset in which we read and write it.
  int min_inputs = 1, max_inputs = 1;
  std::vector<AttributeSpec> attributes{};
  /// Brings `call.attributes` into normal form and sets `call.results`, or leaves those to `facts.outline`. Throws
  /// `IllFormed` for any form that `meaning` does not cover.
  std::function<void(Call& call, const Setting& setting)> infer;
  /// The results, from the operands. Of `call`, only the attributes and the results' types may be read.
  std::function<std::vector<Array>(Algebra& algebra, const Call& call, Arrays operands)> meaning;
  /// Arithmetic operations for each element of the result, for the static estimate. If unset, 1 or 0 by kind.
  std::function<double(const Call& call)> work{};
  /// The elements that `meaning` holds on the way, if they can be far more than its operands and results have.
  std::function<double(const Call& call)> scratch{};
  /// Adds the attributes that files state although the normal form implies them.
  std::function<void(Call& call)> spell{};
  /// Where a file has each operand, if other inputs lie between them.
  std::vector<std::size_t> slots{};
  /// The same for its results.
  std::vector<std::size_t> result_slots{};

  // What rules may rely on. tests/ops/claims_test.cpp holds each claim against `meaning`.

  /// Whether the result *carries* an axis: picking places along it is the same as picking them in the operands. It
  /// gives nothing for an axis that is reduced, windowed or otherwise mixed. Unset means that none is carried.
  std::function<OperandAxes(const Call& call, int axis)> carries{};
  /// Changes the attributes that repeat the extent of a carried axis, when that extent changes.
  std::function<void(Attributes& attributes, int axis, std::int64_t extent)> refit{};
  /// The attributes with which it gives the transposed result on transposed operands, if there are any.
  std::function<std::optional<Attributes>(const Call& call, const Ints& perm)> transposed{};
  bool commutes = false;          ///< Its two operands can be swapped.
  bool makes_non_finite = false;  ///< Small finite operands can give a NaN or an infinity.

  Facts facts{};

  /// Empty for ONNX's own.
  std::string_view domain() const { return name.substr(0, name.find('.') == name.npos ? 0 : name.rfind('.')); }
  /// The name without the domain.
  std::string_view type() const { return name.substr(name.rfind('.') + 1); }
};

/// The operator with this name, or null if it is not defined here. Those outside ONNX's own domain are named like
/// `com.microsoft.Gelu`.
const Op* find_op(std::string_view name);
/// Whether it is an operator that reshapes or moves elements, and computes none.
inline bool only_moves(const Op* op) { return op && (op->kind == OpKind::reshape || op->kind == OpKind::movement); }
const std::vector<Op>& all_ops();
/// The facts of a defined operator, or of one that has only an outline. Otherwise null.
const Facts* find_facts(std::string_view name);

/// Checks operands and attributes, and returns the call in normal form with its results. Throws `IllFormed`.
Call make_call(const Op& op, std::vector<Type> inputs, Attributes attributes, const Setting& setting);
/// About how many operations it takes us to compute a call of static shapes. Its scratch counts heavily, so that a
/// bound on this bounds memory too.
double effort_of(const Call& call);

// For the definitions.

std::vector<Op> elementwise_ops();
std::vector<Op> layout_ops();
std::vector<Op> indexing_ops();
std::vector<Op> window_ops();
std::vector<Op> product_ops();
std::vector<Op> einsum_ops();
std::vector<Op> recurrent_ops();
std::vector<Op> reduction_ops();
std::vector<Op> upsampling_ops();
std::vector<Op> fourier_ops();
std::vector<Op> quantized_ops();
std::vector<Op> fused_ops();
std::vector<Op> attention_ops();

/// The facts of operators that are not defined, or only in some of their forms. A definition inherits them.
std::map<std::string_view, Facts> outlines();

inline Op with_facts(Op op, Facts facts) {
  op.facts = std::move(facts);
  return op;
}

/// Throws `IllFormed` with the reason unless the condition holds.
void require(bool condition, const char* reason);
/// `axis` counted from the front. Throws `IllFormed` if it is out of range.
int normal_axis(std::int64_t axis, int rank);
/// The same for several, which must differ. The result is ascending.
Ints normal_axes(const Ints& axes, int rank);
/// Throws `IllFormed` if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Throws `IllFormed` if both are static and differ. Otherwise returns the one that says more.
Dim same_extent(const Dim& a, const Dim& b);
/// Throws `IllFormed` unless all have one element type, which it returns.
DataType same_dtype(std::span<const Type> types);
/// 0, 1, ..., count - 1.
Ints iota(std::int64_t count);
/// The permutation that undoes `perm`.
Ints inverse(const Ints& perm);
/// The spatial sizes of a convolution's weight.
inline Ints kernel_of(const Type& weight) { return sizes(std::span(weight.shape).subspan(2)); }

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const std::int64_t index : perm) result.push_back(items.at(index));
  return result;
}

}  // namespace equigraph
