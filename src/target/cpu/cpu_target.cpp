#include "target/cpu/cpu_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "check/feed.h"
#include "onnx/import.h"
#include "ops/builder.h"
#include "target/session_executable.h"
#include "target/statistics.h"

namespace equigraph {
namespace {

/// Quick graphs get many runs. Slow ones, which noise moves less, get few, and so do graphs that are far apart.
bool is_enough(std::size_t rounds, Seconds elapsed, const std::vector<Micros>& fastest) {
  const double apart = rounds > 0 ? std::ranges::max(fastest) / std::ranges::min(fastest) : 1,
               seconds = elapsed.count();
  if (seconds > 1 || (seconds > 0.1 && apart > 2)) return rounds >= 1;
  if (seconds > 0.15 || (seconds > 0.03 && apart > 1.25)) return rounds >= 2;
  if (seconds > 0.08 || (seconds > 0.005 && apart > 1.25)) return rounds >= 3;
  return rounds >= (seconds > 0.015 ? 6 : 14);
}

/// The runtime names a node that it rewrote after the node or value that it came from, with a suffix.
std::string origin_of(std::string name, const Graph& graph) {
  while (!name.empty() && !graph.find(name))
    name.resize(name.find_last_of("_/") == std::string::npos ? 0 : name.find_last_of("_/"));
  return name;
}

/// A session with its profiler on, and what the runtime made of each node.
class Probe {
 public:
  Probe(Runtime& runtime, Stage& stage, const Model& model, const Feed& feed, int threads,
        Weights weights = Weights::placeholder)
      : saved_(stage.reserve()),
        session_(runtime.open(*stage.write(model, weights),
                              {.level = Level::all,
                               .threads = threads,
                               .save_optimized = *saved_,
                               .profile_prefix = *saved_,
                               .config = {{"session.optimized_model_external_initializers_file_name",
                                           saved_->filename().string() + ".data"}},
                               .is_scratch = weights == Weights::placeholder})) {
    session_.bind(feed);
    const Graph lowered = import_onnx(*saved_, {.keep_spelling = true}).graph;
    for (const NodeId id : lowered.sorted()) {
      const Node& node = lowered[id];
      std::string signature = fmt::format("{}.{}({})", node.domain, node.op_type, to_text(node.attributes));
      for (const ValueId input : node.inputs)
        signature += input != no_value && lowered[input].constant ? lowered[input].type.text() : "_";
      std::string origin = origin_of(node.name, model.graph);
      if (origin.empty() && node.output() != no_value) origin = origin_of(lowered[node.output()].name, model.graph);
      kernels_[node.name] = {std::move(signature), node.op_type, origin};
    }
  }

  Micros run() { return session_.time(1); }

  /// Every run of a kernel so far, in order. The nodes inside control flow are counted with the node that holds them.
  std::vector<std::pair<Kernel, Micros>> finish() {
    std::vector<std::pair<Kernel, Micros>> runs;
    for (const KernelRun& run : session_.profile()) {
      const auto kernel = kernels_.find(run.node);
      if (kernel != kernels_.end()) runs.emplace_back(kernel->second, run.time).first.signature += run.operands;
    }
    return runs;
  }

 private:
  StagedModel saved_;
  Session session_;
  std::map<std::string, Kernel> kernels_;
};

/// What the profiler adds to the time of each node, and what a node that does next to nothing takes without it. Left
/// in, the first would make ten small nodes seem to cost as much as a small layer.
struct NodeCost {
  Micros profiling{}, least{};

