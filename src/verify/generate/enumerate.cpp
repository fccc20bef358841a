#include "verify/generate/enumerate.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <map>
#include <random>
#include <unordered_map>

#include "rewrite/text/pattern.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "verify/exact.h"

namespace equigraph::generate {
namespace {

constexpr std::int64_t width = 2;  // Of the axes along which inputs are joined and multiplied.
constexpr int most_variables = 6;

Attributes attributes_of(const Tree& tree) {
  const Ints padding{0, 0, 1, 1};  // A 2x2 window then keeps the size, so results can be added to inputs.
  switch (tree.head) {
    case Head::transpose: return {{"perm", Ints{0, 2, 1}}};
    case Head::max_pool:
    case Head::average_pool:
    case Head::conv: return {{"kernel_shape", Ints{2, 2}}, {"pads", padding}};
    case Head::pointwise_conv: return {{"kernel_shape", Ints{1, 1}}};
    case Head::concat:
    case Head::split: return {{"axis", tree.axis}};
    default: return {};
  }
}

std::uint64_t fingerprint(const Array& array) {
  Hash hash;
  for (const Dim& dim : array->type.shape) hash.add(dim.size());
  for (const Exact& element : exact_elements(array)) hash.add(element.residue());
  return hash.value();
}

class Enumerator {
 public:
  explicit Enumerator(World world)
      : forest_{world},
        axes_(world == World::matrices ? std::array<std::int8_t, 2>{-1, -2} : std::array<std::int8_t, 2>{1, 0}) {
    // So many elements make it unlikely that Relu and Max hide a difference.
    const Ints matrices{16, width, width}, image{width, width, 4, 3}, filter{width, width, 2, 2},
        point{width, width, 1, 1};
    std::mt19937 random(1);
    levels_.emplace_back();
    for (const Ints& dims : world == World::matrices ? std::vector(4, matrices)
                                                     : std::vector{image, image, image, filter, filter, point}) {
      std::vector<double> values(product(dims));
      for (double& value : values) value = (static_cast<double>(random() % 4096) - 2047.5) / 256;
      const Array array = exact_algebra().constant(Tensor::of(DataType::f32, dims, values));
      admit({.axis = static_cast<std::int8_t>(arrays_.size()), .is_weight = dims == filter || dims == point},
            fingerprint(array), array);
    }
  }

  Forest run(int max_ops) {
    for (int size = 1; size <= max_ops; ++size) grow(size, size == max_ops);
    for (int size = 1; size < max_ops; ++size) {
      for (const int whole : levels_[size]) {
        for (const std::int8_t axis : axes_) pair_halves(whole, axis, max_ops);
      }
    }
    return std::move(forest_);
  }

 private:
  void grow(int size, bool is_last) {
    std::vector<Tree> trees;
    for (const int x : levels_[size - 1]) propose_unary(x, trees);
    for (int first = 0; first < size; ++first) {
      for (const int x : levels_[first]) {
        for (const int y : levels_[size - 1 - first]) propose_binary(x, y, trees);
      }
    }
    std::vector<std::optional<std::uint64_t>> prints(trees.size());
    std::vector<Array> arrays(trees.size());
    tbb::parallel_for(std::size_t{0}, trees.size(), [&](std::size_t i) {
      check_interrupt();
      const std::vector<Array> results = evaluate(trees[i]);
      if (!results.empty()) prints[i] = fingerprint(results[0]);
      if (!results.empty() && !is_last) arrays[i] = results[0];
    });
    levels_.emplace_back();
    for (std::size_t i = 0; i < trees.size(); ++i) {
      if (prints[i]) admit(trees[i], *prints[i], arrays[i]);
    }
  }

  Tree tree_of(Head head, int x, int y = 0, std::int8_t axis = 0) const {
    const int below = forest_.trees[x].size + (arity(head) == 2 ? forest_.trees[y].size : 0);
    return {head,
            axis,
            static_cast<std::uint8_t>(below + (head == Head::pair ? 0 : 1)),
            forest_.trees[x].is_weight,
            {x, y}};
  }

  void propose_unary(int x, std::vector<Tree>& trees) const {
    if (forest_.trees[x].is_weight) return;
    trees.push_back(tree_of(Head::relu, x));
    if (forest_.world == World::matrices) return trees.push_back(tree_of(Head::transpose, x));
    trees.push_back(tree_of(Head::max_pool, x));
    trees.push_back(tree_of(Head::average_pool, x));
  }

  // Models seldom give an operator the same operand twice.
  void propose_binary(int x, int y, std::vector<Tree>& trees) const {
    const Type &a = arrays_[x]->type, &b = arrays_[y]->type;
    const bool is_weight = forest_.trees[x].is_weight;
    if (x == y || (is_weight && !forest_.trees[y].is_weight)) return;
    if (is_weight != forest_.trees[y].is_weight) {
      if (a.dim(1) == b.dim(1)) trees.push_back(tree_of(b.dim(2) == 1 ? Head::pointwise_conv : Head::conv, x, y));
      return;
    }
    if (x < y && a == b) trees.push_back(tree_of(Head::add, x, y));
    if (x < y && a == b && !is_weight) trees.push_back(tree_of(Head::mul, x, y));
    if (forest_.world == World::matrices && a.dim(-1) == b.dim(-2)) trees.push_back(tree_of(Head::matmul, x, y));
    for (const std::int8_t axis : axes_) {
      Shape others = b.shape;
      others[normal_axis(axis, b.rank())] = a.dim(axis);
      if (others == a.shape) trees.push_back(tree_of(Head::concat, x, y, axis));
    }
  }

