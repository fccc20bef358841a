// Einsum of two operands, neither of which repeats a letter.

#include "ops/families/einsum.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace equigraph {
namespace {

/// The equation with its result stated, and with unused letters in place of each ellipsis.
std::string spelled_out(const Call& call) {
  std::string text = call.attributes.text("equation");
  std::erase(text, ' ');
  if (text.find("->") == std::string::npos) {
    const std::string given = text;
    text += given.find("...") == std::string::npos ? "->" : "->...";
    for (const char letter : std::set(given.begin(), given.end())) {
      if (std::isalpha(static_cast<unsigned char>(letter)) && std::ranges::count(given, letter) == 1) text += letter;
    }
  }
  Equation equation = equation_of({{"equation", text}});
  std::string spare;
  for (char letter = 'a'; letter <= 'z'; ++letter) spare.append(text.find(letter) == std::string::npos ? 1 : 0, letter);
  std::optional<std::int64_t> hidden;  // Runtimes want as many axes in each ellipsis.
  for (std::size_t side = 0; side < 2; ++side) {
    std::string& letters = equation.operands.at(side);
    const std::size_t at = letters.find("...");
    if (at == std::string::npos) continue;
    const std::int64_t count = call.inputs[side].rank() + 3 - std::ssize(letters);
    require(0 <= count && count <= std::ssize(spare) && count == hidden.value_or(count),
            "this ellipsis is not modelled");
    letters.replace(at, 3, spare.substr(0, *(hidden = count)));
  }
  const std::size_t at = equation.result.find("...");
  require(at != std::string::npos || hidden.value_or(0) == 0, "a sum over an ellipsis is not modelled");
  if (at != std::string::npos) equation.result.replace(at, 3, spare.substr(0, hidden.value_or(0)));
  return equation.operands[0] + "," + equation.operands[1] + "->" + equation.result;
}

/// The extent of each letter. Those of the result broadcast.
std::map<char, Dim> letter_extents(const Call& call) {
  const Equation equation = equation_of(call.attributes);
  std::map<char, Dim> extents;
  for (std::size_t side = 0; side < 2; ++side) {
    const std::string& letters = equation.operands.at(side);
    require(std::ssize(letters) == call.inputs[side].rank(), "the equation does not fit an operand");
    for (std::size_t axis = 0; axis < letters.size(); ++axis) {
      const Dim& own = call.inputs[side].shape[axis];
      Dim& extent = extents.emplace(letters[axis], own).first->second;
      extent = equation.result.find(letters[axis]) == std::string::npos ? same_extent(extent, own)
                                                                        : broadcast_shapes({extent}, {own})[0];
    }
  }
  return extents;
}

void infer_einsum(Call& call, const Setting&) {
  require(is_float(same_dtype(call.inputs)), "only an Einsum of floats is modelled");
  call.attributes["equation"] = spelled_out(call);
  const Equation equation = equation_of(call.attributes);
  for (const std::string& letters : {equation.operands[0], equation.operands[1], equation.result}) {
    require(std::set(letters.begin(), letters.end()).size() == letters.size() &&
                std::ranges::all_of(letters, [](unsigned char each) { return std::isalpha(each) != 0; }),
            "diagonals and further operands are not modelled");
  }
  const std::map<char, Dim> extents = letter_extents(call);
  call.results = {{call.inputs[0].dtype, {}}};
  for (const char letter : equation.result) {
    require(extents.contains(letter), "the result has a letter that no operand has");
    call.results[0].shape.push_back(extents.at(letter));
  }
}

/// Both operands are spread over all the letters, those of the result first.
std::vector<Array> einsum(Algebra& a, const Call& call, Op::Arrays x) {
  const Equation equation = equation_of(call.attributes);
  const std::map<char, Dim> extents = letter_extents({call.op, call.attributes, {x[0]->type, x[1]->type}});
  std::string order = equation.result;
  for (const auto& [letter, extent] : extents) order.append(order.find(letter) == std::string::npos ? 1 : 0, letter);
  Shape all;
  for (const char letter : order) all.push_back(extents.at(letter));
  const auto spread = [&](std::size_t side) {
    std::vector<Coordinate> places(equation.operands.at(side).size());
    for (std::size_t axis = 0; axis < places.size(); ++axis) {
      if (x[side]->type.shape[axis] != 1)
        places[axis].steps = {{static_cast<int>(order.find(equation.operands.at(side)[axis]))}};
    }
    return a.view(x[side], all, places);
  };
  Shape terms = call.results[0].shape;
  terms.push_back(product(std::span(all).subspan(terms.size())));
  return {a.reduce(Fn::add, a.reshape(a.apply(Fn::mul, {spread(0), spread(1)}), terms))};
}

/// The count of products, or of those for each element of the result.
double einsum_terms(const Call& call, bool for_each_element) {
  const std::string result = equation_of(call.attributes).result;
  double count = 1;
  for (const auto& [letter, extent] : letter_extents(call)) {
    if (!for_each_element || result.find(letter) == std::string::npos)
      count *= static_cast<double>(extent.sample().value_or(1));
  }
  return count;
}

}  // namespace

Equation equation_of(const Attributes& attributes) {
  const std::string& text = attributes.text("equation");
  const std::size_t comma = text.find(','), arrow = text.find("->");
  require(comma < arrow && arrow != std::string::npos, "the equation is not of two operands");
  return {{text.substr(0, comma), text.substr(comma + 1, arrow - comma - 1)}, text.substr(arrow + 2)};
}

std::vector<Op> einsum_ops() {
  return {{.name = "Einsum",
           .kind = OpKind::linear,
           .since = 12,
           .min_inputs = 2,
           .max_inputs = 2,
           .attributes = {{"equation"}},
           .infer = infer_einsum,
           .meaning = einsum,
           .work = [](const Call& call) { return 2 * einsum_terms(call, true); },
           .scratch = [](const Call& call) { return einsum_terms(call, false); },
           .facts = {.traits = {Trait::layer}, .magnitude = MagnitudeLaw::contraction}}};
}

}  // namespace equigraph
