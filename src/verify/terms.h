#pragma once

// Tensors as Z3 terms, with extents that are unknowns.

#include <z3++.h>

#include <functional>
#include <map>
#include <utility>

#include "ops/algebra.h"

namespace equigraph {

/// The rule is outside what the prover can say. That is no evidence against it.
struct Unprovable : std::exception {};

/// An algebra whose arrays are functions from an index to a term over the reals.
///
/// Ranks are fixed and extents are positive integers, any of which may be 1. An array ignores its index along an axis
/// of extent 1, so broadcasting needs no cases. What an operation needs of its operands' extents is collected.
///
/// A sum over an unknown extent is kept as its general term. Two series are equal if their general terms are, in any
/// order of the bound variables. That is sufficient and not necessary, so it is one of the *approximations*, like
/// `exp` and the others, which are uninterpreted.
class TermAlgebra : public Algebra {
 public:
  using Index = std::vector<z3::expr>;

  explicit TermAlgebra(z3::context& context) : z3_(context) {}

  /// An arbitrary tensor. Each of its extents is a symbol.
  Array variable(const std::string& name, const Type& type);
  /// A new unknown extent.
  Dim symbol(const std::string& name);
  z3::expr extent(const Dim& dim) const;
  /// Makes known what the extents broadcast to, as shape inference names it. It asks nothing of them.
  void meet(const Dim& a, const Dim& b);

  void need(const z3::expr& condition) { needs_.push_back(condition); }
  /// What the operations since the last call needed to be well-formed.
  z3::expr take_needs();
  /// A formula that can be satisfied if two arrays of one shape differ somewhere.
  z3::expr may_differ(const Array& a, const Array& b);
  bool has_approximated() const { return has_approximated_; }
  /// The elements of variables that terms read.
  const std::vector<z3::expr>& reads() const { return reads_; }

  Array constant(const Tensor& tensor) override;
  Array map(Fn fn, std::span<const Array> operands) override;
  Array view(const Array& array, const Shape& shape, std::span<const Coordinate> coordinates) override;
  Array reshape(const Array& array, const Shape& shape) override;
  Array concat(std::span<const Array> parts, int axis) override;
  Array contract(const Array& a, const Array& b) override;
  Array broadcast_to(const Array& array, const Shape& shape) override;
  Array cast(const Array&, DataType) override { throw Unprovable(); }
  Array take(const Array&, const Array&, int) override { throw Unprovable(); }
  Array reduce(Fn, const Array&) override { throw Unprovable(); }

  /// The sum of `body` over all integers `bound` at which `guard` holds.
  struct Summand {
    Index bound;
    z3::expr guard, body;
  };
  using Series = std::vector<Summand>;

 private:
  Series plain(const z3::expr& value) { return {{{}, z3_.bool_val(true), value}}; }
  z3::expr fresh(const z3::sort& sort) { return z3_.constant(z3_.int_symbol(names_++), sort); }
  Series combine(Fn fn, const std::vector<Series>& operands);
  /// The series as one term.
  z3::expr closed(const Series& series);
  /// The summands with as many bound variables as `at` has, at those values in every order.
  z3::expr general_term(const Series& series, const Index& at);
  z3::expr may_differ(const Series& a, const Series& b);

  z3::context& z3_;
  std::map<std::string, z3::expr> extents_;
  std::vector<z3::expr> needs_, reads_;
  std::vector<std::pair<z3::expr, Series>> atoms_;  ///< Unknowns that stand for series with bound variables.
  int names_ = 0, open_sums_ = 0;
  bool has_approximated_ = false;
};

}  // namespace equigraph
