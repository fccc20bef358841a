// The family on which the rules for attention are verified.

#include <array>
#include <cmath>

#include "rewrite/rules/attention/attention.h"

namespace equigraph {
namespace {

class AttentionSampler {
 public:
  explicit AttentionSampler(Sketch& s) : s_(s) {}

  void draw() {
    auto [q, k, v] = copies_ == 1 && s_.one_in(2) ? projected() : given();
    const bool is_stacked = copies_ == 1 && s_.one_in(4);  // The batch and the heads are one axis.
    const auto stacked = [&](ValueId x) {
      return is_stacked ? s_.reshape(x, {batch_ * heads_, s_.type(x).dim(2), s_.type(x).dim(3)}) : x;
    };
    ValueId p = scaled(s_.op("MatMul", {scaled(stacked(q)), scaled(stacked(k))}));
    if (!is_stacked || s_.one_in(2)) p = stacked(masked(s_.reshape(p, {batch_, heads_, rows_, keys_})));
    p = s_.op("Softmax", {p}, {{"axis", s_.one_in(8) ? -2 : -1}});
    if (s_.one_in(3)) p = s_.op("Where", {s_.op("IsNaN", {p}), s_.filled(s_.one_in(5) ? 1 : 0, p), p});
    ValueId y = s_.reshape(s_.op("MatMul", {p, stacked(v)}), {batch_, heads_, rows_, width_});
    if (!s_.one_in(3)) {
      y = s_.transpose(y, s_.pick<Ints>({{0, 2, 1, 3}, {0, 2, 1, 3}, {2, 0, 1, 3}, {0, 3, 2, 1}}));
      y = s_.reshape(y, {s_.type(y).dim(0), s_.type(y).dim(1), s_.type(y).dim(2) * s_.type(y).dim(3)});
      if (s_.one_in(2)) y = layer(y, 2);
    }
    s_.output(y);
  }

 private:
  ValueId scaled(ValueId x) {
    if (!s_.one_in(3)) return x;
    return s_.op(s_.pick({"Mul", "Div"}), {x, s_.one_in(6) ? s_.weight({s_.type(x).dim(-1).size()}) : s_.weight({})});
  }

  ValueId layer(ValueId x, std::int64_t width) {
    const ValueId y = s_.op("MatMul", {x, s_.weight({s_.type(x).dim(-1).size(), width})});
    return s_.one_in(4) ? y : s_.add(y, s_.weight({width}));
  }

  /// Operands that are inputs. The keys and the values may be copies of fewer heads.
  std::array<ValueId, 3> given() {
    const auto repeated = [&] {
      const ValueId x = s_.op("Unsqueeze", {s_.data({batch_, groups_, keys_, width_})}, {{"axes", Ints{2}}});
      return s_.reshape(s_.op("Expand", {x}, {{"shape", Ints{batch_, groups_, copies_, keys_, width_}}}),
                        {batch_, heads_, keys_, width_});
    };
    const ValueId q = s_.data({batch_, heads_, rows_, width_});
    if (copies_ == 1)
      return {q, s_.data({batch_, s_.one_in(6) ? 1 : heads_, width_, keys_}), s_.data({batch_, heads_, keys_, width_})};
    const ValueId k = s_.transpose(scaled(repeated()), {0, 1, 3, 2});
    return {q, k, repeated()};
  }

  /// Operands that three layers make of rows, or one layer for all three.
  std::array<ValueId, 3> projected() {
    const bool is_self = !s_.one_in(3), is_sequence_first = s_.one_in(4);
    if (is_self) keys_ = rows_;
    const auto rows_of = [&](std::int64_t count) {
      return s_.data(is_sequence_first ? Ints{count, batch_, 2} : Ints{batch_, count, 2});
    };
    const ValueId x = rows_of(rows_), context = is_self ? x : rows_of(keys_);
    const std::int64_t all = heads_ * width_;
    const auto by_head = [&](ValueId y) {
      const bool is_mixed_up = s_.one_in(12);
      y = s_.reshape(
          y, {s_.type(y).dim(0), s_.type(y).dim(1), is_mixed_up ? width_ : heads_, is_mixed_up ? heads_ : width_});
      if (is_mixed_up) y = s_.transpose(y, {0, 1, 3, 2});
      return s_.transpose(y, is_sequence_first ? Ints{1, 2, 0, 3} : Ints{0, 2, 1, 3});
    };
    std::vector<ValueId> parts;
    if (is_self && s_.one_in(2)) {
      parts = s_.split(layer(x, 3 * all), 2, {all, all, all});
      if (s_.one_in(2)) std::swap(parts[0], parts[2]);
    } else {
      parts = {scaled(layer(x, all)), layer(context, all), scaled(layer(context, all))};
    }
    for (ValueId& part : parts) part = by_head(part);
    if (s_.one_in(8)) s_.output(parts[s_.between(1, 2)]);
    return {parts[0], s_.transpose(parts[1], {0, 1, 3, 2}), parts[2]};
  }

  ValueId masked(ValueId p) {
    if (s_.one_in(4)) {
      const std::int64_t seen = s_.pick({0, 0, 0, 1});
      std::vector<float> mask(rows_ * keys_);
      for (std::int64_t at = 0; at < rows_ * keys_; ++at) mask[at] = at % keys_ > at / keys_ + seen ? -INFINITY : 0;
      return s_.add(p, s_.constant(Tensor::of(s_.type(p).dtype, {rows_, keys_}, mask)));
    }
    for (std::int64_t count = s_.pick({0, 1, 1, 2}); count > 0; --count) {
      const Ints dims =
          s_.one_in(2) ? Ints{rows_, keys_} : Ints{batch_, s_.one_in(4) ? heads_ : 1, s_.one_in(4) ? 1 : rows_, keys_};
      if (s_.one_in(8)) {
        const ValueId is_hidden = s_.op("Less", {s_.data(dims), s_.filled(-1, p)});
        p = s_.op("Where", {is_hidden, s_.filled(s_.one_in(4) ? -3 : -INFINITY, p), p});
      } else {
        p = s_.add(p, s_.one_in(3) ? s_.weight(dims) : s_.data(dims));
      }
    }
    return p;
  }

  Sketch& s_;
  std::int64_t batch_ = s_.between(1, 2), groups_ = s_.between(1, 2), copies_ = s_.pick({1, 1, 1, 2}),
               heads_ = groups_ * copies_, rows_ = s_.between(1, 3), keys_ = s_.between(1, 3),
               width_ = s_.between(1, 2);
};

}  // namespace

void sample_attention(Sketch& s) { AttentionSampler(s).draw(); }

}  // namespace equigraph
