// Shapes drawn blindly seldom fit together, so each operator is asked for a result of some shape, and passes wishes on
// to its operands. Wishes only steer: what is well-formed is decided by the operators' own definitions, and a share of
// wishes is ignored so that odd fits are found too.

#include "verify/family.h"

#include <algorithm>
#include <cmath>

#include "rewrite/text/library.h"

namespace equigraph {
namespace {

constexpr std::int64_t largest_usual = 4, most_elements = 4096;

void add_landmarks(const Expression& expression, std::vector<double>& found) {
  // The end of `list[2:]` is no number that the rule mentions.
  if (expression.kind == Expression::Kind::integer && expression.integer < INT64_MAX)
    found.push_back(static_cast<double>(expression.integer));
  if (expression.kind == Expression::Kind::real) found.push_back(expression.real);
  for (const Expression& operand : expression.operands) add_landmarks(operand, found);
}

bool has_window(const Term& term) {
  return term.is("Conv") || term.is("ConvTranspose") || term.is("MaxPool") || term.is("AveragePool");
}

/// The rank that a list written out in the term calls for, if any.
std::optional<std::int64_t> stated_rank(const Term& term) {
  for (const auto& [name, value] : term.attributes) {
    const auto length = std::ssize(value.operands);
    if (value.kind != Expression::Kind::list || length == 0) continue;
    if (has_window(term)) return (name == "pads" ? length / 2 : length) + 2;
    if (name == "pads") return length / 2;
    if (name == "perm" && value.operands[0].integer >= 0) return length;
  }
  return std::nullopt;
}

Ints joined(Ints front, const Ints& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

class ScopeDrawer {
 public:
  ScopeDrawer(const Pattern& pattern, Sketch& random, DataType dtype)
      : pattern_(pattern), random_(random), dtype_(dtype), results_(pattern.left_terms) {}

  Scope draw(bool is_tiny) {
    largest_ = random_.pick<std::int64_t>({2, 2, 3, 3, largest_usual});
    usual_ = random_.between(1, largest_);
    usual_kernel_ = random_.between(1, 3, 8);
    std::int64_t rank = random_.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5});
    const auto left = std::span(pattern_.terms).first(pattern_.left_terms);
    if (std::ranges::any_of(left, has_window)) rank = random_.pick({3, 3, 3, 4, 4, 4, 4, 5});
    for (const Term& term : left) {
      if (const auto stated = stated_rank(term); stated && !random_.one_in(8)) rank = *stated;
    }
    if (rank > 4) largest_ = 2;
    if (is_tiny) largest_ = random_.between(1, 2);
    if (is_tiny) usual_kernel_ = random_.between(1, largest_, usual_kernel_.size());
    Ints wish = extents(rank);
    for (const double landmark : landmarks_of(pattern_)) {
      const double size = std::abs(landmark);
      if (size < largest_usual || size >= most_elements || rank == 0 || !random_.one_in(6)) continue;
      wish[random_.between(0, rank - 1)] = std::llround(size) + random_.between(-1, 1);
    }
    for (const Operand& result : pattern_.left) {
      wish = operand(result, wish, dtype_);
      if (!wish.empty() && random_.one_in(2)) wish[random_.between(0, std::ssize(wish) - 1)] = extent();
    }
    return std::move(scope_);
  }

 private:
  std::int64_t extent() { return random_.one_in(2) ? std::min(usual_, largest_) : random_.between(1, largest_); }
  Ints extents(std::int64_t count) {
    Ints dims(count);
    std::ranges::generate(dims, [&] { return extent(); });
    return dims;
  }

  /// A shape that broadcasts with `dims`.
  Ints varied(Ints dims) {
    if (!random_.one_in(3)) return dims;
    for (std::int64_t& dim : dims) {
      if (random_.one_in(3)) dim = dim == 1 ? extent() : 1;
    }
    if (random_.one_in(3)) dims.erase(dims.begin(), dims.begin() + random_.between(0, std::ssize(dims)));
    return dims.size() < 4 && random_.one_in(5) ? joined({extent()}, dims) : dims;
  }

