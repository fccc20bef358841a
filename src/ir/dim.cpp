#include "ir/dim.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <tuple>

#include "ir/attributes.h"

namespace equigraph {

using Sample = std::optional<std::int64_t>;

/// What a name in a polynomial stands for.
struct Atom {
  Sample sample;
  std::uint64_t serial = 0;  ///< When the name was made. A formula has the latest of its operands'.
  std::vector<Dim> operands{};
  Dim::Compute compute{};        ///< Unset for a plain name.
  std::optional<Dim> nominal{};  ///< Unset if it is its own.
};
using Atoms = std::map<std::string, std::shared_ptr<const Atom>>;

namespace {

constexpr std::size_t most_terms = 16;

// Extents come from files, so their arithmetic wraps instead of being undefined.
std::int64_t plus(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) + b);
}
std::int64_t times(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b);
}
std::int64_t floored(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> count;
  return ++count;
}

template <class SizeOf>
Sample computed(const Atom& atom, SizeOf size_of) {
  std::vector<std::int64_t> sizes;
  for (const Dim& operand : atom.operands) {
    const Sample size = size_of(operand);
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return atom.compute(sizes);
}

std::vector<Dim> broadcast_members(const Dim& extent) {
  const std::vector<Dim> members = extent.arguments_of("broadcast");
  return members.empty() ? std::vector{extent} : members;
}

/// The extent that `head` and `rest` are the two parts of, as after cutting it at a number: `min(n,3)`, `excess(n,3)`.
std::optional<Dim> whole_of(const Dim& head, const Dim& rest) {
  const std::vector<Dim> cut = rest.arguments_of("excess");
  return !cut.empty() && cut == head.arguments_of("min") ? std::optional(cut[0]) : std::nullopt;
}

/// Orders products so that a common factor keeps their order.
const Dim::Terms::value_type& leading_term(const Dim::Terms& terms) {
  return *std::ranges::max_element(terms, {}, [](const auto& term) { return term.first.size(); });
}

std::string fresh_name() {
  static std::atomic<std::uint64_t> count;
  return "?" + std::to_string(count++);
}

}  // namespace

struct Dim::Dynamic {
  Terms terms;
  Atoms atoms;  ///< One for each name in the terms.
  Sample sample{};

  static Dynamic of(std::string name, Atom atom) {
    Terms terms{{{name}, 1}};
    return {std::move(terms), {{std::move(name), std::make_shared<const Atom>(std::move(atom))}}};
  }
  /// A polynomial over the names of two extents.
  static Dynamic over(Terms terms, const Dim& a, const Dim& b) {
    Dynamic result{std::move(terms), {}};
    std::erase_if(result.terms, [](const auto& term) { return term.second == 0; });
    for (const auto& [names, factor] : result.terms) {
      for (const std::string& name : names)
        result.atoms[name] = (a.dynamic_ && a.dynamic_->atoms.contains(name) ? a : b).dynamic_->atoms.at(name);
    }
    return result;
  }

  std::uint64_t serial() const {
    std::uint64_t latest = 0;
    for (const auto& [name, atom] : atoms) latest = std::max(latest, atom->serial);
    return latest;
  }

  Sample sum_of_samples() const {
    std::int64_t sum = 0;
    for (const auto& [names, factor] : terms) {
      std::int64_t term = factor;
      for (const std::string& name : names) {
        const Sample size = atoms.at(name)->sample;
        if (!size) return std::nullopt;
        term = times(term, *size);
      }
      sum = plus(sum, term);
    }
    return sum;
  }
};

Dim::Dim(Dynamic dynamic) {
  const Terms& terms = dynamic.terms;
  if (terms.empty()) return;
  dynamic.sample = dynamic.sum_of_samples();
  if (terms.size() == 1 && terms.begin()->first.empty()) {
    size_ = terms.begin()->second;
  } else if (terms.size() > most_terms || terms.rbegin()->first.size() > most_terms) {
    *this = unknown(dynamic.sample);
  } else {
    dynamic_ = std::make_shared<const Dynamic>(std::move(dynamic));
  }
}

Dim Dim::symbol(std::string name, Sample sample) { return Dim(Dynamic::of(std::move(name), {sample, next_serial()})); }

Dim Dim::namesake(const std::string& name, int count, Sample sample) {
  if (count == 1) return symbol(name, sample);
  return Dim(Dynamic::of(name + "'" + std::to_string(count),
                         {.sample = sample, .serial = next_serial(), .nominal = symbol(name, sample)}));
}

