#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace equigraph {

/// The size of each named extent on one workload.
using Sizes = std::map<std::string, std::int64_t>;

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
  /// The axis number `count`, from 1, of those that a file calls by one name. They may differ in size, so each
  /// is an extent of its own: `batch`, `batch'2`.
  static Dim namesake(const std::string& name, int count, std::optional<std::int64_t> sample);
  /// An extent that equals no other.
  static Dim unknown(std::optional<std::int64_t> sample = std::nullopt);
  /// Gives a size from those of a formula's operands, or nothing if the formula has no value there.
  using Compute = std::function<std::optional<std::int64_t>(std::span<const std::int64_t>)>;
  /// An extent that no polynomial gives. It is named by `text`, so that equal formulas stay equal. `nominal`
  /// gives the same for other operands, and is asked for the nominal extent.
  static Dim formula(const std::string& text, std::vector<Dim> operands, Compute compute,
                     const std::function<Dim(std::span<const Dim>)>& nominal);
  /// `extent`, or `otherwise` where that is zero, as in the target of a Reshape.
  static Dim unless_zero(const Dim& extent, const Dim& otherwise);

  bool is_static() const { return !dynamic_; }
  /// Only for a static extent.
  std::int64_t size() const;
  std::optional<std::int64_t> sample() const;
  /// The size on a workload. A name that `sizes` lacks has its sample size.
  std::optional<std::int64_t> size_at(const Sizes& sizes) const;
  /// The same extent, whose sample is its size on a workload.
  Dim sampled_at(const Sizes& sizes) const;
  /// The extent's name, if it is a single name and no formula: that of an input's axis, or of an unknown extent.
  std::optional<std::string> name() const;
  /// The operands of an extent that is one formula written like `function(...)`. For any other extent, none.
  std::vector<Dim> arguments_of(const std::string& function) const;
  /// The extent on inputs that are as the file declares them, and not empty: axes of one name are then equal. A rule
  /// may rely on that only if its result refuses the other inputs, or is right on them too.
  Dim nominal() const;
  Terms terms() const;
  std::string text() const;

  /// The quotient, if it is one for every value of the names.
  std::optional<Dim> divide_exactly(const Dim& divisor) const;
  /// The quotient, rounded down. `divisor` is positive.
  Dim floor_divide(std::int64_t divisor) const;
  /// The quotient, where the caller knows that nothing remains.
  Dim over(const Dim& divisor) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim simpler(const Dim& a, const Dim& b);

 private:
  struct Dynamic;
  explicit Dim(Dynamic dynamic);

  std::int64_t size_ = 0;
  std::shared_ptr<const Dynamic> dynamic_;
};

/// Of two extents that an operator requires to be equal, the one to go on with: a number, or else the one whose names
/// were made first. The extents of a graph then settle on a few names.
Dim simpler(const Dim& a, const Dim& b);

/// The smaller of two extents.
Dim at_most(const Dim& extent, const Dim& limit);

/// What two extents broadcast to, or nothing if they never can.
std::optional<Dim> broadcast(const Dim& a, const Dim& b);

}  // namespace equigraph