  /// The type of a variable that is drawn already, and whose shape a condition gives to this one.
  const Type* twin_of(const Term& term) const {
    const auto shape_of = [](const Expression& side) {
      return side.text == "shape" && !side.operands.empty() ? side.operands[0].text : "";
    };
    for (const auto& [test, left, right, predicate, is_negated] : pattern_.conditions) {
      if (!term.is_variable() || test != "==" || is_negated ||
          (shape_of(left) != term.name && shape_of(right) != term.name))
        continue;
      const auto twin = scope_.find(shape_of(shape_of(left) == term.name ? right : left));
      if (twin != scope_.end()) return &std::get<Type>(twin->second);
    }
    return nullptr;
  }

  /// A shape that a condition asks of the variable, if what it depends on is drawn already.
  std::optional<Ints> asked_shape(const Term& term) try {
    for (const auto& [test, left, right, predicate, is_negated] : pattern_.conditions) {
      if (is_negated || left.operands.empty() || left.operands[0].text != term.name) continue;
      if (test == "==" && left.text == "shape") return ints_of(evaluate(right, scope_));
      if (predicate != find_predicate("per_channel") || random_.one_in(6)) continue;
      const Type data = std::get<Type>(evaluate(left.operands[1], scope_));
      const int axis = normal_axis(integer_of(evaluate(left.operands[2], scope_)), data.rank());
      Ints dims(data.rank(), 1);
      if (!random_.one_in(5)) dims[axis] = data.dim(axis).size();
      dims.erase(dims.begin(), dims.begin() + random_.between(0, dims[axis] == 1 ? data.rank() : axis));
      return dims;
    }
    return std::nullopt;
  } catch (const NotFixed&) {
    return std::nullopt;
  }

  /// Mostly the wish; sometimes an earlier variable's shape, or any other.
  Ints variable_shape(const Term& term, const Ints& wish) {
    if (const Type* twin = twin_of(term)) return sizes(twin->shape);
    if (const auto asked = asked_shape(term)) return *asked;
    if (!drawn_.empty() && random_.one_in(12)) return drawn_[random_.between(0, std::ssize(drawn_) - 1)];
    if (!random_.one_in(24)) return wish;
    return random_.one_in(2) ? varied(wish) : extents(random_.between(0, 4));
  }

  /// Whether earlier choices have decided the term's shape.
  bool is_fixed(const Operand& of) const {
    const Term& term = pattern_.terms[of.term];
    return !results_[of.term].empty() || twin_of(term) ||
           (!term.is_variable() &&
            std::ranges::all_of(term.operands, [&](const Operand& each) { return is_fixed(each); }));
  }

  Ints operand(const Operand& of, const Ints& wish, DataType dtype) {
    const Term& term = pattern_.terms[of.term];
    if (results_[of.term].empty() && term.op) {
      draw_call(term, wish, dtype);
      std::vector<Type> inputs;
      for (const auto& [below, part] : term.operands) inputs.push_back(results_[below][part]);
      results_[of.term] = call_of(term, scope_, std::move(inputs)).results;
    } else if (results_[of.term].empty()) {
      if (term.is_variable()) drawn_.push_back(variable_shape(term, wish));
      results_[of.term] = {{dtype, term.is_variable() ? to_shape(drawn_.back()) : Shape{}}};
      if (term.is_variable()) scope_[term.name] = results_[of.term][0];
    }
    for (const auto& [name, named] : pattern_.labels) {
      if (named == of) scope_[name] = results_[of.term][of.part];
    }
    Ints dims = sizes(results_[of.term][of.part].shape);
    require(product(dims) > 0 && product(dims) <= most_elements, "a tensor is empty or too large");
    return dims;
  }

