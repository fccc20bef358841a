#pragma once

// Computing without rounding.

#include <stdexcept>

#include "ops/algebra.h"

namespace equigraph {

/// A rational number, an infinity or NaN.
///
/// A rational is held as its residue modulo a prime near 2^61, so it never overflows and never rounds: residues that
/// differ are of numbers that differ, and the converse fails with a chance of about 2^-61. A double beside it serves to
/// order numbers that are known to differ, which is all that Relu and Max need. What `exp`, `sqrt` and the like return
/// is *opaque*: its residue is a hash of the function and the argument.
class Exact {
 public:
  Exact() = default;
  explicit Exact(double value);

  double approximation() const { return shadow_; }
  /// Equal for equal numbers.
  std::uint64_t residue() const { return residue_; }
  bool is_opaque() const { return opaque_; }

  friend Exact operator+(const Exact& a, const Exact& b);
  friend Exact operator*(const Exact& a, const Exact& b);
  /// NaN equals NaN.
  friend bool operator==(const Exact& a, const Exact& b) { return a.residue_ == b.residue_; }
  /// Throws `TooClose`. Division by zero gives NaN.
  static Exact apply(Fn fn, const Exact& a, const Exact& b, const Exact& c);
  /// Whether the approximations cannot tell the two apart.
  bool is_near(const Exact& other) const;

 private:
  Exact(std::uint64_t residue, double shadow, bool opaque);
  bool is_finite() const;
  /// A double that behaves like this number beside an infinity.
  double stand_in() const;
  bool less(const Exact& other) const;
  Exact inverse() const;
  Exact power(const Exact& exponent) const;
  Exact transcendental(Fn fn, double (*function)(double)) const;

  std::uint64_t residue_ = 0;
  double shadow_ = 0;
  bool opaque_ = false;
};

/// Two numbers differ, but by too little to say which is larger. The trial that met them shows nothing.
struct TooClose : std::exception {};

/// It holds no state, so threads may share it.
Algebra& exact_algebra();

/// The elements of one of its arrays, in row-major order.
const std::vector<Exact>& exact_elements(const Array& array);

}  // namespace equigraph