Dim Dim::unknown(Sample sample) { return symbol(fresh_name(), sample); }

Dim Dim::formula(const std::string& text, std::vector<Dim> operands, Compute compute,
                 const std::function<Dim(std::span<const Dim>)>& nominal) {
  constexpr std::size_t longest = 400;
  Atom atom{{}, 0, std::move(operands), std::move(compute)};
  for (const Dim& operand : atom.operands) {
    if (operand.dynamic_) atom.serial = std::max(atom.serial, operand.dynamic_->serial());
  }
  atom.sample = computed(atom, std::mem_fn(&Dim::sample));
  std::vector<Dim> plain(atom.operands.size());
  std::ranges::transform(atom.operands, plain.begin(), &Dim::nominal);
  if (plain != atom.operands || text.starts_with("nonzero(")) atom.nominal = nominal(plain);
  if (text.size() <= longest) return Dim(Dynamic::of(text, std::move(atom)));
  return Dim(Dynamic::of(fresh_name(), {.sample = atom.sample, .serial = next_serial(), .nominal = atom.nominal}));
}

Dim Dim::unless_zero(const Dim& extent, const Dim& otherwise) {
  return formula(
      "nonzero(" + extent.text() + "," + otherwise.text() + ")", {extent, otherwise},
      [](auto sizes) { return sizes[0] != 0 ? sizes[0] : sizes[1]; }, [](auto dims) { return dims[0]; });
}

Dim Dim::nominal() const {
  if (!dynamic_ ||
      std::ranges::none_of(dynamic_->atoms, [](const auto& atom) { return atom.second->nominal.has_value(); }))
    return *this;
  Dim sum = 0;
  for (const auto& [names, factor] : dynamic_->terms) {
    Dim term = factor;
    for (const std::string& name : names) {
      const Atom& atom = *dynamic_->atoms.at(name);
      term = term * (atom.nominal ? *atom.nominal : Dim(Dynamic::of(name, atom)));
    }
    sum = sum + term;
  }
  return sum;
}

// Whatever needs a number where the extent is dynamic is not modelled, so a rule that asks is declined.
std::int64_t Dim::size() const {
  if (dynamic_) throw IllFormed("the extent " + text() + " is not static");
  return size_;
}

Sample Dim::sample() const { return dynamic_ ? dynamic_->sample : size_; }

Sample Dim::size_at(const Sizes& sizes) const { return sampled_at(sizes).sample(); }

// A formula's text holds those of its operands and is of bounded length, which bounds this recursion.
Dim Dim::sampled_at(const Sizes& sizes) const {
  if (!dynamic_ || sizes.empty()) return *this;
  Dynamic result = *dynamic_;
  for (auto& [name, shared] : result.atoms) {
    Atom atom = *shared;
    for (Dim& operand : atom.operands) operand = operand.sampled_at(sizes);
    if (atom.compute) atom.sample = computed(atom, std::mem_fn(&Dim::sample));
    if (const auto given = sizes.find(name); given != sizes.end()) atom.sample = given->second;
    shared = std::make_shared<const Atom>(std::move(atom));
  }
  return Dim(std::move(result));
}

std::optional<std::string> Dim::name() const {
  if (!dynamic_ || dynamic_->atoms.size() != 1) return std::nullopt;
  const auto& [name, atom] = *dynamic_->atoms.begin();
  return !atom->compute && dynamic_->terms == Terms{{{name}, 1}} ? std::optional(name) : std::nullopt;
}

