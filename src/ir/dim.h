#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace equigraph {

/// An extent: a number, or a polynomial over named sizes such as `2*batch*sequence+1`.
///
/// Two extents compare equal only if they are equal for every value of the names. A dynamic extent also carries its
/// value at the sample input sizes, where that is known. The sample serves cost alone: no rule may depend on it.
class Dim {
 public:
  /// Each product of names (sorted; empty for the constant term) with its coefficient, which is never zero.
  using Terms = std::map<std::vector<std::string>, std::int64_t>;

  Dim(std::int64_t size = 0) : size_(size) {}
  static Dim symbol(std::string name, std::optional<std::int64_t> sample);
  /// An extent that equals no other.
  static Dim unknown(std::optional<std::int64_t> sample = std::nullopt);

  bool is_static() const { return !dynamic_; }
  /// Only for a static extent.
  std::int64_t size() const;
  std::optional<std::int64_t> sample() const;
  Terms terms() const;
  std::string text() const;

  /// The quotient, if it is one for every value of the names.
  std::optional<Dim> divide_exactly(const Dim& divisor) const;
  /// The quotient, rounded down. `divisor` is positive.
  Dim floor_divide(std::int64_t divisor) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  struct Dynamic {
    Terms terms;
    std::optional<std::int64_t> sample;
  };
  Dim(Terms terms, std::optional<std::int64_t> sample);

  std::int64_t size_ = 0;
  std::shared_ptr<const Dynamic> dynamic_;
};

/// The smaller of an extent and a number.
Dim at_most(const Dim& extent, std::int64_t limit);

/// What two extents broadcast to, or nothing if they never can.
std::optional<Dim> broadcast(const Dim& a, const Dim& b);

}  // namespace equigraph
