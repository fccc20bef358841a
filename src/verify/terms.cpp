#include "verify/terms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ops/op.h"

namespace equigraph {
namespace {

using Index = TermAlgebra::Index;
using Series = TermAlgebra::Series;
/// For each axis, the places where parts were joined, ascending. A sum along the axis is taken part by part.
using Seams = std::vector<std::vector<z3::expr>>;
using Reader = std::function<Series(const Index&)>;

struct Terms : ArrayData {
  Terms(Type array_type, Seams joins, Reader reader)
      : ArrayData(std::move(array_type)), seams(std::move(joins)), at(std::move(reader)) {}
  Seams seams;
  Reader at;
};

Array made(Type type, Seams seams, Reader reader) {
  return std::make_shared<const Terms>(std::move(type), std::move(seams), std::move(reader));
}
const Seams& seams_of(const Array& array) { return static_cast<const Terms&>(*array).seams; }
Series read(const Array& array, const Index& index) { return static_cast<const Terms&>(*array).at(index); }

/// Takes the seams of each axis that has none yet from `from`, aligned at the last axis.
void inherit(Seams& seams, const Seams& from) {
  for (std::size_t back = 1; back <= from.size(); ++back) {
    if (seams.end()[-back].empty()) seams.end()[-back] = from.end()[-back];
  }
}

z3::expr both(const z3::expr& a, const z3::expr& b) { return a.is_true() ? b : b.is_true() ? a : a && b; }

void append(Series& series, const Series& more, const z3::expr& guard) {
  constexpr std::size_t most_summands = 128;
  for (const auto& [bound, own_guard, body] : more) series.push_back({bound, both(guard, own_guard), body});
  if (series.size() > most_summands) throw Unprovable();
}

Series negated(Series series) {
  for (auto& summand : series) summand.body = -summand.body;
  return series;
}

/// Every read makes its own bound variables, so the two have none in common.
Series multiplied(const Series& a, const Series& b) {
  Series product;
  for (const auto& left : a) {
    Series row = b;
    for (auto& right : row) {
      right.bound.insert(right.bound.end(), left.bound.begin(), left.bound.end());
      right.body = left.body * right.body;
    }
    append(product, row, left.guard);
  }
  return product;
}

z3::expr_vector as_vector(z3::context& context, const Index& items) {
  z3::expr_vector all(context);
  for (const z3::expr& item : items) all.push_back(item);
  return all;
}

std::size_t depth_of(const Series& series) {
  std::size_t depth = 0;
  for (const auto& summand : series) depth = std::max(depth, summand.bound.size());
  return depth;
}

}  // namespace

Array TermAlgebra::variable(const std::string& name, const Type& type) {
  z3::sort_vector domain(z3_);
  for (int axis = 0; axis < type.rank(); ++axis) domain.push_back(z3_.int_sort());
  const bool is_boolean = type.dtype == DataType::boolean;
  const z3::func_decl elements = z3_.function(name.c_str(), domain, is_boolean ? z3_.bool_sort() : z3_.real_sort());
  return made(type, Seams(type.rank()), [=, this](Index index) {
    for (int axis = 0; axis < type.rank(); ++axis) {
      index[axis] = z3::ite(extent(type.dim(axis)) == 1, z3_.int_val(0), index[axis]);
    }
    const z3::expr element = elements(as_vector(z3_, index));
    return plain(is_boolean ? z3::ite(element, z3_.real_val(1), z3_.real_val(0)) : reads_.emplace_back(element));
  });
}

Dim TermAlgebra::symbol(const std::string& name) {
  need(extents_.emplace(name, z3_.int_const(name.c_str())).first->second >= 1);
  return Dim::symbol(name, std::nullopt);
}

z3::expr TermAlgebra::extent(const Dim& dim) const {
  std::optional<z3::expr> sum;
  for (const auto& [names, factor] : dim.terms()) {
    std::optional<z3::expr> product = factor == 1 && !names.empty() ? std::nullopt : std::optional(z3_.int_val(factor));
    for (const std::string& name : names) {
      const auto found = extents_.find(name);
      if (found == extents_.end()) throw Unprovable();
      product = product ? *product * found->second : found->second;
    }
    sum = sum ? *sum + *product : *product;
  }
  return sum ? *sum : z3_.int_val(0);
}

void TermAlgebra::meet(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static() || a == b) return;
  extents_.emplace(broadcast(a, b)->text(), z3::ite(extent(a) == 1, extent(b), extent(a)));
}

z3::expr TermAlgebra::take_needs() { return z3::mk_and(as_vector(z3_, std::exchange(needs_, {}))); }

z3::expr TermAlgebra::may_differ(const Array& a, const Array& b) {
  Index index, facts;
  for (const Dim& dim : a->type.shape) {
    index.push_back(fresh(z3_.int_sort()));
    facts.push_back(0 <= index.back() && index.back() < extent(dim));
  }
  atoms_.clear();
  const Series left = read(a, index);
  const std::size_t left_atoms = atoms_.size();
  const Series right = read(b, index);
  for (const auto& [x, x_series] : std::span(atoms_).first(left_atoms)) {
    for (const auto& [y, y_series] : std::span(atoms_).subspan(left_atoms)) {
      facts.push_back(x == y || may_differ(x_series, y_series));
    }
  }
  return z3::mk_and(as_vector(z3_, facts)) && may_differ(left, right);
}