std::vector<Dim> Dim::arguments_of(const std::string& function) const {
  if (!dynamic_ || dynamic_->atoms.size() != 1) return {};
  const auto& [name, atom] = *dynamic_->atoms.begin();
  return name.starts_with(function + "(") && dynamic_->terms == Terms{{{name}, 1}} ? atom->operands
                                                                                   : std::vector<Dim>{};
}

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
  const auto& [divisor_names, divisor_factor] = leading_term(below);
  if (divisor_factor < 0) return std::nullopt;
  Dim quotient = 0, rest = *this;
  for (std::size_t steps = 0; rest != 0; ++steps) {
    const Terms above = rest.terms();
    const auto& [names, factor] = leading_term(above);
    if (steps == most_terms || factor % divisor_factor != 0 || !std::ranges::includes(names, divisor_names))
      return std::nullopt;
    std::vector<std::string> left;
    std::ranges::set_difference(names, divisor_names, std::back_inserter(left));
    const Dim part(Dynamic::over({{left, factor / divisor_factor}}, rest, divisor));
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

Dim Dim::floor_divide(std::int64_t divisor) const {
  constexpr std::int64_t largest_merged = 1 << 20;
  if (!dynamic_) return floored(size_, divisor);
  if (const auto exact = divide_exactly(divisor)) return *exact;
  // Two roundings in a row are one, which keeps the extents of a deep network short, and comparable.
  const Dim offset = dynamic_->terms.contains({}) ? dynamic_->terms.at({}) : 0;
  if (const auto inner = (*this - offset).arguments_of("floor");
      !inner.empty() && std::max(inner[1].size(), divisor) < largest_merged)
    return (inner[0] + offset * inner[1]).floor_divide(inner[1].size() * divisor);
  return formula(
      "floor((" + text() + ")/" + std::to_string(divisor) + ")", {*this, divisor},
      [](auto sizes) { return floored(sizes[0], sizes[1]); }, [=](auto dims) { return dims[0].floor_divide(divisor); });
}

Dim Dim::over(const Dim& divisor) const {
  if (const auto exact = divide_exactly(divisor)) return *exact;
  if (divisor.is_static() && divisor.size() > 0) return floor_divide(divisor.size());
  return formula(
      "(" + text() + ")/(" + divisor.text() + ")", {*this, divisor},
      [](auto sizes) { return sizes[1] > 0 ? std::optional(sizes[0] / sizes[1]) : std::nullopt; },
      [](auto dims) { return dims[0].over(dims[1]); });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_static() && b.is_static()) return plus(a.size_, b.size_);
  if (const auto whole = whole_of(a, b)) return *whole;
  if (const auto whole = whole_of(b, a)) return *whole;
  Dim::Terms sum = a.terms();
  for (const auto& [names, factor] : b.terms()) sum[names] = plus(sum[names], factor);
  return Dim(Dim::Dynamic::over(std::move(sum), a, b));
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
  return Dim(Dim::Dynamic::over(std::move(product), a, b));
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.dynamic_ == b.dynamic_) return a.size_ == b.size_;
  return a.dynamic_ && b.dynamic_ && a.dynamic_->terms == b.dynamic_->terms;
}

Dim simpler(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static() || a == b) return b.is_static() ? b : a;
  const auto order = [](const Dim& dim) { return std::tuple(dim.dynamic_->serial(), dim.text().size(), dim.text()); };
  return order(b) < order(a) ? b : a;
}

Dim at_most(const Dim& extent, const Dim& limit) {
  if (extent.is_static() && limit.is_static()) return std::min(extent.size(), limit.size());
  if (const Dim excess = extent - limit; excess.is_static()) return excess.size() > 0 ? limit : extent;
  if (extent.is_static()) return at_most(limit, extent);
  return Dim::formula(
      "min(" + extent.text() + "," + limit.text() + ")", {extent, limit},
      [](auto sizes) { return std::min(sizes[0], sizes[1]); }, [](auto dims) { return at_most(dims[0], dims[1]); });
}

std::optional<Dim> broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_static() && b.is_static()) return std::nullopt;
  // A dynamic extent that meets a static one other than 1 either equals it or is 1.
  if (a.is_static() || b.is_static()) return a.is_static() ? a : b;
  // The result is named by the set of all that went into it, so that neither their order nor a repeat matters.
  std::map<std::string, Dim> members;
  for (const Dim& each : {a, b}) {
    for (const Dim& member : broadcast_members(each)) members.emplace(member.text(), member);
  }
  // An extent and its own capped form, as in a table of positions cut to the sequence, broadcast to the extent.
  const auto is_member = [&](const Dim& dim) { return members.contains(dim.text()); };
  const auto is_among = [&](const Dim& whole) { return std::ranges::all_of(broadcast_members(whole), is_member); };
  std::vector<Dim> operands;
  std::string text;
  for (const auto& [name, member] : members) {
    if (std::ranges::any_of(member.arguments_of("min"), is_among)) continue;
    text += (operands.empty() ? "broadcast(" : ",") + name;
    operands.push_back(member);
  }
  if (operands.size() == 1) return operands[0];
  return Dim::formula(
      text + ")", std::move(operands),
      [](std::span<const std::int64_t> sizes) {
        const auto size = std::ranges::find_if(sizes, [](std::int64_t each) { return each != 1; });
        return size == sizes.end() ? 1 : *size;
      },
      [](std::span<const Dim> dims) {
        Dim all = 1;
        for (const Dim& each : dims) all = broadcast(all, each).value_or(all);
        return all;
      });
}

}  // namespace equigraph
