// Each operator's launches against ONNX Runtime, over seeded attributes and shapes.

#include <fmt/ranges.h>

#include <algorithm>
#include <random>

#include "check/feed.h"
#include "cuda/devices.h"
#include "ops/op.h"
#include "target/cuda/image.h"

namespace equigraph::testing {
namespace {

constexpr int trials = 30;

class Draw {
 public:
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % (high - low + 1));
  }
  Ints several(std::int64_t count, std::int64_t low, std::int64_t high) {
    Ints values(count);
    std::ranges::generate(values, [&] { return between(low, high); });
    return values;
  }
  std::string one_of(const std::vector<std::string>& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  std::string float_type() { return one_of({"float", "float", "float16"}); }
  std::string any_type() { return one_of({"float", "float16", "int64", "uint8"}); }
  /// Some extents divide by 16, so that copies move wide units.
  Ints shape(std::int64_t least_rank = 1) {
    Ints dims = several(between(least_rank, 4), 1, 6);
    if (between(0, 2) == 0) dims.back() *= 8;
    return dims;
  }
  /// A shape that broadcasts to `dims`.
  Ints part_of(Ints dims) {
    dims.erase(dims.begin(), dims.begin() + between(0, std::ssize(dims) / 2));
    for (std::int64_t& extent : dims) extent = between(0, 2) == 0 ? 1 : extent;
    return dims;
  }
  Ints order(std::int64_t rank) {
    Ints axes = iota(rank);
    std::ranges::shuffle(axes, random_);
    return axes;
  }

 private:
  std::mt19937 random_;
};

Ints operator+(Ints a, const Ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

std::string tensor(const std::string& type, const Ints& dims) {
  return dims.empty() ? type : fmt::format("{}{}", type, dims);
}

std::string constant(const std::string& name, const Ints& values, const std::optional<Ints>& dims = std::nullopt) {
  return fmt::format("{} = Constant<value = {} {{{}}}>()", name,
                     tensor("int64", dims.value_or(Ints{std::ssize(values)})), fmt::join(values, ","));
}

/// A model with the inputs `a`, `b` and so on, whose body computes `y`.
std::string model(const std::string& type, const std::vector<Ints>& inputs, const std::string& body) {
  std::vector<std::string> declared;
  for (const Ints& dims : inputs)
    declared.push_back(fmt::format("{} {}", tensor(type, dims), static_cast<char>('a' + declared.size())));
  return fmt::format("({}) => (y) {{ {} }}", fmt::join(declared, ", "), body);
}

TEST_P(OnEachDevice, Convolutions) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    const std::int64_t rank = draw.between(1, 3), groups = draw.between(1, 3), channels = draw.between(1, 3);
    const std::int64_t filters = groups * draw.between(1, 3);
    const Ints before = draw.several(rank, 0, 2), pads = before + (trial % 2 ? before : draw.several(rank, 0, 2));
    const Ints x = Ints{draw.between(1, 2), groups * channels} + draw.several(rank, 5, 9);
    EXPECT_TRUE(
        agrees(model(draw.float_type(), {x, Ints{filters, channels} + draw.several(rank, 1, 3), {filters}},
                     fmt::format("y = Conv<group={}, pads={}, strides={}, dilations={}>(a, b{})", groups, pads,
                                 draw.several(rank, 1, 3), draw.several(rank, 1, 2), draw.one_of({"", ", c"})))));
  }
}

TEST_P(OnEachDevice, TransposedConvolutions) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const std::int64_t rank = draw.between(1, 3), groups = draw.between(1, 3), filters = draw.between(1, 3);
    const std::int64_t channels = groups * draw.between(1, 3);
    const Ints before = draw.several(rank, 0, 2), pads = before + (trial % 2 ? before : draw.several(rank, 0, 2));
    const Ints strides = draw.several(rank, 1, 3), x = Ints{draw.between(1, 2), channels} + draw.several(rank, 5, 7);
    Ints extra;
    for (const std::int64_t stride : strides) extra.push_back(draw.between(0, stride - 1));
    EXPECT_TRUE(agrees(
        model(draw.float_type(), {x, Ints{channels, filters} + draw.several(rank, 1, 3), {groups * filters}},
              fmt::format("y = ConvTranspose<group={}, pads={}, strides={}, dilations={}, output_padding={}>(a, b{})",
                          groups, pads, strides, draw.several(rank, 1, 2), extra, draw.one_of({"", ", c"})))));
  }
  for (const char* size : {R"(auto_pad="SAME_UPPER")", R"(auto_pad="SAME_LOWER")", "output_shape=[8,11]"}) {
    EXPECT_TRUE(agrees(
        model("float", {{1, 2, 4, 5}, {2, 3, 3, 4}}, fmt::format("y = ConvTranspose<strides=[2,2], {}>(a, b)", size))));
  }
}

