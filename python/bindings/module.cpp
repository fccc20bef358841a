// equigraph._core: the C++ API as it is. python/equigraph/_api.py adds keywords, models in memory and arrays.

#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "any_text.h"
#include "call.h"
#include "cli/text.h"
#include "equigraph/bench.h"
#include "equigraph/compare.h"
#include "equigraph/optimize.h"
#include "equigraph/render.h"
#include "equigraph/rules.h"

namespace equigraph::python {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using namespace nb::literals;

void bind_errors(nb::module_& module) {
  const auto define = [&](const char* name, nb::handle bases, const char* doc) {
    const nb::handle type =
        PyErr_NewExceptionWithDoc(fmt::format("equigraph._core.{}", name).c_str(), doc, bases.ptr(), nullptr);
    module.attr(name) = type;
    return type;
  };
  const nb::handle error = define("Error", PyExc_Exception, "The base of Equigraph's exceptions.");
  static const nb::handle input_error =
      define("InputError", nb::make_tuple(error, nb::handle(PyExc_ValueError)),
             "A model, rule file or option is at fault. The message names the cause. Nothing was written.");
  static const nb::handle device_error =
      define("DeviceError", error, "The device or ONNX Runtime failed. Nothing was written.");
  static const nb::handle not_met = define(
      "RequirementNotMet", error, "The result does not meet `require_check` or `min_speedup`. No model was written.");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    const auto raise = [](nb::handle type, const std::exception& cause) {
      PyErr_SetObject(type.ptr(), nb::cast(std::string(cause.what())).ptr());
    };
    try {
      std::rethrow_exception(thrown);
    } catch (const InputError& cause) {
      raise(input_error, cause);
    } catch (const fs::filesystem_error& cause) {
      raise(input_error, cause);
    } catch (const RequirementNotMet& cause) {
      raise(not_met, cause);
    } catch (const Error& cause) {
      raise(device_error, cause);
    }
  });
}

/// In Python, an axis has a size or a pair of them.
using AxisValue = std::variant<std::int64_t, std::pair<std::int64_t, std::int64_t>>;
using AxisValues = std::vector<std::map<std::string, AxisValue>>;

AxisValues axes_of(const RunOptions& options) {
  AxisValues all;
  for (const auto& axes : options.axes) {
    auto& values = all.emplace_back();
    for (const auto& [name, sizes] : axes) values[name] = std::pair(sizes.low, sizes.high);
  }
  return all;
}

void set_axes(RunOptions& options, const AxisValues& all) {
  options.axes.clear();
  for (const auto& values : all) {
    auto& axes = options.axes.emplace_back();
    for (const auto& [name, value] : values)
      axes[name] =
          value.index() == 0 ? AxisSizes(std::get<0>(value)) : std::make_from_tuple<AxisSizes>(std::get<1>(value));
  }
}