z3::expr TermAlgebra::may_differ(const Series& a, const Series& b) {
  constexpr std::size_t most_nested_sums = 4;
  if (std::max(depth_of(a), depth_of(b)) > most_nested_sums) throw Unprovable();
  z3::expr_vector ways(z3_);
  for (Index at; at.size() <= std::max(depth_of(a), depth_of(b)); at.push_back(fresh(z3_.int_sort()))) {
    ways.push_back(general_term(a, at) != general_term(b, at));
  }
  return z3::mk_or(ways);
}

z3::expr TermAlgebra::general_term(const Series& series, const Index& at) {
  z3::expr total = z3_.real_val(0);
  for (const auto& [bound, guard, body] : series) {
    if (bound.size() != at.size()) continue;
    z3::expr term = guard.is_true() ? body : z3::ite(guard, body, z3_.real_val(0));
    Ints order = iota(std::ssize(at));
    do {
      total = total + (at.empty() ? term : term.substitute(as_vector(z3_, bound), as_vector(z3_, permuted(at, order))));
    } while (std::ranges::next_permutation(order).found);
  }
  return total;
}

z3::expr TermAlgebra::closed(const Series& series) {
  if (depth_of(series) == 0) return general_term(series, {});
  if (open_sums_ > 0) throw Unprovable();  // The atom would depend on a bound variable.
  return atoms_.emplace_back(fresh(z3_.real_sort()), series).first;
}

Array TermAlgebra::constant(const Tensor& tensor) {
  if (!tensor.dims().empty() || !std::isfinite(tensor.values<double>()[0])) throw Unprovable();
  // A float has a finite decimal expansion, of at most this many places.
  const z3::expr value = z3_.real_val(fmt::format("{:.149f}", tensor.values<double>()[0]).c_str());
  return made(tensor.type(), {}, [=, this](const Index&) { return plain(value); });
}

Array TermAlgebra::map(Fn fn, std::span<const Array> operands) {
  Shape shape;
  for (const Array& operand : operands) {
    const Shape& own = operand->type.shape;
    for (std::size_t back = 1; back <= std::min(shape.size(), own.size()); ++back)
      meet(shape.end()[-back], own.end()[-back]);
    shape = broadcast_shapes(shape, own);
  }
  std::vector<Array> full;
  Seams seams(shape.size());
  for (const Array& operand : operands) inherit(seams, seams_of(full.emplace_back(broadcast_to(operand, shape))));
  return made(map_type(fn, operands), seams, [=, this](const Index& index) {
    std::vector<Series> elements;
    for (const Array& operand : full) elements.push_back(read(operand, index));
    return combine(fn, elements);
  });
}

Series TermAlgebra::combine(Fn fn, const std::vector<Series>& operands) {
  Series result = operands[0];
  if (fn == Fn::neg) return negated(result);
  if (fn == Fn::mul) return multiplied(result, operands[1]);
  if (fn == Fn::add || fn == Fn::sub) {
    append(result, fn == Fn::add ? operands[1] : negated(operands[1]), z3_.bool_val(true));
    return result;
  }
  if (fn == Fn::div) {
    const z3::expr divisor = closed(operands[1]).simplify();
    has_approximated_ |= !divisor.is_numeral();  // A division by zero, which has no value, gives zero here.
    return multiplied(result, plain(z3::ite(divisor == 0, z3_.real_val(0), 1 / divisor)));
  }
  Index x;
  for (const Series& operand : operands) x.push_back(closed(operand));
  const auto truth = [&](const z3::expr& test) { return plain(z3::ite(test, z3_.real_val(1), z3_.real_val(0))); };
  switch (fn) {
    case Fn::max: return plain(z3::ite(x[0] < x[1], x[1], x[0]));
    case Fn::min: return plain(z3::ite(x[1] < x[0], x[1], x[0]));
    case Fn::select: return plain(z3::ite(x[0] != 0, x[1], x[2]));
    case Fn::equal: return truth(x[0] == x[1]);
    case Fn::less: return truth(x[0] < x[1]);
    case Fn::is_nan: return truth(z3_.bool_val(false));
    default: break;
  }
  if (int power = 0; fn == Fn::pow && x[1].simplify().is_numeral_i(power) && 1 <= power && power <= 4) {
    for (result = plain(x[0]); power > 1; --power) result = multiplied(result, plain(x[0]));
    return result;
  }
  has_approximated_ = true;
  z3::sort_vector domain(z3_);
  for (const z3::expr& operand : x) domain.push_back(operand.get_sort());
  return plain(
      z3_.function(fmt::format("fn.{}", static_cast<int>(fn)).c_str(), domain, z3_.real_sort())(as_vector(z3_, x)));
}