TEST_P(OnEachDevice, Pools) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    const std::int64_t rank = draw.between(1, 3);
    const Ints before = draw.several(rank, 0, 1), pads = before + (trial % 2 ? before : draw.several(rank, 0, 1));
    const std::string op = draw.one_of({"MaxPool<ceil_mode=0", "MaxPool<ceil_mode=1", "AveragePool<ceil_mode=0",
                                        "AveragePool<ceil_mode=1", "AveragePool<count_include_pad=1"});
    EXPECT_TRUE(agrees(model(draw.float_type(), {Ints{2, 3} + draw.several(rank, 4, 9)},
                             fmt::format("y = {}, kernel_shape={}, pads={}, strides={}>(a)", op,
                                         draw.several(rank, 2, 3), pads, draw.several(rank, 1, 3)))));
  }
  EXPECT_TRUE(agrees(model("float", {{1, 2, 9, 8}}, "y = MaxPool<kernel_shape=[2,3], dilations=[3,2]>(a)")));
  for (const Ints& dims : {Ints{2, 3, 5}, Ints{1, 4, 7, 6}, Ints{2, 2, 3, 4, 5}}) {
    EXPECT_TRUE(agrees(model("float", {dims}, "y = GlobalAveragePool(a)")));
    EXPECT_TRUE(agrees(model("float", {dims}, "y = GlobalMaxPool(a)")));
  }
}

TEST_P(OnEachDevice, BatchedAndBroadcastProducts) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    const Ints batch = draw.several(draw.between(0, 3), 1, 3), sides = draw.several(3, 1, 9);
    const Ints a = trial % 7 == 0 ? Ints{sides[1]} : draw.part_of(batch) + Ints{sides[0], sides[1]};
    const Ints b = trial % 5 == 0 ? Ints{sides[1]} : draw.part_of(batch) + Ints{sides[1], sides[2]};
    EXPECT_TRUE(agrees(model(draw.float_type(), {a, b}, "y = MatMul(a, b)")));
  }
}

TEST_P(OnEachDevice, FusedProducts) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Ints batch = draw.several(draw.between(1, 2), 1, 3), sides = draw.several(3, 1, 9),
               flags = draw.several(4, 0, 1);
    const auto stored = [&](int side) {
      const std::int64_t rows = sides[side + flags[side]], columns = sides[side + 1 - flags[side]];
      return flags[2 + side] ? Ints{rows} + batch + Ints{columns} : batch + Ints{rows, columns};
    };
    EXPECT_TRUE(
        agrees(model("float", {stored(0), stored(1)},
                     fmt::format("y = com.microsoft.FusedMatMul<alpha=0.5, transA={}, transB={}, transBatchA={}, "
                                 "transBatchB={}>(a, b)",
                                 flags[0], flags[1], flags[2], flags[3]))));
  }
}

TEST_P(OnEachDevice, Gemms) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    const Ints sides = draw.several(3, 1, 6), flags = draw.several(2, 0, 1);
    const Ints a{sides[flags[0]], sides[1 - flags[0]]}, b{sides[1 + flags[1]], sides[2 - flags[1]]};
    EXPECT_TRUE(agrees(model(draw.float_type(), {a, b, draw.part_of({sides[0], sides[2]})},
                             fmt::format("y = Gemm<transA={}, transB={}, alpha={}, beta={}>(a, b{})", flags[0],
                                         flags[1], draw.one_of({"1.0", "0.5"}), draw.one_of({"1.0", "1.0", "2.0"}),
                                         draw.one_of({"", ", c", ", c"})))));
  }
}