void bind_options(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def_rw("target", &RunOptions::target)
      .def_rw("ort_library", &RunOptions::ort_library)
      .def_rw("threads", &RunOptions::threads)
      .def_rw("device", &RunOptions::device)
      .def_prop_rw(
          "no_tf32", [](const RunOptions& options) { return !options.tf32; },
          [](RunOptions& options, bool off) { options.tf32 = !off; })
      .def_rw("cuda_graph", &RunOptions::cuda_graph)
      .def_rw("provider", &RunOptions::provider)
      .def_rw("provider_options", &RunOptions::provider_options)
      .def_rw("provider_library", &RunOptions::provider_library)
      .def_prop_rw("axes", axes_of, set_axes)
      .def_prop_rw(
          "input_shapes",
          [](const RunOptions& options) -> std::vector<ShapeSets::value_type> { return options.input_shapes; },
          [](RunOptions& options, std::vector<ShapeSets::value_type> sets) { options.input_shapes = std::move(sets); })
      .def_rw("inputs", &RunOptions::inputs)
      .def_rw("rtol", &RunOptions::rtol)
      .def_rw("atol", &RunOptions::atol);
  nb::class_<OptimizeOptions, RunOptions>(module, "OptimizeOptions")
      .def(nb::init<>())
      .def_rw("time_budget", &OptimizeOptions::time_budget)
      .def_rw("portable", &OptimizeOptions::portable)
      .def_rw("max_size_growth", &OptimizeOptions::max_size_growth)
      .def_rw("rules", &OptimizeOptions::rules)
      .def_rw("skip_rules", &OptimizeOptions::skip_rules)
      .def_rw("plan", &OptimizeOptions::plan)
      .def_rw("save_plan", &OptimizeOptions::save_plan)
      .def_rw("cache", &OptimizeOptions::cache)
      .def_rw("json", &OptimizeOptions::json)
      .def_rw("report", &OptimizeOptions::report)
      .def_rw("opset", &OptimizeOptions::opset)
      .def_rw("fast_math", &OptimizeOptions::fast_math)
      .def_rw("freeze_weights", &OptimizeOptions::freeze_weights)
      .def_rw("max_error", &OptimizeOptions::max_error)
      .def_rw("assume_vnni", &OptimizeOptions::assume_vnni)
      .def_rw("allow_contrib", &OptimizeOptions::allow_contrib)
      .def_rw("require_check", &OptimizeOptions::require_check)
      .def_rw("min_speedup", &OptimizeOptions::min_speedup);
  nb::class_<BenchOptions, RunOptions>(module, "BenchOptions")
      .def(nb::init<>())
      .def_rw("time_budget", &BenchOptions::time_budget)
      .def_rw("per_kernel", &BenchOptions::per_kernel)
      .def_rw("json", &BenchOptions::json);
  nb::class_<CompareOptions, RunOptions>(module, "CompareOptions")
      .def(nb::init<>())
      .def_rw("against", &CompareOptions::against)
      .def_rw("per_node", &CompareOptions::per_node)
      .def_rw("save_node", &CompareOptions::save_node);
  nb::class_<RenderOptions>(module, "RenderOptions").def(nb::init<>()).def_rw("max_nodes", &RenderOptions::max_nodes);
  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(nb::init<>())
      .def_rw("only", &VerifyOptions::only)
      .def_rw("effort", &VerifyOptions::effort);
}

/// A read-only class, which prints as a dataclass does.
template <class T>
nb::class_<T> record(nb::handle scope, const char* name, const char* doc) {
  return nb::class_<T>(scope, name, doc).def("__repr__", [name](nb::handle self) {
    nb::list fields;
    for (const nb::handle key : nb::object(self.type().attr("__dict__"))) {
      if (nb::cast<std::string>(key).starts_with('_')) continue;
      const nb::object value = self.attr(key);
      if (!value.is_type()) fields.append(nb::str("{}={!r}").format(key, value));
    }
    return nb::str("{}({})").format(name, nb::str(", ").attr("join")(fields));
  });
}

void bind_comparison(nb::module_& module) {
  auto divergence = record<Divergence>(
      module, "Divergence", "The first tensor, in the second model's execution order, that differs from the first's.");
  record<Divergence::Input>(divergence, "Input", "An input of the node that computes that tensor.")
      .def_ro("name", &Divergence::Input::name)
      .def_ro("agrees", &Divergence::Input::agrees, "None if the first model has nothing to compare it with.")
      .def_ro("detail", &Divergence::Input::detail);
  divergence.def_ro("tensor", &Divergence::tensor)
      .def_ro("cause", &Divergence::cause, "How it differs, in words.")
      .def_ro("node", &Divergence::node, "What computes it in the second model.")
      .def_ro("op_type", &Divergence::op_type)
      .def_ro("attributes", &Divergence::attributes, "Like `axis=1, keepdims=0`.")
      .def_ro("former_operator", &Divergence::former_operator, "What the first model has there, if it is another.")
      .def_ro("inputs", &Divergence::inputs)
      .def_ro("only_when_fused", &Divergence::only_when_fused, "Whether it is right when its inputs are read too.")
      .def_ro("saved", &Divergence::saved, "Whether the node was written to `save_node`.");
  record<Comparison>(module, "Comparison", "What `compare` found. It is true if the two are the same.")
      .def("__bool__", [](const Comparison& comparison) { return comparison.same; })
      .def_ro("same", &Comparison::same, "Whether every output is within tolerance on every set of inputs.")
      .def_ro("checked", &Comparison::checked,
              "False if the outputs were NaN or empty on all inputs. So is `same` then.")
      .def_ro("cause", &Comparison::cause, "If not, how they differ, in words.")
      .def_ro("max_error", &Comparison::max_error, "The largest absolute error of an output.")
      .def_ro("input_sets", &Comparison::input_sets, "How many were run.")
      .def_ro("tensors", &Comparison::tensors, "How many `per_node` compared.")
      .def_ro("divergence", &Comparison::divergence, "What `per_node` found, if anything.");
}