  /// Offers a value for an attribute, and returns the one that it has: the term may state it, or leave it `absent`.
  template <class T>
  T offer(const Term& term, const std::string& name, T value, std::type_identity_t<T> absent = {}) {
    if (const Expression* stated = term.attribute(name)) {
      bind_names(*stated, to_datum(value), scope_);
      try {
        const Attribute held = to_attribute(evaluate(*stated, scope_), *term.op, name);
        return std::holds_alternative<T>(held) ? std::get<T>(held) : value;
      } catch (const NotFixed&) {
        return value;
      }
    }
    if (term.rest.empty()) return absent;
    auto& rest = std::get<Attributes>(scope_[term.rest]);
    if (rest_owners_.at(term.rest) == &term) rest.emplace(name, value);
    return rest.get_if<T>(name) ? *rest.get_if<T>(name) : absent;
  }

  int offer_axis(const Term& term, const Ints& dims) {
    const auto rank = static_cast<int>(dims.size());
    return normal_axis(offer(term, "axis", random_.between(0, rank - 1)), rank);
  }

  void draw_call(const Term& term, const Ints& wish, DataType dtype) {
    if (!term.rest.empty() && rest_owners_.emplace(term.rest, &term).second) scope_[term.rest] = Attributes{};
    offer_scalars(term);
    if (term.op->kind == OpKind::elementwise) return elementwise(term, wish, dtype);
    if (term.is("Transpose")) return transpose(term, wish, dtype);
    if (term.is("Concat")) return concat(term, wish, dtype);
    if (term.is("Split")) return split(term, wish, dtype);
    if (term.is("MatMul")) return matmul(term, wish);
    if (term.is("Gemm")) return gemm(term);
    if (term.is("ConvTranspose")) return transposed_conv(term, wish);
    if (term.is("STFT")) return stft(term);
    if (has_window(term)) return window(term, wish);
    other(term, operand(term.operands[0], wish, dtype));
  }

  void offer_scalars(const Term& term) {
    for (const AttributeSpec& spec : term.op->attributes) {
      const std::string name(spec.name);
      if (name == "alpha" || name == "beta" || name == "min" || name == "max" || name == "value") {
        offer(term, name, random_.pick({-2.0F, -0.5F, 0.0F, 0.25F, 1.0F, 1.0F, 3.0F, 6.0F}));
      } else if (name == "epsilon") {
        offer(term, name, random_.pick({1e-5F, 0.25F}));
      } else if (spec.is_flag) {
        offer<std::int64_t>(term, name, random_.one_in(3));
      } else if (name == "to") {
        offer<std::int64_t>(term, name, random_.pick({1, 1, 3, 7, 9, 10, 11}));
      } else if (name == "approximate") {
        offer<std::string>(term, name, random_.pick({"none", "tanh"}));
      } else if (spec.fallback && name != "axis" && name != "group" && !name.starts_with("trans")) {
        if (const Expression* stated = term.attribute(name)) bind_names(*stated, to_datum(*spec.fallback), scope_);
      }
    }
  }

  /// The operands' slots, those with decided shapes first.
  Ints fixed_first(const Term& term) const {
    Ints slots = iota(std::ssize(term.operands));
    std::ranges::stable_partition(slots, [&](std::int64_t slot) { return is_fixed(term.operands[slot]); });
    return slots;
  }

  void elementwise(const Term& term, Ints wish, DataType dtype) {
    const bool is_logic = term.is("Not") || term.is("And") || term.is("Or");
    if (dtype == DataType::boolean && !term.is("Where") && !term.is("Identity")) dtype = dtype_;
    for (const std::int64_t slot : fixed_first(term)) {
      const bool is_boolean = is_logic || (term.is("Where") && slot == 0);
      const Ints got = operand(term.operands[slot], term.operands.size() > 1 ? varied(wish) : wish,
                               is_boolean ? DataType::boolean : dtype);
      const auto both = broadcast(to_shape(got), to_shape(wish));
      wish = both ? sizes(*both) : got;
    }
  }

  void transpose(const Term& term, Ints wish, DataType dtype) {
    if (is_fixed(term.operands[0])) wish = operand(term.operands[0], wish, dtype);
    const auto rank = static_cast<int>(wish.size());
    const Ints axes = iota(rank);
    const Ints perm =
        whole_permutation(offer(term, "perm", random_.permutation(rank), {axes.rbegin(), axes.rend()}), rank);
    require(std::ranges::is_permutation(perm, axes), "perm is not a permutation of the axes");
    Ints before(rank);
    for (int axis = 0; axis < rank; ++axis) before[perm[axis]] = wish[axis];
    operand(term.operands[0], before, dtype);
  }