TEST_P(OnEachDevice, Attention) {
  // For a row that is masked out whole, older runtimes give NaNs and newer ones zeros.
  const std::string guard = "zero = Constant<value = float {0.0}>() n = IsNaN(t) y = Where(n, zero, t)";
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const std::int64_t batch = draw.between(1, 2), groups = draw.between(1, 3), heads = groups * draw.between(1, 2);
    const std::int64_t length = draw.between(1, 4), keys = draw.between(1, 5), width = draw.between(1, 4);
    const auto stack = [&](std::int64_t count, std::int64_t rows) {
      return trial % 2 ? Ints{batch, count, rows, width} : Ints{batch, rows, count * width};
    };
    const std::string counts = trial % 2 ? "" : fmt::format(", q_num_heads={}, kv_num_heads={}", heads, groups);
    const std::string mask = draw.one_of({"", ", d", ", hides"});
    EXPECT_TRUE(agrees(
        model(
            "float", {stack(heads, length), stack(groups, keys), stack(groups, keys), {batch, 1, length, keys}},
            fmt::format("r = Relu(d) hides = Log(r) t = Attention<is_causal={}{}{}>(a, b, c{}) {}",
                        mask.empty() ? draw.between(0, 1) : 0, draw.one_of({"", ", scale=0.7"}), counts, mask, guard)),
        23));
  }
  const std::vector<Ints> rows{{2, 4, 6}, {2, 4, 6}, {2, 4, 6}, {1, 3, 4, 4}};
  EXPECT_TRUE(agrees(model("float", rows,
                           "m = Transpose<perm=[0,1,3,2]>(d) p = LessOrEqual(d, m) "
                           "y = Attention<q_num_heads=3, kv_num_heads=3>(a, b, c, p)"),
                     23));
  EXPECT_TRUE(
      agrees(model("float16", rows, "y = Attention<q_num_heads=3, kv_num_heads=3, scale=0.5>(a, b, c, d)"), 23));
  for (const char* rest : {", scale=1.0>(a, b, c)", ", unidirectional=1>(a, b, c)", R"(>(a, b, c, "", "", d))"})
    EXPECT_TRUE(agrees(model("float", rows, fmt::format("y = com.microsoft.MultiHeadAttention<num_heads=3{}", rest))));
}

