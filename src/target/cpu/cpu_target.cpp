#include "target/cpu/cpu_target.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "check/feed.h"
#include "onnx/import.h"
#include "ops/builder.h"
#include "target/cpu/cache_sweeper.h"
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

/// Whether a kernel does so little with each weight that fetching them decides its time, as in a product with few rows.
bool is_weight_bound(std::int64_t weight_bytes, std::int64_t output_bytes) {
  constexpr std::int64_t least_bytes = 128 << 10, least_ratio = 64;
  return weight_bytes >= std::max(least_bytes, least_ratio * output_bytes);
}

bool has_weight_bound_node(const Model* model) {
  const Graph& graph = model->graph;
  return std::ranges::any_of(graph.sorted(), [&](NodeId id) {
    const ValueId weight = graph[id].input(1), output = graph[id].output();
    return weight != no_value && output != no_value && graph[weight].constant &&
           is_weight_bound(graph[weight].type.bytes(), graph[output].type.bytes());
  });
}

struct TimedKernel {
  Kernel kernel;
  Micros time;
  bool is_weight_bound;
};

/// A session with its profiler on, and what the runtime made of each node.
class Probe {
 public:
  Probe(Runtime& runtime, Stage& stage, const Model& model, const Feed& feed, int threads,
        Weights weights = Weights::placeholder)
      : source_(stage.write(model, weights)),
        saved_(stage.reserve()),
        session_(runtime.open(*source_, {.level = Level::all,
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
      std::int64_t weight_bytes = 0;
      for (const ValueId input : node.inputs) {
        const bool is_weight = input != no_value && lowered[input].constant;
        signature += is_weight ? lowered[input].type.text() : "_";
        weight_bytes += is_weight ? lowered[input].type.bytes() : 0;
      }
      std::string origin = origin_of(node.name, model.graph);
      if (origin.empty() && node.output() != no_value) origin = origin_of(lowered[node.output()].name, model.graph);
      nodes_[node.name] = {{std::move(signature), node.op_type, origin}, weight_bytes};
    }
  }

  Micros run() { return session_.time(1); }

  /// Every run of a kernel so far, in order. The nodes inside control flow are counted with the node that holds them.
  std::vector<TimedKernel> finish() {
    std::vector<TimedKernel> runs;
    for (const KernelRun& run : session_.profile()) {
      const auto node = nodes_.find(run.node);
      if (node == nodes_.end()) continue;
      runs.push_back({node->second.kernel, run.time, is_weight_bound(node->second.weight_bytes, run.output_bytes)});
      runs.back().kernel.signature += run.operands;
    }
    return runs;
  }

 private:
  struct LoweredNode {
    Kernel kernel;
    std::int64_t weight_bytes;
  };

  StagedModel source_;  ///< Older runtimes leave the weights of a body in its data file when they save.
  StagedModel saved_;
  Session session_;
  std::map<std::string, LoweredNode> nodes_;
};

/// What the profiler adds to the time of each node, and what a node that does next to nothing takes without it. Left
/// in, the first would make ten small nodes seem to cost as much as a small layer.
struct NodeCost {
  Micros profiling{}, least{};

  Micros corrected(Micros profiled) const { return std::max(profiled - profiling, least); }
};

/// With a `sweeper`, weight-bound kernels get their times from further rounds, each after a sweep. The others do not:
/// a sweep also drops their code and their operands, which a model keeps in the cache.
Profile profile_of(std::vector<Probe>& probes, const NodeCost& node_cost, CacheSweeper* sweeper = nullptr) {
  const Instant start = now();
  std::vector<Micros> fastest(probes.size(), Micros::max());
  std::size_t rounds = 0;
  for (; !is_enough(rounds, now() - start, fastest); ++rounds) {
    for (std::size_t i = 0; i < probes.size(); ++i) fastest[i] = std::min(fastest[i], probes[i].run());
  }
  const std::size_t cold_rounds = sweeper ? std::min<std::size_t>(2 * rounds, 6) : 0;
  for (std::size_t round = 0; round < cold_rounds; ++round) {
    sweeper->sweep();
    for (std::size_t i = 0; i < probes.size(); ++i) probes[(round + i) % probes.size()].run();
  }
  Profile profile;
  std::map<std::string, std::vector<double>> samples;
  for (Probe& probe : probes) {
    std::vector<Kernel>& kernels = profile.kernels.emplace_back();
    const std::vector<TimedKernel> runs = probe.finish();
    const std::size_t per_round = runs.size() / (rounds + cold_rounds);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (!sweeper || runs[i].is_weight_bound == (i >= rounds * per_round))
        samples[runs[i].kernel.signature].push_back(runs[i].time.count());
      if (i < per_round) kernels.push_back(runs[i].kernel);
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
  CpuTarget(Runtime& runtime, Stage& stage, int threads, bool streams_weights)
      : runtime_(runtime),
        stage_(stage),
        threads_(threads),
        identity_{"cpu",
                  processor_name(),
                  "ONNX Runtime " + runtime.version(),
                  threads_text(threads),
                  "ONNX Runtime's CPU provider",
                  streams_weights} {}

  const TargetIdentity& identity() const override { return identity_; }

  // The shapes of the runtime's own operators are known only once it has run.
  std::vector<Kernel> lower(const Model& model) override {
    Probe probe(runtime_, stage_, model, feed_for(model.graph), threads_);
    probe.run();
    std::vector<Kernel> kernels;
    for (TimedKernel& run : probe.finish()) kernels.push_back(std::move(run.kernel));
    return kernels;
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    return profile(models).value().times;
  }

  std::optional<Profile> profile(std::span<const Model* const> models) override {
    std::vector<Probe> probes;
    for (const Model* model : models) probes.emplace_back(runtime_, stage_, *model, feed_for(model->graph), threads_);
    if (!identity_.streams_weights || std::ranges::none_of(models, has_weight_bound_node))
      return profile_of(probes, node_cost());
    CacheSweeper sweeper(runtime_, stage_, threads_);
    return profile_of(probes, node_cost(), &sweeper);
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
    constexpr std::size_t most_bytes = 64 << 20;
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
    std::size_t kept_bytes = 0;
    for (const auto& [type, tensor] : floats_) kept_bytes += tensor.bytes().size();
    if (kept_bytes > most_bytes) floats_.clear();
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

std::unique_ptr<Target> make_cpu_target(Runtime& runtime, Stage& stage, int threads, std::int64_t model_bytes) {
  const std::int64_t cache = largest_cache_bytes();
  return std::make_unique<CpuTarget>(runtime, stage, threads, cache > 0 && model_bytes > cache);
}

}  // namespace equigraph
