// Chains of reshapes and transposes, as at most one of each kind of step.

#include <algorithm>

#include "ops/op.h"
#include "ops/shape_arithmetic.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// The elements of a tensor as digits of a mixed-radix number, which reshapes regroup and transposes reorder.
class Digits {
 public:
  explicit Digits(const Shape& source) {
    for (const Dim& extent : source) {
      if (extent != 1) digits_.push_back({extent, {static_cast<int>(digits_.size())}});
    }
  }

  /// Throws `IllFormed` if an axis of `shape` cuts across digits in a way that no factors describe.
  void transpose(const Shape& shape, const Ints& perm) {
    std::vector<Digit> reordered;
    for (const auto& axis : permuted(grouped(shape), perm)) reordered.insert(reordered.end(), axis.begin(), axis.end());
    digits_ = std::move(reordered);
  }

  /// A shape and a permutation that take the source to the present order: with the axes of `from` or of `to` if those
  /// will do, which saves a reshape, and otherwise with as few axes as can be.
  std::pair<Shape, Ints> as_transpose(const Shape& from, const Shape& to) {
    std::vector<Digit> source = digits_;
    std::ranges::sort(source, {}, &Digit::place);
    Shape runs;  // The extents of the stretches that stay together, in their present order.
    Ints starts;
    for (std::size_t i = 0; i < digits_.size(); ++i) {
      const std::ptrdiff_t at = std::ranges::find(source, digits_[i].place, &Digit::place) - source.begin();
      if (i > 0 && at > 0 && source[at - 1].place == digits_[i - 1].place) {
        runs.back() = runs.back() * digits_[i].extent;
      } else {
        runs.push_back(digits_[i].extent);
        starts.push_back(at);
      }
    }
    Ints by_start = iota(std::ssize(runs));
    std::ranges::sort(by_start, {}, [&](std::int64_t run) { return starts[run]; });
    const Ints perm = inverse(by_start);
    const Shape shape = permuted(runs, by_start);
    if (const auto direct = refined(from, shape, perm)) return {from, with_units_placed(*direct, from, to)};
    if (const auto back = refined(to, runs, by_start)) return {permuted(to, *back), inverse(*back)};
    return {shape, perm};
  }

 private:
  struct Digit {
    Dim extent;
    std::vector<int> place;  ///< Orders the digits as the source has them.
  };

  /// `perm` of the axes of `coarse`, as a permutation of those of `fine`, if each of the former is a stretch of the
  /// latter.
  static std::optional<Ints> refined(const Shape& fine, const Shape& coarse, const Ints& perm) {
    std::vector<Ints> stretches(coarse.size());
    std::int64_t next = 0;
    for (std::size_t i = 0; i < coarse.size(); ++i) {
      Dim covered = 1;
      for (; next < std::ssize(fine) && (covered != coarse[i] || fine[next] == 1); ++next) {
        covered = covered * fine[next];
        stretches[i].push_back(next);
      }
      if (covered != coarse[i]) return std::nullopt;
    }
    Ints result;
    for (const Ints& stretch : permuted(stretches, perm)) result.insert(result.end(), stretch.begin(), stretch.end());
    return next == std::ssize(fine) ? std::optional(result) : std::nullopt;
  }

  /// Axes of extent 1 can go anywhere. Where `to` has them, no reshape has to follow.
  static Ints with_units_placed(const Ints& perm, const Shape& from, const Shape& to) {
    if (from.size() != to.size() || std::ranges::count(from, 1) != std::ranges::count(to, 1)) return perm;
    Ints units, others, placed;
    for (const std::int64_t axis : perm) (from[axis] == 1 ? units : others).push_back(axis);
    auto unit = units.begin(), other = others.begin();
    for (const Dim& extent : to) placed.push_back(extent == 1 ? *unit++ : *other++);
    return placed;
  }