  void concat(const Term& term, Ints wish, DataType dtype) {
    const Ints slots = fixed_first(term);
    if (is_fixed(term.operands[slots[0]])) {
      const Ints first = operand(term.operands[slots[0]], wish, dtype);
      if (first.size() != wish.size()) wish = first;
    }
    const int axis = offer_axis(term, wish);
    std::int64_t parts = std::ssize(slots), left = wish[axis];
    const bool is_free = drawn_.empty() || left < parts;
    for (const std::int64_t slot : slots) {
      const std::int64_t even = std::max<std::int64_t>(left / parts, 1);
      wish[axis] = is_free                           ? extent()
                   : parts == 1 || random_.one_in(2) ? even
                                                     : random_.between(1, std::max(even, left - parts + 1));
      wish = operand(term.operands[slot], wish, dtype);
      left -= wish[normal_axis(axis, static_cast<int>(wish.size()))];
      --parts;
    }
  }

  void split(const Term& term, Ints wish, DataType dtype) {
    const int axis = offer_axis(term, wish);
    const auto parts = static_cast<std::int64_t>(term.parts);
    wish[axis] = random_.one_in(2) ? wish[axis] * parts : wish[axis] + extent() * (parts - 1);
    const Ints whole = operand(term.operands[0], wish, dtype);
    const std::int64_t total = whole[normal_axis(axis, static_cast<int>(whole.size()))];
    const bool is_even = total % parts == 0 && random_.one_in(2);
    Ints pieces(parts, is_even ? total / parts : 1);
    for (std::int64_t left = is_even ? 0 : total - parts; left > 0; --left) ++pieces[random_.between(0, parts - 1)];
    offer(term, "split", pieces);
  }

  void matmul(const Term& term, Ints wish) {
    const bool has_no_rows = wish.empty() || random_.one_in(wish.size() == 1 ? 2 : 10);
    const bool has_no_columns = wish.empty() || (!has_no_rows && (wish.size() == 1 || random_.one_in(10)));
    const auto take_last = [&] {
      const std::int64_t last = wish.back();
      wish.pop_back();
      return last;
    };
    const std::int64_t columns = has_no_columns ? 0 : take_last(), rows = has_no_rows ? 0 : take_last();
    std::int64_t depth = extent();
    for (const std::int64_t slot : fixed_first(term)) {
      const Ints batch = slot == 1 && !has_no_rows && random_.one_in(3) ? Ints{} : varied(wish);
      const Ints matrix = joined(batch, slot == 0 ? Ints{rows, depth} : Ints{depth, columns});
      const Ints got = operand(term.operands[slot], (slot == 0 ? rows : columns) == 0 ? Ints{depth} : matrix, dtype_);
      require(!got.empty(), "a product of scalars");
      depth = slot == 0 || got.size() == 1 ? got.back() : got.end()[-2];
    }
  }

  void gemm(const Term& term) {
    const Ints dims = extents(3);
    const std::int64_t flip_a = offer(term, "transA", random_.between(0, 1)) != 0 ? 1 : 0,
                       flip_b = offer(term, "transB", random_.between(0, 1)) != 0 ? 1 : 0;
    operand(term.operands[0], {dims[flip_a], dims[1 - flip_a]}, dtype_);
    operand(term.operands[1], {dims[1 + flip_b], dims[2 - flip_b]}, dtype_);
    if (term.operands.size() > 2) operand(term.operands[2], varied({dims[0], dims[2]}), dtype_);
  }

  /// Where a rule has variants, their number often counts groups.
  std::int64_t group_count() {
    const std::int64_t few = random_.pick({1, 1, 2, 3});
    if (pattern_.variant.empty()) return few;
    return std::clamp<std::int64_t>(pattern_.variant_number, 1, 16) * std::min<std::int64_t>(few, 2);
  }