TEST_P(OnEachDevice, AttentionWithLengthsOrProjections) {
  EXPECT_TRUE(agrees(model("float", {{2, 4, 6}, {2, 4, 6}, {2, 4, 6}, {1, 3, 4, 4}},
                           R"(n = Constant<value=int32[2] {4, 2}>()
                              y = com.microsoft.MultiHeadAttention<num_heads=3, scale=0.5>(a, b, c, "", n, d))")));
  for (const char* rest : {">(a, b, c)", ", unidirectional=1>(a, b, c)", R"(>(a, b, c, "", "", d))"}) {
    EXPECT_TRUE(agrees(model("float", {{2, 4, 5}, {5, 18}, {18}, {2, 1, 4, 4}},
                             fmt::format("y = com.microsoft.Attention<num_heads=3, scale=0.5{}", rest))));
  }
}

TEST_P(OnEachDevice, FusedConv) {
  for (const char* operands : {"a, b", "a, b, c", "a, b, c, d"}) {
    EXPECT_TRUE(agrees(model("float", {{2, 3, 5, 4}, {2, 3, 3, 1}, {2}, {2, 2, 3, 4}},
                             fmt::format(R"(y = com.microsoft.FusedConv<activation="Relu">({}))", operands))));
  }
}

TEST_P(OnEachDevice, FunctionsOfOneOperand) {
  for (const char* op : {"Neg",
                         "ThresholdedRelu",
                         "Abs",
                         "Relu",
                         "Floor",
                         "Ceil",
                         "Reciprocal",
                         "Sqrt",
                         "Exp",
                         "Log",
                         "Tanh",
                         "Sin",
                         "Cos",
                         "Erf",
                         "Sigmoid",
                         "Softplus",
                         "Elu<alpha=0.7>",
                         "LeakyRelu",
                         "HardSigmoid<alpha=0.4>",
                         "HardSwish",
                         "Gelu",
                         R"(Gelu<approximate="tanh">)",
                         "com.microsoft.Gelu",
                         "com.microsoft.FastGelu",
                         "com.microsoft.QuickGelu",
                         "Dropout",
                         "Identity"}) {
    EXPECT_TRUE(agrees(model("float", {{3, 701}}, fmt::format("y = {}(a)", op)), 20));
  }
  EXPECT_TRUE(agrees(model("float", {{50}}, "r = Sqrt(a) y = IsNaN(r)")));
  EXPECT_TRUE(agrees(model("float", {{50}}, "y = Clip<min=-0.5, max=0.25>(a)"), 10));
  EXPECT_TRUE(agrees(model("float", {{50}, {}}, "y = Clip(a, b)")));
}

TEST_P(OnEachDevice, FunctionsThatBroadcast) {
  Draw draw;
  for (const char* body :
       {"y = Add(a, b)", "y = Sub(a, b)", "y = Mul(a, b)", "y = Max(a, b, c)", "y = Min(a, b, c)", "y = Equal(a, b)",
        "y = Greater(a, b)", "y = LessOrEqual(a, b)", "y = GreaterOrEqual(a, b)", "p = Less(a, b) y = Where(p, b, c)",
        "p = Less(a, b) y = Not(p)", "p = Less(a, b) q = Less(b, c) y = And(p, q)",
        "p = Less(a, b) q = Less(c, b) y = Or(p, q)", "p = Less(a, b) q = Less(b, c) y = Xor(p, q)"}) {
    for (const char* type : {"float", "float16", "int64", "int32"}) {
      const Ints dims = draw.shape();
      EXPECT_TRUE(agrees(model(type, {draw.part_of(dims), draw.part_of(dims), draw.part_of(dims)}, body)));
    }
  }
  for (const char* body : {"y = Div(a, b)", "y = Sum(a, b, a)", "p = Abs(a) y = Pow(p, b)", "y = PRelu(a, b)",
                           "y = com.microsoft.BiasGelu(a, b)", "y = com.microsoft.FastGelu(a, b)"}) {
    EXPECT_TRUE(agrees(model("float", {{2, 3, 5}, {5}}, body)));
  }
  EXPECT_TRUE(agrees(model("float", {{9}}, constant("n", {3}) + " y = Pow(a, n)")));
  EXPECT_TRUE(
      agrees(model("int64", {{4}},
                   constant("n", {-7, 9, (1LL << 60) + 1, 5}) + constant(" d", {2}) + " s = Add(a, n) y = Div(s, d)")));
}

TEST_P(OnEachDevice, Casts) {
  for (const char* from : {"float", "float16", "int64", "int32", "int8", "uint8", "bool"}) {
    for (const int to : {1, 3, 6, 7, 9, 10})
      EXPECT_TRUE(agrees(model(from, {{40}}, fmt::format("y = Cast<to={}>(a)", to))));
  }
}

TEST_P(OnEachDevice, StridedCopies) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Ints dims = draw.shape();
    const auto rank = std::ssize(dims);
    const std::string type = draw.any_type();
    EXPECT_TRUE(agrees(model(type, {dims}, fmt::format("y = Transpose<perm={}>(a)", draw.order(rank)))));
    EXPECT_TRUE(agrees(model(type, {draw.part_of(dims)}, constant("s", dims) + " y = Expand(a, s)")));
    EXPECT_TRUE(agrees(model(type, {dims}, constant("r", draw.several(rank, 1, 3)) + " y = Tile(a, r)")));
    const std::int64_t axis = draw.between(0, rank - 1), step = trial % 3 == 0 ? -draw.between(1, 2) : trial % 3;
    const std::int64_t low = draw.between(0, dims[axis] / 2), high = draw.between(dims[axis] / 2, dims[axis] + 1);
    EXPECT_TRUE(agrees(
        model(type, {dims},
              fmt::format("{} {} {} {} y = Slice(a, s, e, x, t)", constant("s", {step > 0 ? low : high}),
                          constant("e", {step > 0 ? high : low}), constant("x", {axis}), constant("t", {step})))));
  }
}

TEST_P(OnEachDevice, ConcatAndSplit) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    Ints dims = draw.shape();
    const std::int64_t axis = draw.between(0, std::ssize(dims) - 1);
    const Ints parts = draw.several(trial % 10 == 0 ? 70 : draw.between(2, 4), trial % 4 == 0 ? 0 : 1, 4);
    dims[axis] = std::accumulate(parts.begin(), parts.end(), std::int64_t{0});
    const Ints order = draw.order(std::ssize(parts));
    EXPECT_TRUE(
        agrees(model(draw.any_type(), {dims},
                     fmt::format("{} p{} = Split<axis={}>(a, s) y = Concat<axis={}>(p{}, a)", constant("s", parts),
                                 fmt::join(iota(std::ssize(parts)), ", p"), axis, axis, fmt::join(order, ", p")))));
  }
}

