#pragma once

// The first half of the generator: small graphs that give the same result on one set of inputs.

#include <array>
#include <vector>

#include "ops/op.h"

namespace equigraph::generate {

/// The operators that graphs are made of. `pair` is no operator: it holds the two results of a side.
enum class Head : std::uint8_t {
  variable,
  relu,
  transpose,
  max_pool,
  average_pool,
  split,
  add,
  mul,
  matmul,
  conv,
  pointwise_conv,
  concat,
  pair,
};

std::string_view name_of(Head head);
inline int arity(Head head) { return head == Head::variable ? 0 : head <= Head::split ? 1 : 2; }
inline bool commutes(Head head) { return head == Head::add || head == Head::mul; }
inline bool has_window(Head head) {
  return head == Head::max_pool || head == Head::average_pool || head == Head::conv || head == Head::pointwise_conv;
}

/// The inputs that graphs are built over: stacks of square matrices, or images and filters.
enum class World : std::uint8_t { matrices, images };

/// A graph in which only inputs are read twice. Operands are earlier trees of the same forest.
struct Tree {
  Head head = Head::variable;
  std::int8_t axis = 0;    ///< Of a Concat or Split; the number of a variable.
  std::uint8_t size = 0;   ///< How many operators it has.
  bool is_weight = false;  ///< Whether it is a filter, and not an image or a matrix.
  std::array<int, 2> operands{};
};

struct Equation {
  int left, right;
};

struct Forest {
  World world;
  std::vector<Tree> trees;
  std::vector<Equation> equations;

  std::span<const int> operands(int tree) const {
    return std::span(trees[tree].operands).first(arity(trees[tree].head));
  }
  /// The tree and all below it, in preorder.
  std::vector<int> below(int tree) const;
};

/// Builds every tree of up to `max_ops` operators, and pairs each with the first that has its fingerprint: a hash of
/// its exact result. Only such first trees serve as operands, since an equation whose sides can be simplified inside
/// follows from smaller ones. Each tree is also split in halves, which are looked up in the same way.
Forest enumerate(World world, int max_ops);

/// Whether the sides have an operator in common. The equation then follows from one with a variable in its place.
bool shares_subgraph(const Forest& forest, const Equation& equation);

/// Whether some trees in place of the variables of `general` make it `special`, side for side. With `any_axis`, other
/// axes may take the place of its axes too.
bool is_instance(const Forest& forest, const Equation& special, const Equation& general, bool any_axis = false);

}  // namespace equigraph::generate
