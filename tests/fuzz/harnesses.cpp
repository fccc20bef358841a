#include "fuzz/harnesses.h"

#include "driver/inputs.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "plan/plan.h"
#include "render/selector.h"
#include "rewrite/text/load.h"
#include "verify/trial.h"
#include "workload/npy.h"

namespace equigraph::testing {
namespace {

fs::path file_with(std::string_view bytes, const char* name = "input") {
  static const ScratchFolder folder;
  fs::remove(folder.path() / name);  // Writing over a file waits for the disk.
  write_file(folder.path() / name, bytes);
  return folder.path() / name;
}

/// A user's rules go straight to the verifier, so a few of its instances are tried too.
void read_rules(std::string_view bytes) {
  for (const Rule& rule : parse_rules(bytes, "input")) {
    for (const int seed : {0, 1, 2}) {
      Draw draw(seed, DataType::f32, Draw::Values::generic);
      try {
        draw.sample(rule);
      } catch (const IllFormed&) {
        continue;
      }
      for (const Rewritten& after : apply_everywhere(rule, draw.graph()))
        compare(draw.graph(), after, draw.feed(), Arithmetic::exact);
    }
  }
}

void replay_plan(std::string_view bytes) {
  static const Replayer replay(import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[2,3] x) => (float[3,2] y) { t = Transpose(x) y = Relu(t) })"),
                               builtin_rules(), INT64_MAX);
  fit_plan(read_plan(file_with(bytes), builtin_rules(), replay.original().graph), replay);
}

void read_shape(std::string_view bytes) {
  const auto [name, dims] = parse_input_shape(std::string(bytes));
  import_onnx_text(R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[n,3,h,w] x) => (y) { p = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x) y = Flatten(p) })",
                   {{{name, dims}}});
}

void read_array(std::string_view bytes) {
  const Tensor array = read_npy(file_with(bytes));
  if (is_computable(array.dtype()) && std::ssize(array.values<double>()) != array.count())
    throw std::logic_error("the elements do not fill the shape");
}

void read_selector(std::string_view bytes) {
  NodeSelector(std::string(bytes))
      .matches({"stem/conv", "Conv", "", {{"group", 1}, {"pads", Ints{1, 1}}}, {}, {{"y"}}});
}

void clean_model(std::string_view bytes) {
  const Model model = import_onnx(file_with(bytes));
  constexpr std::int64_t slack_bytes = 1 << 20;
  const Replayer replay(model, builtin_rules(), model.graph.weight_bytes() + slack_bytes);
  export_onnx(replay({}).model, file_with("", "output"));
}

std::string array_file(const std::string& header, std::size_t data_bytes) {
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, '\1');
}

}  // namespace

const std::map<std::string, Harness>& harnesses() {
  static const std::map<std::string, Harness> all{
      {"rules",
       {read_rules,
        {"version 1 rule a [cleanup, any-type]: Transpose(Transpose(x, perm=p), perm=q) => Transpose(x, perm=p)",
         "rule a: MatMul(x, a), MatMul(x, b) => Split(MatMul(x, Concat(a, b, axis=-1)), axis=-1) if rank(a) == 2",
         "rule a: Split(x, axis=i, split=[m, n])[0] => Slice(x, [0], [m], [i], [1]) if m * 2 - 1 >= dim(x, 0)",
         "rule a: Conv(x, w, group=1, strides=[1, 1], pads=[1, 1, 1, 1], **r) => Conv(x, w, **r) if constant(w)",
         "rule a: MaxPool(Pad(x, pads=p, value=0.5), kernel_shape=[2]) => AveragePool(x, kernel_shape=[2])",
         "rule a: Reshape(Expand(x, [2, 1]), s) => Reshape(x, shape(x)) if moderate(x) and nested(x, x)",
         "rule a: Gather(Unsqueeze(x, [0]), i, axis=1) => ReduceSum(Squeeze(x, [0]), inverse([0]), keepdims=0)",
         R"(rule a: Where(Less(x, 2), Cast(x, to=1), Gemm(x, x)) => Gelu(Pow(x, 2), approximate="tanh"))"}}},
      {"plan",
       {replay_plan,
        {R"({"format_version": 1, "steps": [{"rule": "relu-before-transpose", "at": "y", "variant": ""}]})",
         R"({"format_version": 2, "steps": [{"rule": "relu-before-transpose", "anchor": "t", "made": "Relu0"}]})"}}},
      {"shape", {read_shape, {"x:1,3,224,224", "x:1x3x8x8", "x:[2, 3, 4, 5]"}}},
      {"npy",
       {read_array,
        {array_file("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", 8),
         array_file("{'descr': '<i8', 'fortran_order': True, 'shape': (2, 1), }", 16)}}},
      {"selector", {read_selector, {"Conv", "op=C* name=*conv pads=[1,1] group=1"}}},
      {"model", {clean_model, {}}},  // scripts/fuzz generates models.
  };
  return all;
}

}  // namespace equigraph::testing