  Micros corrected(Micros profiled) const { return std::max(profiled - profiling, least); }
};

Profile profile_of(std::vector<Probe>& probes, const NodeCost& node_cost) {
  const Instant start = now();
  std::vector<Micros> fastest(probes.size(), Micros::max());
  std::size_t rounds = 0;
  for (; !is_enough(rounds, now() - start, fastest); ++rounds) {
    for (std::size_t i = 0; i < probes.size(); ++i) fastest[i] = std::min(fastest[i], probes[i].run());
  }
  Profile profile;
  std::map<std::string, std::vector<double>> samples;
  for (Probe& probe : probes) {
    std::vector<Kernel>& kernels = profile.kernels.emplace_back();
    const auto runs = probe.finish();
    for (const auto& [kernel, time] : runs) {
      samples[kernel.signature].push_back(time.count());
      if (kernels.size() < runs.size() / rounds) kernels.push_back(kernel);
    }
  }
  for (auto& [signature, values] : samples)
    profile.times[signature] = node_cost.corrected(Micros(mean_of_faster_half(std::move(values))));
  return profile;
}

NodeCost measure_node_cost(Runtime& runtime, Stage& stage, int threads) {
  constexpr int nodes = 100, runs = 20;
  Model chain;
  Builder b(chain.graph);
  ValueId x = b.input("x", {DataType::f32, {1}});
  for (int node = 0; node < nodes; ++node) x = b.op("Abs", {x});
  b.output(x);
  const Feed feed = draw_feed(chain.graph);
  Session plain = runtime.open(*stage.write(chain), {.level = Level::all, .threads = threads});
  plain.bind(feed);
  Micros least = Micros::max();
  for (int run = 0; run < runs; ++run) least = std::min(least, plain.time(1) / nodes);
  std::vector<Probe> probes;
  probes.emplace_back(runtime, stage, chain, feed, threads);
  const Micros profiled = profile_of(probes, {}).times.begin()->second;
  return {std::max(profiled - least, Micros{}), least};
}

class CpuTarget : public Target {
 public:
  CpuTarget(Runtime& runtime, Stage& stage, int threads)
      : runtime_(runtime),
        stage_(stage),
        threads_(threads),
        identity_{"cpu", processor_name(), "ONNX Runtime " + runtime.version(), threads_text(threads),
                  "ONNX Runtime's CPU provider"} {}

  const TargetIdentity& identity() const override { return identity_; }

  // The shapes of the runtime's own operators are known only once it has run.
  std::vector<Kernel> lower(const Model& model) override {
    Probe probe(runtime_, stage_, model, feed_for(model.graph), threads_);
    probe.run();
    std::vector<Kernel> kernels;
    for (auto& [kernel, time] : probe.finish()) kernels.push_back(std::move(kernel));
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    return profile(models).value().times;
  }

  std::optional<Profile> profile(std::span<const Model* const> models) override {
    std::vector<Probe> probes;
    for (const Model* model : models) probes.emplace_back(runtime_, stage_, *model, feed_for(model->graph), threads_);
    return profile_of(probes, node_cost());
  }

  // The sizes inside a whole model can depend on its weights.
  std::optional<Profile> profile_on(std::span<const Model* const> models, const Feed& feed) override {
    std::vector<Probe> probes;
    for (const Model* model : models) probes.emplace_back(runtime_, stage_, *model, feed, threads_, Weights::real);
    return profile_of(probes, node_cost());
  }

  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    return std::move(load_for_each(model, {&feed, 1})[0]);
  }

  std::vector<std::unique_ptr<Executable>> load_for_each(const fs::path& model, std::span<const Feed> feeds) override {
    return SessionExecutable::for_each(
        std::make_shared<Session>(runtime_.open(model, {.level = Level::all, .threads = threads_})), feeds);
  }

 private:
  const NodeCost& node_cost() {
    if (!node_cost_) node_cost_ = measure_node_cost(runtime_, stage_, threads_);
    return *node_cost_;
  }

  /// Drawing an image takes longer than convolving it, so inputs of floats are kept, by their type.
  Feed feed_for(const Graph& graph) {
    constexpr std::size_t most_kept = 32;
    const auto key = [&](const Port& port) {
      std::string text(name_of(graph[port.value].type.dtype));
      for (const Dim& dim : graph[port.value].type.shape) text += fmt::format(" {}", dim.sample().value_or(-1));
      return text;
    };
    Feed feed;
    for (const Port& port : graph.inputs()) {
      if (const auto kept = floats_.find(key(port)); kept != floats_.end()) feed.emplace(port.name, kept->second);
    }
    if (feed.size() == graph.inputs().size()) return feed;
    if (floats_.size() > most_kept) floats_.clear();
    feed = draw_feed(graph);
    for (const Port& port : graph.inputs()) {
      const Type& type = graph[port.value].type;
      if (is_float(type.dtype) && type.has_shape && feed.contains(port.name)) floats_[key(port)] = feed[port.name];
    }
    return feed;
  }

  Runtime& runtime_;
  Stage& stage_;
  int threads_;
  TargetIdentity identity_;
  std::map<std::string, Tensor> floats_;
  std::optional<NodeCost> node_cost_;
};

}  // namespace

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "an unnamed processor";
}

std::string threads_text(int threads) {
  return threads == 0 ? fmt::format("default threads on {} processors", std::thread::hardware_concurrency())
                      : fmt::format("{} thread{}", threads, threads == 1 ? "" : "s");
}

std::unique_ptr<Target> make_cpu_target(Runtime& runtime, Stage& stage, int threads) {
  return std::make_unique<CpuTarget>(runtime, stage, threads);
}

}  // namespace equigraph