TEST_P(OnEachDevice, Gathers) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Ints dims = draw.shape(2);
    const std::int64_t axis = draw.between(0, std::ssize(dims) - 1), least = std::ranges::min(dims);
    const auto gather = [&](const std::string& op, const Ints& shape, std::int64_t extent) {
      return model(
          draw.any_type(), {dims},
          fmt::format("{} y = {}(a, i)", constant("i", draw.several(product(shape), -extent, extent - 1), shape), op));
    };
    EXPECT_TRUE(
        agrees(gather(fmt::format("Gather<axis={}>", axis), draw.several(draw.between(0, 2), 1, 3), dims[axis])));
    Ints picks = dims;
    picks[axis] = 3;
    EXPECT_TRUE(agrees(gather(fmt::format("GatherElements<axis={}>", axis), picks, dims[axis])));
    const std::int64_t shared = draw.between(0, 1), depth = draw.between(1, std::ssize(dims) - shared);
    EXPECT_TRUE(agrees(gather(fmt::format("GatherND<batch_dims={}>", shared),
                              Ints(dims.begin(), dims.begin() + shared) + Ints{2, 3, depth}, least)));
  }
}

TEST_P(OnEachDevice, Pads) {
  Draw draw;
  for (int trial = 0; trial < trials; ++trial) {
    const Ints dims = draw.several(draw.between(1, 4), 3, 6);
    const std::string mode = draw.one_of({"constant", "constant", "edge", "reflect", "wrap"});
    const Ints pads = draw.several(2 * std::ssize(dims), mode == "constant" ? -1 : 0, 2);
    EXPECT_TRUE(agrees(model("float", {dims},
                             fmt::format(R"({} v = Constant<value = float {{1.5}}>() y = Pad<mode="{}">(a, p, v))",
                                         constant("p", pads), mode)),
                       19));
  }
}

