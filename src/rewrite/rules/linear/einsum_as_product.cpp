// An Einsum of two operands as a matrix product, which other rules and the runtime's fusions know.

#include <algorithm>

#include "ops/families/einsum.h"
#include "rewrite/rules/families.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

/// A tensor with a letter for each axis.
struct Labelled {
  ValueId value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
};

std::string letters_where(std::string letters, const std::function<bool(char)>& holds) {
  std::erase_if(letters, std::not_fn(holds));
  return letters;
}

Ints places_of(const std::string& letters, const std::string& among) {
  Ints places;
  for (const char letter : letters) places.push_back(static_cast<std::int64_t>(among.find(letter)));
  return places;
}

Shape extents_of(const Builder& b, const Labelled& x, const std::string& letters) {
  return permuted(b.shape(x.value), places_of(letters, x.letters));
}

/// `x` summed over the axes that nothing else has.
Labelled without_own_axes(Builder& b, const Labelled& x, const Labelled& other, const Labelled& result) {
  const auto stays = [&](char letter) { return other.has(letter) || result.has(letter); };
  const Ints axes = places_of(letters_where(x.letters, std::not_fn(stays)), x.letters);
  if (axes.empty()) return x;
  return {b.op("ReduceSum", {x.value}, {{"axes", axes}, {"keepdims", 0}}), letters_where(x.letters, stays)};
}

/// `x` with the axes of `stack`, and then one for each group of letters.
ValueId as_matrices(Builder& b, const Labelled& x, const std::string& stack, const std::string& rows,
                    const std::string& columns) {
  Shape shape = extents_of(b, x, stack);
  shape.insert(shape.end(), {product(extents_of(b, x, rows)), product(extents_of(b, x, columns))});
  const ValueId ordered = b.transpose(x.value, places_of(stack + rows + columns, x.letters));
  if (rows.size() > 1 || columns.size() > 1) return b.reshape(ordered, shape);
  Ints missing;  // A Reshape could not move dynamic extents.
  if (rows.empty()) missing.push_back(std::ssize(stack));
  if (columns.empty()) missing.push_back(std::ssize(stack) + 1);
  return missing.empty() ? ordered : b.op("Unsqueeze", {ordered}, {{"axes", missing}});
}

void write_product(Builder& b, NodeId id) {
  const Node& node = b.graph()[id];
  const Equation equation = equation_of(node.attributes);
  const Labelled result{node.output(), equation.result};
  Labelled left{node.input(0), equation.operands[0]}, right{node.input(1), equation.operands[1]};
  left = without_own_axes(b, left, right, result);
  right = without_own_axes(b, right, left, result);
  // A weight goes on the right, where runtimes pack it. Otherwise the order spares the result a Transpose.
  const auto is_weight = [&](const Labelled& x) { return b.graph()[x.value].constant != nullptr; };
  const std::string own = letters_where(result.letters, [&](char each) { return left.has(each) != right.has(each); });
  if (is_weight(left) != is_weight(right) ? is_weight(left) : !own.empty() && right.has(own[0])) std::swap(left, right);

  const std::string shared =
                        letters_where(result.letters, [&](char each) { return left.has(each) && right.has(each); }),
                    rows = letters_where(own, [&](char each) { return left.has(each); }),
                    columns = letters_where(own, [&](char each) { return right.has(each); }),
                    summed = letters_where(left.letters, [&](char each) { return !result.has(each); });
  // One matrix on the right takes any number of axes on the left.
  const std::string outer = shared.empty() && !rows.empty() ? rows.substr(0, rows.size() - 1) : "";
  const std::string inner = rows.substr(outer.size()), order = shared + rows + columns;
  const ValueId first = as_matrices(b, left, shared + outer, inner, summed),
                second = as_matrices(b, right, shared, summed, columns);
  ValueId y = b.op(summed.empty() ? "Mul" : "MatMul", {first, second});
  Ints units;
  if (inner.empty()) units.push_back(-2);
  if (columns.empty()) units.push_back(-1);
  if (!units.empty()) y = b.op("Squeeze", {y}, {{"axes", units}});
  y = b.reshape(y, extents_of(b, result, order));
  b.replace(result.value, b.transpose(y, places_of(result.letters, order)));
}

void match_einsum(const Graph& graph, NodeId root, Sites& sites) {
  if (graph[root].op) sites.push_back({{root}, [=](Builder& b) { write_product(b, root); }});
}

void sample_einsum(Sketch& s) {
  const std::string all = "abcde";
  const Ints extents = s.between(1, 3, all.size());
  const auto some_of = [&](const std::string& letters) {
    std::string chosen;
    for (const std::int64_t place : s.permutation(std::ssize(letters)))
      chosen.append(s.one_in(3) ? 0 : 1, letters[place]);
    return chosen;
  };
  const std::string left = some_of(all), right = some_of(all);
  const std::string result =
      some_of(letters_where(all, [&](char each) { return (left + right).find(each) != std::string::npos; }));
  const auto operand = [&](const std::string& letters, bool is_weight) {
    Ints dims = permuted(extents, places_of(letters, all));
    if (!dims.empty() && s.one_in(8)) dims[0] = 1;
    return is_weight ? s.weight(dims) : s.data(dims);
  };
  const std::int64_t weight = s.between(0, 2);
  s.output(s.op("Einsum", {operand(left, weight == 0), operand(right, weight == 1)},
                {{"equation", left + "," + right + "->" + result}}));
}

}  // namespace

Rules einsum_as_product_rules() {
  return {make_rule("einsum-as-product", Phase::cleanup, Domain::reals, {"Einsum"}, match_einsum, sample_einsum,
                    "Writes an Einsum of two operands as transposes and a MatMul, whose weight the runtime packs and "
                    "which other rules can take further.")};
}

}  // namespace equigraph