  void window(const Term& term, const Ints& wish) {
    require(wish.size() > 2 && wish.size() < usual_kernel_.size(), "a window needs a spatial axis");
    const std::size_t count = wish.size() - 2;
    const bool is_conv = term.is("Conv");
    const auto sometimes = [&](std::int64_t least, std::int64_t most, std::size_t length, int odds) {
      return random_.one_in(odds) ? random_.between(least, most, length) : Ints(length, least);
    };
    Ints kernel =
        random_.one_in(4) ? random_.between(1, 3, count) : Ints(usual_kernel_.begin(), usual_kernel_.begin() + count);
    kernel = offer(term, "kernel_shape", kernel, kernel);
    require(kernel.size() == count, "the kernel's rank does not fit the input");
    Ints pads = sometimes(0, 2, 2 * count, 2);
    for (std::size_t i = 0; !is_conv && i < pads.size(); ++i) pads[i] = std::min(pads[i], kernel[i % count] - 1);
    pads = offer(term, "pads", pads, Ints(2 * count));
    const Ints strides = offer(term, "strides", sometimes(1, 2, count, 2), Ints(count, 1)),
               dilations = offer(term, "dilations", sometimes(1, 2, count, is_conv ? 3 : 8), Ints(count, 1));
    require(strides.size() == count && dilations.size() == count && pads.size() == 2 * count,
            "a list has the wrong length");
    const std::int64_t groups = is_conv ? offer<std::int64_t>(term, "group", group_count(), 1) : 1;
    require(groups > 0 && std::ranges::min(joined(strides, dilations)) > 0,
            "a stride, dilation or group is not positive");
    for (const std::int64_t number : joined(joined(kernel, pads), joined(joined(strides, dilations), {groups})))
      require(0 <= number && number <= most_elements, "a window's attribute is out of range");

    Ints image = wish;
    if (is_conv) image[1] = groups * extent();
    if (is_conv && is_fixed(term.operands[1])) {
      const Ints weight = operand(term.operands[1], {}, dtype_);
      require(weight.size() == wish.size(), "the kernel's rank does not fit the input");
      image[1] = groups * weight[1];
      kernel.assign(weight.begin() + 2, weight.end());
    }
    for (std::size_t i = 0; i < count; ++i) {
      const std::int64_t span = (wish[i + 2] - 1) * strides[i] + (kernel[i] - 1) * dilations[i];
      image[i + 2] = std::max<std::int64_t>(1, span + random_.between(1, strides[i]) - pads[i] - pads[count + i]);
    }
    const std::int64_t filters = drawn_.empty() || wish[1] % groups != 0 ? wish[1] * groups : wish[1];
    image = operand(term.operands[0], image, dtype_);
    if (!is_conv) return;
    require(image.size() == wish.size(), "the kernel's rank does not fit the input");
    const Ints weight = operand(term.operands[1], joined({filters, image[1] / groups}, kernel), dtype_);
    // Siblings that share a `**` may have different kernels.
    if (!term.rest.empty()) std::get<Attributes>(scope_[term.rest]).erase("kernel_shape");
    if (term.operands.size() > 2) operand(term.operands[2], {weight.empty() ? 1 : weight[0]}, dtype_);
  }

  void transposed_conv(const Term& term, Ints image) {
    require(image.size() > 2, "a window needs a spatial axis");
    const std::size_t count = image.size() - 2;
    for (const char* name : {"strides", "dilations"}) offer(term, name, random_.between(1, 2, count));
    offer(term, "pads", random_.between(0, random_.between(0, 1), 2 * count));
    offer(term, "output_padding", random_.between(0, random_.between(0, 1), count));
    const auto groups = offer<std::int64_t>(term, "group", group_count(), 1);
    require(0 < groups && groups <= most_elements, "a window's attribute is out of range");
    image[1] = groups * extent();
    const Ints weight = joined({image[1], extent()}, random_.between(1, 3, count));
    operand(term.operands[0], image, dtype_);
    operand(term.operands[1], weight, dtype_);
    if (term.operands.size() > 2) operand(term.operands[2], {groups * weight[1]}, dtype_);
  }

