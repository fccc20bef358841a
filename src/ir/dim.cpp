#include "ir/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>

#include "ir/attributes.h"

namespace equigraph {
namespace {

using Sample = std::optional<std::int64_t>;

// Extents come from files, so their arithmetic wraps instead of being undefined.
std::int64_t plus(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + b);
}
std::int64_t times(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b);
}
std::int64_t floored(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

template <class Combine>
Sample sample_of(const Dim& a, const Dim& b, Combine combine) {
  const Sample x = a.sample(), y = b.sample();
  return x && y ? Sample(combine(*x, *y)) : std::nullopt;
}

/// An extent that no polynomial gives is named by its formula, so that equal formulas stay equal.
Dim formula(const std::string& text, Sample sample) {
  constexpr std::size_t longest = 400;
  return text.size() > longest ? Dim::unknown(sample) : Dim::symbol(text, sample);
}

}  // namespace

Dim::Dim(Terms terms, Sample sample) {
  constexpr std::size_t most_terms = 16;
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (terms.empty()) return;
  if (terms.size() == 1 && terms.begin()->first.empty()) {
    size_ = terms.begin()->second;
  } else if (terms.size() > most_terms || terms.rbegin()->first.size() > most_terms) {
    *this = unknown(sample);
  } else {
    dynamic_ = std::make_shared<const Dynamic>(Dynamic{std::move(terms), sample});
  }
}

Dim Dim::symbol(std::string name, Sample sample) { return {Terms{{{std::move(name)}, 1}}, sample}; }

Dim Dim::unknown(Sample sample) {
  static std::atomic<std::uint64_t> count;
  return symbol("?" + std::to_string(count++), sample);
}

// Whatever needs a number where the extent is dynamic is not modelled, so a rule that asks is declined.
std::int64_t Dim::size() const {
  if (dynamic_) throw IllFormed("the extent " + text() + " is not static");
  return size_;
}

Sample Dim::sample() const { return dynamic_ ? dynamic_->sample : size_; }

Dim::Terms Dim::terms() const {
  if (dynamic_) return dynamic_->terms;
  return size_ == 0 ? Terms{} : Terms{{{}, size_}};
}

std::string Dim::text() const {
  if (!dynamic_) return std::to_string(size_);
  std::string text;
  for (auto term = dynamic_->terms.rbegin(); term != dynamic_->terms.rend(); ++term) {
    const auto& [names, factor] = *term;
    if (!text.empty() && factor > 0) text += '+';
    std::string product = factor == 1 && !names.empty() ? "" : std::to_string(factor);
    for (const std::string& name : names) product += (product.empty() ? "" : "*") + name;
    text += product;
  }
  return text;
}

std::optional<Dim> Dim::divide_exactly(const Dim& divisor) const {
  if (divisor == 0) return std::nullopt;
  if (*this == divisor) return 1;
  const Terms below = divisor.terms();
  if (below.size() != 1 || below.begin()->second < 0) return std::nullopt;
  const auto& [divisor_names, divisor_factor] = *below.begin();
  Terms quotient;
  for (const auto& [names, factor] : terms()) {
    if (factor % divisor_factor != 0 || !std::ranges::includes(names, divisor_names)) return std::nullopt;
    std::vector<std::string> left;
    std::ranges::set_difference(names, divisor_names, std::back_inserter(left));
    quotient[left] = factor / divisor_factor;
  }
  return Dim(std::move(quotient), divisor.sample() == 0 ? std::nullopt : sample_of(*this, divisor, floored));
}

Dim Dim::floor_divide(std::int64_t divisor) const {
  if (!dynamic_) return floored(size_, divisor);
  if (const auto exact = divide_exactly(divisor)) return *exact;
  return formula("floor((" + text() + ")/" + std::to_string(divisor) + ")", sample_of(*this, divisor, floored));
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return plus(a.size_, b.size_);
  Dim::Terms sum = a.terms();
  for (const auto& [names, factor] : b.terms()) sum[names] = plus(sum[names], factor);
  return {std::move(sum), sample_of(a, b, plus)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return times(a.size_, b.size_);
  Dim::Terms product;
  for (const auto& [a_names, a_factor] : a.terms()) {
    for (const auto& [b_names, b_factor] : b.terms()) {
      std::vector<std::string> names;
      std::ranges::merge(a_names, b_names, std::back_inserter(names));
      product[names] = plus(product[names], times(a_factor, b_factor));
    }
  }
  return {std::move(product), sample_of(a, b, times)};
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.dynamic_ == b.dynamic_) return a.size_ == b.size_;
  return a.dynamic_ && b.dynamic_ && a.dynamic_->terms == b.dynamic_->terms;
}

Dim at_most(const Dim& extent, std::int64_t limit) {
  if (extent.is_static()) return std::min(extent.size(), limit);
  return formula("min(" + extent.text() + "," + std::to_string(limit) + ")",
                 sample_of(extent, limit, [](auto a, auto b) { return std::min(a, b); }));
}

std::optional<Dim> broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_static() && b.is_static()) return std::nullopt;
  // A dynamic extent that meets a static one other than 1 either equals it or is 1.
  if (a.is_static() || b.is_static()) return a.is_static() ? a : b;
  // An extent and its own capped form, as in a table of positions cut to the sequence, broadcast to the extent.
  const auto caps = [](const Dim& capped, const Dim& whole) {
    const std::string text = capped.text(), start = "min(" + whole.text() + ",";
    return text.starts_with(start) && text.find(')', start.size()) == text.size() - 1;
  };
  if (caps(a, b) || caps(b, a)) return caps(a, b) ? b : a;
  return formula("broadcast(" + std::min(a.text(), b.text()) + "," + std::max(a.text(), b.text()) + ")",
                 sample_of(a, b, [](auto x, auto y) { return x == 1 ? y : x; }));
}

}  // namespace equigraph