  /// Empty if the result cannot be decided.
  std::vector<Array> evaluate(const Tree& tree) const {
    std::vector<Array> operands;
    std::vector<Type> types;
    for (int slot = 0; slot < arity(tree.head); ++slot)
      types.push_back(operands.emplace_back(arrays_[tree.operands[slot]])->type);
    const Op& op = *find_op(name_of(tree.head));
    try {
      return op.meaning(exact_algebra(), make_call(op, std::move(types), attributes_of(tree), {rule_opset, 2}),
                        operands);
    } catch (const TooClose&) {
      return {};
    }
  }

  int add(const Tree& tree, Array array = {}) {
    forest_.trees.push_back(tree);
    arrays_.push_back(std::move(array));
    return static_cast<int>(arrays_.size()) - 1;
  }

  void admit(const Tree& tree, std::uint64_t print, const Array& array) {
    const auto [first, is_new] = firsts_.emplace(print, static_cast<int>(arrays_.size()));
    const int id = add(tree, is_new ? array : nullptr);
    is_new ? levels_.back().push_back(id) : forest_.equations.push_back({id, first->second});
  }

  void pair_halves(int whole, std::int8_t axis, int max_ops) {
    if (forest_.trees[whole].is_weight || arrays_[whole]->type.dim(axis) != 2 * width) return;
    const Tree split = tree_of(Head::split, whole, 0, axis);
    const std::vector<Array> halves = evaluate(split);
    const auto first = firsts_.find(fingerprint(halves[0])), second = firsts_.find(fingerprint(halves[1]));
    if (first == firsts_.end() || second == firsts_.end() || first == second) return;
    const Tree pair = tree_of(Head::pair, first->second, second->second);
    if (pair.size <= max_ops) forest_.equations.push_back({add(pair), add(split)});
  }

  Forest forest_;
  std::array<std::int8_t, 2> axes_;
  std::vector<Array> arrays_;             ///< The results of the trees that can be operands.
  std::vector<std::vector<int>> levels_;  ///< The first tree of each fingerprint, by size.
  std::unordered_map<std::uint64_t, int> firsts_;
};

/// Matches trees of one forest, with backtracking over the operators that commute.
struct Substitution {
  struct Goal {
    int general, special;
  };

  const Forest* forest;
  bool any_axis;
  std::array<int, most_variables> variables{-1, -1, -1, -1, -1, -1};
  std::array<std::optional<std::int8_t>, 2> axes{};  // A world has an even axis and an odd one.

  bool solves(std::vector<Goal> goals) {
    while (!goals.empty()) {
      const Tree &general = forest->trees[goals.back().general], &special = forest->trees[goals.back().special];
      const int target = goals.back().special;
      goals.pop_back();
      if (general.head == Head::variable) {
        int& bound = variables[general.axis];
        if (bound >= 0 && bound != target) return false;
        bound = target;
        continue;
      }
      if (!fits(general, special)) return false;
      for (int slot = 0; slot < arity(general.head); ++slot)
        goals.push_back({general.operands[slot], special.operands[slot]});
      if (!commutes(general.head)) continue;
      if (Substitution(*this).solves(goals)) return true;
      std::swap(goals.back().special, goals.end()[-2].special);
    }
    return true;
  }

  bool fits(const Tree& general, const Tree& special) {
    if (general.head != special.head) return general.head == Head::conv && special.head == Head::pointwise_conv;
    if (!any_axis || (general.head != Head::concat && general.head != Head::split)) return general.axis == special.axis;
    auto& bound = axes[general.axis & 1];
    if (!bound) bound = special.axis;
    return bound == special.axis;
  }
};

}  // namespace

std::string_view name_of(Head head) {
  constexpr std::array names{"",    "Relu",   "Transpose", "MaxPool", "AveragePool", "Split", "Add",
                             "Mul", "MatMul", "Conv",      "Conv",    "Concat",      ""};
  return names.at(static_cast<std::size_t>(head));
}

std::vector<int> Forest::below(int tree) const {
  std::vector<int> all{tree};
  for (const int operand : operands(tree)) std::ranges::copy(below(operand), std::back_inserter(all));
  return all;
}

Forest enumerate(World world, int max_ops) { return Enumerator(world).run(max_ops); }

bool shares_subgraph(const Forest& forest, const Equation& equation) {
  const std::vector<int> left = forest.below(equation.left);
  return std::ranges::any_of(forest.below(equation.right), [&](int tree) {
    return forest.trees[tree].head != Head::variable && std::ranges::count(left, tree) > 0;
  });
}

bool is_instance(const Forest& forest, const Equation& special, const Equation& general, bool any_axis) {
  const Substitution empty{&forest, any_axis};
  const auto may_fit = [&](int a, int b) {
    const Tree &x = forest.trees[a], &y = forest.trees[b];
    return x.head == Head::variable || (x.size <= y.size && Substitution(empty).fits(x, y));
  };
  return may_fit(general.left, special.left) && may_fit(general.right, special.right) &&
         Substitution(empty).solves({{general.left, special.left}, {general.right, special.right}});
}

}  // namespace equigraph::generate