  void stft(const Term& term) {
    std::int64_t length = random_.between(2, 8);
    if (term.operands.size() == 1 || random_.one_in(2)) length = offer(term, "frame_length", length, length);
    require(0 < length && length <= most_elements, "a frame's length is out of range");
    offer(term, "frame_step", random_.between(1, 4));
    operand(term.operands[0], {extent(), length + random_.between(0, 7), 1}, dtype_);
    if (term.operands.size() > 1) operand(term.operands[1], {length}, dtype_);
  }

  /// The operators that take a first operand of any shape, here `dims`.
  void other(const Term& term, const Ints& dims) {
    const auto rank = std::ssize(dims);
    const auto some_axes = [&](std::int64_t of) {
      Ints axes = random_.permutation(of);
      axes.resize(random_.between(1, std::min<std::int64_t>(of, 2)));
      std::ranges::sort(axes);
      return axes;
    };
    const auto takes = [&](std::string_view name) {
      return std::ranges::count(term.op->attributes, name, &AttributeSpec::name) > 0;
    };
    Ints parameter;
    if (term.is("Reshape")) {
      offer(term, "shape", regrouped(dims));
    } else if (term.is("Expand")) {
      offer(term, "shape", varied(varied(dims)));
    } else if (term.is("Pad")) {
      offer(term, "pads", random_.between(0, random_.between(0, 2), 2 * rank));
    } else if (term.is("Slice")) {
      const Ints axes = offer(term, "axes", some_axes(rank), {0});
      offer(term, "starts", random_.between(0, 2, axes.size()));
      offer(term, "ends", random_.between(-5, 4, axes.size()));
      offer(term, "steps", Ints(axes.size(), random_.pick({1, 1, 2, -1})));
    } else if (term.is("Flatten")) {
      offer(term, "axis", random_.between(0, rank));
    } else if (takes("axis")) {
      const int axis = normal_axis(offer(term, "axis", random_.between(0, rank - 1), -1), static_cast<int>(rank));
      parameter = term.is("Gather") ? extents(random_.between(0, 2)) : Ints(dims.begin() + axis, dims.end());
    } else if (term.is("BatchNormalization")) {
      parameter = {rank < 2 ? 1 : dims[1]};
    } else if (takes("axes")) {
      offer(term, "axes", some_axes(term.is("Unsqueeze") ? rank + 1 : rank));
    }
    for (const Operand& each : std::span(term.operands).subspan(1)) {
      operand(each, parameter, term.is("Gather") ? DataType::i64 : dtype_);
    }
  }

  /// Another shape with as many elements.
  Ints regrouped(const Ints& dims) {
    Ints result(random_.between(product(dims) == 1 ? 0 : 1, 4), 1);
    for (std::int64_t left = product(dims), factor = 2; left > 1; ++factor) {
      for (; left % factor == 0; left /= factor) result[random_.between(0, std::ssize(result) - 1)] *= factor;
    }
    return result;
  }

  const Pattern& pattern_;
  Sketch& random_;
  DataType dtype_;
  Scope scope_;
  std::vector<std::vector<Type>> results_;
  std::map<std::string, const Term*> rest_owners_;  ///< The term that fills each `**`.
  std::int64_t largest_ = 0, usual_ = 0;            ///< Extents. Half are the usual one, so that many are equal.
  Ints usual_kernel_;
  std::vector<Ints> drawn_;  ///< The variables' shapes. While there is none, no wish needs to be met.
};

}  // namespace

std::vector<double> landmarks_of(const Pattern& pattern) {
  std::vector<double> found;
  for (const Term& term : pattern.terms) {
    if (term.is_number()) found.push_back(term.number);
    for (const auto& [name, value] : term.attributes) add_landmarks(value, found);
  }
  for (const Condition& condition : pattern.conditions) {
    if (condition.is_predicate()) continue;
    add_landmarks(condition.left, found);
    add_landmarks(condition.right, found);
  }
  return found;
}

Scope draw_scope(const Pattern& pattern, Sketch& random, DataType dtype, bool is_tiny) {
  return ScopeDrawer(pattern, random, dtype).draw(is_tiny);
}

}  // namespace equigraph