TEST_P(OnEachDevice, Resizes) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    const std::string operand = trial % 2 ? constant("s", Ints{1, 2} + draw.several(2, 1, 12))
                                          : fmt::format("s = Constant<value_floats = [1.0, 1.0, {}, 2.0]>()",
                                                        draw.one_of({"0.6", "1.5", "3.0"}));
    EXPECT_TRUE(agrees(model(
        "float", {Ints{1, 2} + draw.several(2, 2, 7)},
        fmt::format(R"({} y = Resize<mode="{}", coordinate_transformation_mode="{}", nearest_mode="{}">(a, "", {}))",
                    operand, draw.one_of({"nearest", "linear"}),
                    draw.one_of({"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}),
                    draw.one_of({"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}),
                    trial % 2 ? R"("", s)" : "s"))));
  }
  const std::string scales = "s = Constant<value = float[4] {1.0, 1.0, 2.0, 3.0}>()";
  EXPECT_TRUE(agrees(model("float", {{1, 2, 3, 4}}, scales + " y = Upsample(a, s)"), 9));
  for (const char* type : {"float", "float16"}) {
    EXPECT_TRUE(agrees(
        model(type, {{1, 2, 3, 4}},
              scales + R"( y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, "", s))")));
  }
  EXPECT_TRUE(agrees(model("float", {{1, 2, 3, 4}}, scales + R"( y = Resize<mode="linear">(a, s))"), 10));
}

TEST_P(OnEachDevice, ReductionsAndSoftmax) {
  Draw draw;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    Ints dims = draw.shape(), axes = draw.order(std::ssize(dims));
    if (trial % 4 == 0) dims[axes[0]] = 700;  // Long enough for a whole block.
    axes.resize(draw.between(1, std::ssize(dims)));
    EXPECT_TRUE(agrees(model(draw.one_of({"float", "float16", "int64"}), {dims},
                             fmt::format("{} y = Reduce{}<keepdims={}>(a, x)", constant("x", axes),
                                         draw.one_of({"Sum", "Mean", "Max", "Min"}), draw.between(0, 1))),
                       18));
    EXPECT_TRUE(agrees(
        model(draw.float_type(), {dims}, fmt::format("y = {}Softmax<axis={}>(a)", draw.one_of({"", "Log"}), axes[0])),
        trial % 3 == 0 ? 11 : 13));
  }
}

TEST_P(OnEachDevice, Normalizations) {
  for (const char* type : {"float", "float16"}) {
    for (const std::int64_t width : {5, 300}) {
      const std::vector<Ints> rows{{2, 3, width}, {width}, {width}, {1, 3, width}, {width}};
      for (const char* body : {"y = LayerNormalization(a, b, c)", "y = LayerNormalization<epsilon=0.1>(a, b)",
                               "y = RMSNormalization(a, b)", "y = SimplifiedLayerNormalization(a, b)",
                               "y = com.microsoft.SkipLayerNormalization(a, d, b, c, e)",
                               "y = com.microsoft.SkipSimplifiedLayerNormalization(a, d, b)",
                               "n, m, v, s = com.microsoft.SkipLayerNormalization(a, d, b) y = Mul(n, s)"}) {
        EXPECT_TRUE(agrees(model(type, rows, body), 23));
      }
    }
    const std::vector<Ints> planes{{2, 7, 4, 5}, {7}, {7}, {7}, {7}};
    for (const char* body : {"v = Abs(e) y = BatchNormalization<epsilon=0.1>(a, b, c, d, v)",
                             "y = InstanceNormalization(a, b, c)", "y = LRN<size=5, alpha=0.5, bias=2.0>(a)"}) {
      EXPECT_TRUE(agrees(model(type, planes, body)));
    }
  }
  EXPECT_TRUE(agrees(model("float", {{1, 3, 9}, {3}, {3}}, "y = InstanceNormalization<epsilon=0.1>(a, b, c)")));
  EXPECT_TRUE(agrees(model("float", {{2, 3, 4}, {3, 4}}, "y = LayerNormalization<axis=1>(a, b)")));
}

// The CPU provider has none of these, so it runs what each stands for.
TEST_P(OnEachDevice, OperatorsOfTheCudaProviderAlone) {
  const auto expect_same = [&](const std::vector<Ints>& inputs, const std::string& fused, const std::string& plain) {
    for (const char* type : {"float", "float16"}) {
      const Model reference = parse(model(type, inputs, plain), 11), tested = parse(model(type, inputs, fused), 11);
      const Feed feed = draw_feed(reference.graph);
      const Outputs got = cuda::LoadedPlan(device(), cuda::make_plan(tested.graph, tested.graph), feed, {}).run();
      const Difference found = difference(run(reference, feed), got);
      EXPECT_TRUE(found.agrees()) << type << " " << fused << ": " << found.cause;
    }
  };
  for (const std::int64_t width : {5, 700}) {
    for (const auto& [bias, axis, is_inner] : {std::tuple{Ints{2, 1, 1, width}, 3, 1},
                                               {Ints{4, width}, 3, 0},
                                               {Ints{2, 1, 4, width}, 2, 1},
                                               {Ints{2, 3, 4, width}, 3, 0}}) {
      expect_same({{2, 3, 4, width}, bias},
                  fmt::format("y = com.microsoft.BiasSoftmax<axis={}, is_inner_broadcast={}>(a, b)", axis, is_inner),
                  fmt::format("s = Add(a, b) y = Softmax<axis={}>(s)", axis));
    }
  }
  expect_same({{3, 9}, {3, 9}}, "y = com.microsoft.SwiGLU<activation_alpha=2.0, activation_beta=0.5>(a, b)",
              R"(t = Add(a, a) s = Sigmoid(t) g = Mul(a, s) zero = Sub(a, a) half = Sigmoid(zero) u = Add(b, half)
                 y = Mul(g, u))");
  expect_same({{3, 9}}, "h = MemcpyToHost(a) n = Neg(h) y = MemcpyFromHost(n)", "y = Neg(a)");
}

TEST_P(OnEachDevice, SizesComputedAtRunTime) {
  EXPECT_TRUE(agrees(R"((float[batch,length,6] x) => (y) {
    s = Shape(x) one = Constant<value = int64 {1}>() zero = Constant<value = int64 {0}>()
    length = Gather(s, one) r = Range(zero, length, one) f = Cast<to=1>(r)
    last = Constant<value_ints = [1]>() column = Unsqueeze(f, last)
    ones = ConstantOfShape<value = float[1] {1.5}>(s) sum = Sum(x, column, ones)
    g = com.microsoft.Gelu(sum) all = Size(g) front = Constant<value_ints = [0]>() flat = Unsqueeze(all, front)
    y = Reshape(g, flat) })"));
}

TEST_P(OnEachDevice, MixedPrecision) {
  EXPECT_TRUE(agrees(R"((float[1,4,6,6] x, float[4,4,3,3] w, float[4] wb) => (y) {
    h = Cast<to=10>(x) hw = Cast<to=10>(w) c = Conv(h, hw) r = Relu(c)
    f = Cast<to=1>(r) s = Add(f, wb) y = Cast<to=10>(s) })"));
}

}  // namespace
}  // namespace equigraph::testing