void bind_nodes(nb::module_& module) {
  record<TensorInfo>(module, "TensorInfo", "An input or output of a node. An omitted one has no name.")
      .def_ro("name", &TensorInfo::name)
      .def_ro("dtype", &TensorInfo::dtype, "Like `float32`, or `?` if it is unknown.")
      .def_ro("shape", &TensorInfo::shape, "A dynamic extent is -1. None if even the rank is unknown.")
      .def_ro("is_weight", &TensorInfo::is_weight);
  record<NodeInfo>(module, "NodeInfo", "A node, as the `highlight` callback of `render` sees it.")
      .def_ro("name", &NodeInfo::name, "Its first output's, if it has none of its own.")
      .def_ro("op_type", &NodeInfo::op_type)
      .def_ro("domain", &NodeInfo::domain, "Empty for ONNX's own.")
      .def_ro("attributes", &NodeInfo::attributes, "With known defaults, and without tensors and subgraphs.")
      .def_ro("inputs", &NodeInfo::inputs)
      .def_ro("outputs", &NodeInfo::outputs)
      .def_prop_ro(
          "change",
          [](const NodeInfo& node) {
            return std::array{"same", "changed", "removed", "added"}.at(static_cast<std::size_t>(node.change));
          },
          "What became of it between two models: `same`, `changed`, `removed` or `added`.");
}

void bind_verdict(nb::module_& module) {
  record<RuleVerdict>(module, "RuleVerdict", "What `verify_rules` found for one rule. It is true if the rule holds.")
      .def("__bool__", [](const RuleVerdict& verdict) { return verdict.holds; })
      .def_ro("rule", &RuleVerdict::rule)
      .def_ro("verdict", &RuleVerdict::verdict, "`proved`, `checked`, `refuted` or `unknown`.")
      .def_ro("holds", &RuleVerdict::holds, "Whether it is `proved` or `checked`.")
      .def_ro("detail", &RuleVerdict::detail, "What the verdict covers, or why it is no pass, with a counterexample.")
      .def_ro("caveat", &RuleVerdict::caveat, "What a rule that holds can do to a NaN or an infinity. Usually empty.");
}

/// Calls `work` with `options`, whose lines of progress go to a Python function or None.
auto with_progress(auto options, nb::handle progress, const auto& work) {
  Call call;
  if (!progress.is_none()) options.progress = [&](const std::string& line) { call.back([&] { progress(line); }); };
  return call([&] { return work(options); });
}

std::pair<std::string, std::string> json_and_text(const auto& report) {
  return {to_json(report), cli::to_text(report)};
}

void bind_functions(nb::module_& module) {
  module.def(
      "optimize",
      [](const fs::path& input, const fs::path& output, const OptimizeOptions& given, nb::handle progress) {
        return with_progress(given, progress, [&](const auto& options) {
          return fs::is_directory(input) ? json_and_text(optimize_folder(input, output, options))
                                         : json_and_text(optimize(input, output, options));
        });
      },
      "input"_a, "output"_a, "options"_a, "progress"_a.none());
  module.def(
      "bench",
      [](const std::vector<fs::path>& models, const BenchOptions& given, nb::handle progress) {
        return with_progress(given, progress,
                             [&](const auto& options) { return json_and_text(bench(models, options)); });
      },
      "models"_a, "options"_a, "progress"_a.none());
  module.def(
      "compare",
      [](const fs::path& first, const fs::path& second, const CompareOptions& given, nb::handle progress) {
        return with_progress(given, progress, [&](const auto& options) { return compare(first, second, options); });
      },
      "first"_a, "second"_a, "options"_a, "progress"_a.none());
  module.def(
      "render",
      [](const std::vector<fs::path>& models, const fs::path& file, RenderOptions options, nb::handle highlight) {
        Call call;
        if (!highlight.is_none()) {
          options.highlight = [&](const NodeInfo& node) {
            return call.back([&] { return nb::cast<GraphvizAttributes>(highlight(NodeInfo(node))); });
          };
        }
        return call([&] { return render(models, file, options); });
      },
      "models"_a, "file"_a, "options"_a, "highlight"_a.none());
  module.def(
      "verify_rules",
      [](const std::vector<fs::path>& files, const VerifyOptions& options) {
        return Call()([&] { return verify_rules(files, options); });
      },
      "files"_a, "options"_a);
}

}  // namespace

NB_MODULE(_core, module) {
  module.attr("__version__") = EQUIGRAPH_VERSION;
  bind_errors(module);
  bind_options(module);
  bind_comparison(module);
  bind_nodes(module);
  bind_verdict(module);
  bind_functions(module);
}

}  // namespace equigraph::python