  /// The digits of each axis of `shape`, split where an axis ends inside one.
  std::vector<std::vector<Digit>> grouped(const Shape& shape) {
    std::vector<std::vector<Digit>> axes(shape.size());
    auto next = digits_.begin();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (Dim left = shape[axis]; left != 1;) {
        require(next != digits_.end(), "the extents do not multiply out");
        if (const auto rest = left.divide_exactly(next->extent)) {
          axes[axis].push_back(*next++);
          left = *rest;
          continue;
        }
        const auto low = next->extent.divide_exactly(left);
        require(low.has_value(), "an axis cuts across digits");
        axes[axis].push_back({left, next->place});
        axes[axis].back().place.push_back(0);
        next->place.push_back(1);
        next->extent = *low;
        left = 1;
      }
    }
    require(next == digits_.end(), "the extents do not multiply out");
    return axes;
  }

  std::vector<Digit> digits_;
};

/// `shape`, as it is wherever its tensor has elements, of which there are `count`. An empty tensor has no order to
/// keep. A computed extent of a Reshape means "copy" where it is zero, which a factor of `count` then never is.
Shape unless_empty(Shape shape, const Dim& count) {
  if (product(shape) == count) return shape;
  for (Dim& extent : shape) {
    const std::vector<Dim> choices = extent.arguments_of("nonzero");
    if (!choices.empty() && count.divide_exactly(choices[0])) extent = choices[0];
  }
  const auto is_no_factor = [&](const Dim& extent) { return !count.divide_exactly(extent); };
  if (std::ranges::count_if(shape, is_no_factor) != 1) return shape;
  Dim& inferred = *std::ranges::find_if(shape, is_no_factor);
  const Dim stated = std::exchange(inferred, 1);
  inferred = count.divide_exactly(product(shape)).value_or(stated);
  return shape;
}

void match_layout_chain(const Graph& graph, NodeId root, Sites& sites) {
  constexpr std::size_t longest = 16;
  if (!is_layout(graph, root) || is_layout(graph, graph.sole_reader(graph[root].output()))) return;
  std::vector<NodeId> chain{root};
  ValueId x = graph[root].input();
  for (; chain.size() < longest && is_layout(graph, graph[x].producer) && graph.readers(x).size() == 1 &&
         graph[x].uses.back().node != no_node;
       x = graph[chain.back()].input()) {
    chain.push_back(graph[x].producer);
  }
  const ValueId y = graph[root].output();
  const Shape &from = graph[x].type.shape, &to = graph[y].type.shape;
  if (product(from) == 0) return;
  Digits digits(from);
  int transposes = 0;
  try {
    for (auto id = chain.rbegin(); id != chain.rend(); ++id) {
      if (!graph[*id].is("Transpose")) continue;
      digits.transpose(unless_empty(graph[graph[*id].input()].type.shape, product(from)),
                       graph[*id].attributes.ints("perm"));
      ++transposes;
    }
  } catch (const IllFormed&) {
    return;
  }
  const auto [shape, perm] = digits.as_transpose(from, to);
  Ints moved = perm;
  std::erase_if(moved, [&, &extents = shape](std::int64_t axis) { return extents[axis] == 1; });
  const bool moves = !std::ranges::is_sorted(moved);
  const std::size_t steps = moves ? 1 + (shape != from ? 1 : 0) + (permuted(shape, perm) != to ? 1 : 0) : 1;
  if (std::pair(moves ? 1 : 0, steps) >= std::pair(transposes, chain.size())) return;
  sites.push_back({chain, [=, middle = shape, order = perm](Builder& b) {
                     b.replace(y, b.reshape(moves ? b.transpose(b.reshape(x, middle), order) : x, b.shape(y)));
                   }});
}

void sample_layout_chain(Sketch& s) {
  ValueId x = s.data(s.between(1, 4, s.between(1, 4)));
  for (std::int64_t count = s.between(2, 5); count > 0; --count) x = sample_layout(s, x);
  s.output(x);
}

}  // namespace

Rules collapse_layout_chain_rules() {
  const std::vector<std::string> layouts{"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"};
  return {make_rule("collapse-layout-chain", Phase::portable, Domain::any, layouts, match_layout_chain,
                    sample_layout_chain,
                    "Shortens a chain of reshapes and transposes to one with at most one transpose, so that the data "
                    "is copied at most once.")};
}

}  // namespace equigraph