Array TermAlgebra::broadcast_to(const Array& array, const Shape& shape) {
  const Shape& from = array->type.shape;
  if (from == shape) return array;
  for (std::size_t back = 1; back <= from.size(); ++back) {
    const Dim &own = from.end()[-back], &wanted = shape.end()[-back];
    if (own != wanted) need(extent(own) == 1 || extent(own) == extent(wanted));
  }
  Seams seams(shape.size());
  inherit(seams, seams_of(array));
  return made({array->type.dtype, shape}, seams,
              [=](const Index& index) { return read(array, {index.end() - array->type.rank(), index.end()}); });
}

// Only views that transpose and slice: each axis of the source follows its own axis of the view.
Array TermAlgebra::view(const Array& array, const Shape& shape, std::span<const Coordinate> coordinates) {
  Seams seams(shape.size());
  std::vector<std::pair<int, std::optional<Dim>>> sources;  // The view's axis, and the offset of a part.
  for (int axis = 0; axis < array->type.rank(); ++axis) {
    const auto& [steps, offset] = coordinates[axis];
    if (steps.size() != 1 || steps[0].step != 1) throw Unprovable();
    const bool is_whole = offset == 0 && shape[steps[0].axis] == array->type.dim(axis);
    if (is_whole) seams[steps[0].axis] = seams_of(array)[axis];
    sources.emplace_back(steps[0].axis, is_whole ? std::nullopt : std::optional(offset));
  }
  return made({array->type.dtype, shape}, seams, [=, this](const Index& index) {
    Index source;
    for (const auto& [axis, offset] : sources) {
      source.push_back(offset ? z3::ite(extent(shape[axis]) == 1, z3_.int_val(0), index[axis]) + extent(*offset)
                              : index[axis]);
    }
    return read(array, source);
  });
}

// Only reshapes that add or drop axes of extent 1.
Array TermAlgebra::reshape(const Array& array, const Shape& shape) {
  const Shape& from = array->type.shape;
  if (from == shape) return array;
  const auto long_axes = [](const Shape& dims) {
    Ints axes = iota(std::ssize(dims));
    std::erase_if(axes, [&](std::int64_t axis) { return dims[axis] == 1; });
    return axes;
  };
  const Ints before = long_axes(from), after = long_axes(shape);
  if (permuted(from, before) != permuted(shape, after)) throw Unprovable();
  Seams seams(shape.size());
  for (std::size_t i = 0; i < after.size(); ++i) seams[after[i]] = seams_of(array)[before[i]];
  return made({array->type.dtype, shape}, seams, [=, this](const Index& index) {
    Index source(array->type.rank(), z3_.int_val(0));
    for (std::size_t i = 0; i < after.size(); ++i) source[before[i]] = index[after[i]];
    return read(array, source);
  });
}

Array TermAlgebra::concat(std::span<const Array> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  const Type type = concat_type(parts, axis);
  Seams seams(type.rank());
  Index starts, joins;
  Dim start = 0;
  for (const Array& part : parts) {
    for (int other = 0; other < type.rank(); ++other) {
      if (other != axis) need(extent(part->type.dim(other)) == extent(type.dim(other)));
    }
    inherit(seams, seams_of(part));
    if (!starts.empty()) joins.push_back(extent(start));
    for (const z3::expr& inner : seams_of(part)[axis]) joins.push_back(extent(start) + inner);
    starts.push_back(extent(start));
    start = start + part->type.dim(axis);
  }
  seams[axis] = joins;
  return made(type, seams, [=, this, held = std::vector(parts.begin(), parts.end())](const Index& index) {
    Series series;
    for (std::size_t i = 0; i < held.size(); ++i) {
      Index inside = index;
      if (i > 0) inside[axis] = index[axis] - starts[i];
      append(series, read(held[i], inside),
             both(i == 0 ? z3_.bool_val(true) : !(index[axis] < starts[i]),
                  i + 1 == held.size() ? z3_.bool_val(true) : index[axis] < starts[i + 1]));
    }
    return series;
  });
}

Array TermAlgebra::contract(const Array& a, const Array& b) {
  has_approximated_ = true;
  need(extent(a->type.dim(-1)) == extent(b->type.dim(-2)));
  Type type = a->type;
  type.shape.back() = b->type.dim(-1);
  Seams seams = seams_of(a), right_seams = seams_of(b);
  Index edges = seams.back().empty() ? right_seams.end()[-2] : seams.back();
  edges.insert(edges.begin(), z3_.int_val(0));
  edges.push_back(extent(a->type.dim(-1)));
  seams.back().clear();
  right_seams.end()[-2].clear();
  inherit(seams, right_seams);
  return made(type, seams, [=, this](const Index& index) {
    Series series;
    ++open_sums_;
    for (std::size_t part = 0; part + 1 < edges.size(); ++part) {
      const z3::expr k = fresh(z3_.int_sort());
      Index row = index, column = index;
      row.back() = column.end()[-2] = part == 0 ? k : k + edges[part];
      Series products = multiplied(read(a, row), read(b, column));
      for (Summand& summand : products) summand.bound.push_back(k);
      append(series, products, 0 <= k && row.back() < edges[part + 1]);
    }
    --open_sums_;
    return series;
  });
}

}  // namespace equigraph
