// Attention with dynamic axes, which the verifier's instances do not have.

#include <fmt/format.h>

#include "check/feed.h"
#include "support/rewriting.h"

namespace equigraph::testing {
namespace {

/// One layer of an encoder. `masking` makes the scores `a` of `s` and `mask`.
Model encoder(const std::string& masking, const std::string& guard = "g = Identity(p)") {
  return parse(
      fmt::format(R"((float[batch,length,4] x, int64[batch,length] mask, float[4,12] w, float[12] wb) => (float[] y) {{
    heads = Constant<value_ints=[0,0,3,2,2]>()  rows = Constant<value_ints=[0,0,4]>()  axes = Constant<value_ints=[1,2]>()
    zero = Constant<value_float=0.0>()  one = Constant<value_float=1.0>()  lowest = Constant<value_float=-3.4028235e38>()
    hidden = Log(zero)  i0 = Constant<value_int=0>()  i1 = Constant<value_int=1>()  i2 = Constant<value_int=2>()
    all0 = MatMul(x, w)  all1 = Add(all0, wb)  all2 = Reshape(all1, heads)  all = Transpose<perm=[2,0,3,1,4]>(all2)
    q = Gather(all, i0)  k0 = Gather(all, i1)  v = Gather(all, i2)  k = Transpose<perm=[0,1,3,2]>(k0)
    s = MatMul(q, k)  m = Unsqueeze(mask, axes)  {}  p = Softmax(a)  {}
    o = MatMul(g, v)  t = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(t, rows) }})",
                  masking, guard),
      23);
}

Feed feed_with(const Model& model, const Ints& dims, const Ints& mask) {
  Feed feed = draw_feed_at(model.graph, {{"batch", 2}, {"length", 3}}).value();
  feed["mask"] = Tensor::of(DataType::i64, dims, mask);
  return feed;
}

TEST(FusedAttention, TakesAnyPaddingAndAMaskThatIsBroadcast) {
  const std::string guard = "n = IsNaN(p)  g = Where(n, zero, p)";
  const std::string added = "f = Cast<to=1>(m)  d = Sub(one, f)  b = Mul(d, lowest)  a = Add(s, b)",
                    filled = "c = Equal(m, i0)  a = Where(c, lowest, s)",
                    infinite = "c = Cast<to=9>(m)  b = Where(c, zero, hidden)  a = Add(s, b)";
  const std::string filled_twice =
                        "c = Equal(m, i0)  e = Less(m, i1)  f = Where(e, lowest, s)  a = Where(c, lowest, f)",
                    by_token = "c = Equal(m, i2)  b = Where(c, hidden, zero)  a = Add(s, b)";
  const std::vector<std::pair<Ints, Ints>> masks{{{2, 3}, {1, 1, 0, 0, 1, 1}},
                                                 {{2, 3}, {2, 2, 2, 1, 0, 1}},
                                                 {{2, 3}, {0, 0, 0, 1, 0, 1}},
                                                 {{1, 3}, {0, 1, 1}},
                                                 {{2, 1}, {1, 0}}};
  for (const Model& model : {encoder(added), encoder(filled), encoder(infinite), encoder(infinite, guard),
                             encoder(filled_twice), encoder(by_token, guard)}) {
    for (const auto& [rule, variant] : {std::pair("contrib-attention", "packed"),
                                        {"contrib-attention", ""},
                                        {"fuse-attention", ""},
                                        {"fuse-attention", "cached"}}) {
      const Model fused = rewritten(cleaned(model), rule, variant).value();
      EXPECT_EQ(op_types(fused.graph).find("Softmax"), std::string::npos);
      for (const auto& [dims, mask] : masks) {
        const Feed feed = feed_with(model, dims, mask);
        EXPECT_EQ(difference(run(model, feed), run(fused, feed)).cause, "") << to_text(fused.graph);
      }
    }
  }
}

TEST(FusedAttention, RefusesAMaskWithMoreSequencesThanTheData) {
  const Model model = encoder("f = Cast<to=1>(m)  a = Add(s, f)");
  const Model fused = rewritten(cleaned(model), "contrib-attention", "packed").value();
  Feed feed = draw_feed_at(model.graph, {{"batch", 1}, {"length", 3}}).value();
  feed["mask"] = Tensor::of(DataType::i64, {2, 3}, Ints(6, 1));
  EXPECT_THROW(run(fused, feed), RuntimeFailure);
}

/// A step of a decoder. Query `i` sees the keys up to `i + past + shift`.
Model causal(int shift) {
  return parse(fmt::format(R"((float[1,2,n,2] q, float[1,2,t,2] k0, float[1,2,t,2] v) => (float[] y) {{
    zero = Constant<value_float=0.0>()  hidden = Log(zero)  i0 = Constant<value_int=0>()  i1 = Constant<value_int=1>()
    i2 = Constant<value_int=2>()  shift = Constant<value_int={}>()  last = Constant<value_ints=[1]>()
    qs = Shape(q)  ks = Shape(k0)  count = Gather(qs, i2)  total = Gather(ks, i2)
    keys = Range(i0, total, i1)  r0 = Range(i0, count, i1)  r1 = Add(r0, shift)  queries = Unsqueeze(r1, last)
    c = LessOrEqual(keys, queries)  b = Where(c, zero, hidden)  k = Transpose<perm=[0,1,3,2]>(k0)
    s = MatMul(q, k)  a = Add(s, b)  p = Softmax(a)  nan = IsNaN(p)  g = Where(nan, zero, p)  y = MatMul(g, v) }})",
                           shift),
               23);
}

TEST(FusedAttention, NeedsNoGuardWhereEveryQuerySeesTheFirstKey) {
  EXPECT_EQ(ops_after("fuse-attention", cleaned(causal(0)), "cached").find("ReduceMax"), std::string::npos);
  EXPECT_NE(ops_after("fuse-attention", cleaned(causal(-1)), "cached").find("ReduceMax"), std::string::npos);
}

TEST(FusedAttention, StatesTheLengthsWhereTheKeysMayBeUnaligned) {
  const Model fused = rewritten(cleaned(causal(0)), "contrib-attention", "cached").value();
  for (const NodeId id : fused.graph.sorted()) {
    if (fused.graph[id].op_type == "MultiHeadAttention") return [&] { EXPECT_EQ(fused.graph[id].inputs.size(), 5); }();
  }
  FAIL() << "nothing was fused";
}

TEST(FusedAttention, PreparesOneMaskForAllTheLayers) {
  const Model model = parse(R"((float[n,2,t,2] x, float[n,1,1,t] m) => (float[] y) {
    k1 = Transpose<perm=[0,1,3,2]>(x)  s1 = MatMul(x, k1)  a1 = Add(s1, m)  p1 = Softmax(a1)  o = MatMul(p1, x)  h = Tanh(o)
    k2 = Transpose<perm=[0,1,3,2]>(h)  s2 = MatMul(h, k2)  a2 = Add(m, s2)  p2 = Softmax(a2)  y = MatMul(p2, h) })");
  const std::string ops = ops_after("contrib-attention", model);
  EXPECT_EQ(ops.find("Softmax"), std::string::npos);
  EXPECT_NE(ops.find("Expand"), std::string::npos);
  EXPECT_EQ(ops.find("Expand"), ops.rfind("Expand"));
}

}  // namespace
}  // namespace equigraph::testing
