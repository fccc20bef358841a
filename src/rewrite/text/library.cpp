#include "rewrite/text/library.h"

#include <algorithm>
#include <cmath>

#include "ir/precision.h"
#include "ops/families/fourier.h"
#include "ops/numeric.h"
#include "rewrite/empty_tensors.h"
#include "rewrite/regions/layers.h"

namespace equigraph {
namespace {

using Given = const Arguments&;

bool is_moderate(const Graph& graph, Given x) {
  constexpr std::int64_t most_bytes = 1 << 22;  // A larger one takes too long to look at.
  constexpr double largest = 0x1p30;
  const Value& value = graph[x.tensors[0]];
  return value.type.bytes() <= most_bytes &&
         std::ranges::all_of(evaluate(*value.constant).values<double>(), [](double element) {
           return element == 0 || (1 / largest <= std::abs(element) && std::abs(element) <= largest);
         });
}

bool are_nested(const Graph& graph, Given x) {
  const Shape &a = graph[x.tensors[0]].type.shape, &b = graph[x.tensors[1]].type.shape;
  const auto both = broadcast(a, b);
  return both && (product(*both) == product(a) || product(*both) == product(b));
}

bool varies_by_channel(const Graph& graph, Given x) {
  const Type& data = graph[x.tensors[1]].type;
  const std::int64_t axis = integer_of(x.values[0]);
  return !graph[x.tensors[1]].constant &&
         is_per_channel(graph[x.tensors[0]].type, data, static_cast<int>(axis < 0 ? axis + data.rank() : axis));
}

bool counts_up(const Graph& graph, Given x) {
  const auto indices = graph[x.tensors[0]].type.rank() == 1 ? known_ints(graph[x.tensors[0]]) : std::nullopt;
  return indices && *indices == iota(std::ssize(*indices));
}

bool is_made_by(const Graph& graph, Given x) { return graph.producer(x.tensors[0], text_of(x.values[0])) != nullptr; }

bool is_read_only_by(const Graph& graph, Given x) {
  return std::ranges::all_of(graph.readers(x.tensors[0]),
                             [&](NodeId id) { return graph[id].is(text_of(x.values[0])); });
}

/// A layer normalization that is spelled out takes the mean of its operand, and subtracts that.
bool is_normalized_residual(const Graph& graph, Given x) {
  const ValueId value = x.tensors[0];
  const auto is_sequence = [&](ValueId term) {
    return graph[term].type.rank() == 3 && graph[term].type.dtype == DataType::f32;
  };
  const NodeId sum = graph[value].producer;
  if (sum == no_node || graph[sum].inputs.size() != 2 || !std::ranges::all_of(graph[sum].inputs, is_sequence))
    return false;
  if (const NodeId reader = graph.sole_reader(value); reader != no_node) return graph[reader].is("LayerNormalization");
  return graph[value].uses.size() == 2 && std::ranges::any_of(graph.readers(value), [&](NodeId id) {
           const Node* mean = graph[id].is("Sub") ? graph.producer(graph[id].input(1), "ReduceMean") : nullptr;
           return mean && mean->input() == value;
         });
}

/// The binary digits that a type holds, beside its sign.
int digits_of(DataType dtype) {
  if (is_float(dtype)) return 1 - std::ilogb(precision_of(dtype).epsilon);
  return dtype == DataType::boolean ? 1 : bit_width(dtype) - (name_of(dtype).starts_with('u') ? 0 : 1);
}

/// Whether every value of the type `from` is one of `to`.
bool holds_all(DataType to, DataType from) {
  if (to == from) return true;
  if (is_float(from)) return is_float(to) && bit_width(to) > bit_width(from);
  const auto is_signed = [](DataType dtype) { return is_float(dtype) || name_of(dtype).starts_with('i'); };
  return digits_of(to) >= digits_of(from) && (is_signed(to) || !is_signed(from));
}

bool is_needless_cast(const Graph& graph, Given x) {
  const auto dtype = [&](std::size_t slot) { return graph[x.tensors[slot]].type.dtype; };
  const DataType from = dtype(0), middle = dtype(1), to = dtype(2);
  // An integer that does not fit wraps, and a float that does not has no defined result.
  const bool changes_overflow = !is_float(from) && is_float(middle) && !is_float(to) && !holds_all(to, from);
  return holds_all(middle, from) && !changes_overflow;
}

constexpr auto predicates = std::to_array<Predicate>({
    {"constant", 1, 0, [](const Graph&, Given) { return true; }, true},
    {"moderate", 1, 0, is_moderate, true},
    {"nested", 2, 0, are_nested},
    {"per_channel", 2, 1, varies_by_channel, true},
    {"counts_up", 1, 0, counts_up, true},
    {"cheap_to_change", 1, 0, [](const Graph& graph, Given x) { return is_cheap_to_change(graph, x.tensors[0]); },
     true},
    {"may_be_empty", 1, 0, [](const Graph& graph, Given x) { return may_come_empty(graph[x.tensors[0]].type); }},
    {"read_once", 1, 0, [](const Graph& graph, Given x) { return graph[x.tensors[0]].uses.size() == 1; }},
    {"made_by", 1, 1, is_made_by},
    {"read_only_by", 1, 1, is_read_only_by},
    {"normalized_residual", 1, 0, is_normalized_residual},
    {"needless_cast", 3, 0, is_needless_cast},
});

ValueId scaled(Builder& b, Given x, ValueId like) {
  const float factor = real_of(x.values[0]);
  return factor == 1 ? x.tensors[0] : b.mul(x.tensors[0], b.filled(factor, like));
}

ValueId as_vector(Builder& b, Given x, ValueId) { return per_channel_vector(b, x.tensors[0], integer_of(x.values[0])); }

ValueId as_column(Builder& b, Given x, ValueId) {
  const std::int64_t rank = integer_of(x.values[0]);
  require(b.type(x.tensors[0]).rank() == 1 && 0 < rank && rank <= 32, "a column is made of a vector");
  return along_first_axis(b, x.tensors[0], static_cast<int>(rank));
}

ValueId in_fewer_groups(Builder& b, Given x, ValueId) {
  const std::int64_t from = integer_of(x.values[0]), to = integer_of(x.values[1]);
  require(b.type(x.tensors[0]).rank() > 2 && from > 0 && to > 0 && from % to == 0, "the groups do not divide");
  return regrouped(b, {x.tensors[0], {{"group", from}}}, to).weight;
}

ValueId waves(Builder& b, Given x, ValueId) {
  const std::int64_t frequencies = integer_of(x.values[0]), length = integer_of(x.values[1]);
  require(0 < frequencies && frequencies <= length && length <= 1 << 11, "these filters are not modelled");
  return b.constant(fourier_filters(frequencies, length));
}

constexpr auto constructors = std::to_array<Constructor>({
    {"number", 0, 1, [](Builder& b, Given x, ValueId like) { return b.filled(real_of(x.values[0]), like); }},
    {"indices", 0, 1, [](Builder& b, Given x, ValueId) { return b.constant(Tensor::ints(ints_of(x.values[0]))); }},
    {"scaled", 1, 1, scaled},
    {"vector", 1, 1, as_vector},
    {"column", 1, 1, as_column},
    {"regrouped", 1, 2, in_fewer_groups},
    {"fourier_filters", 0, 2, waves},
});

template <class Table>
auto entry_named(const Table& table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Table::value_type::name);
  return found == table.end() ? nullptr : &*found;
}

bool is_function_of_one_float(const Op& op) try {
  const Type type{DataType::f32, {1}};
  return op.kind == OpKind::elementwise && op.max_inputs == 1 &&
         make_call(op, {type}, {}, {rule_opset}).results[0] == type;
} catch (const IllFormed&) {
  return false;
}

}  // namespace

const Predicate* find_predicate(std::string_view name) { return entry_named(predicates, name); }
const Constructor* find_constructor(std::string_view name) { return entry_named(constructors, name); }

std::vector<const Op*> builtin_class(std::string_view name) {
  std::vector<const Op*> members;
  for (const Op& op : all_ops()) {
    if (name == "Activation" && is_function_of_one_float(op)) members.push_back(&op);
  }
  return members;
}

}  // namespace equigraph
