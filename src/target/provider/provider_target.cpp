#include "target/provider/provider_target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <fstream>

#include "check/feed.h"
#include "ops/builder.h"
#include "runtime/provider_name.h"
#include "support/fail.h"
#include "target/cpu/cpu_target.h"
#include "target/fingerprint.h"
#include "target/provider/transfers.h"
#include "target/session_executable.h"
#include "target/statistics.h"

namespace equigraph {
namespace {

/// A provider that takes this long to load a few nodes is building an engine for them.
constexpr Seconds slow_small_load{1};
/// A whole model that took this long to load is kept for the next time that it is asked for.
constexpr Seconds slow_load{4};

constexpr const char* advice_on_setup =
    "check its options, and that its device, driver and libraries are there and on LD_LIBRARY_PATH";

/// For a provider that does not name its device, the machine's GPUs and its processor stand for it.
std::string machine_name() {
  std::set<std::string> names;
  std::error_code none;
  for (const auto& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", none)) {
    std::ifstream information(gpu.path() / "information");
    if (std::string label, name; information >> label >> std::ws && std::getline(information, name)) names.insert(name);
  }
  return names.empty() ? processor_name() : fmt::format("{} with {}", processor_name(), fmt::join(names, ", "));
}

/// On CUDA the convolution goes to cuDNN. Only the product shows that the runtime's own kernels run on this GPU.
Model probe_model() {
  Model model{Graph(13)};
  Builder b(model.graph);
  const ValueId image = b.input("x", {DataType::f32, {1, 8, 4, 4}});
  b.output(b.op("Mul", {b.op("Conv", {image, b.filled(0.5, image, {8, 8, 1, 1})}), image}));
  return model;
}

bool takes_nothing(Session& session) {
  const auto placement = session.placement();
  return placement && placement->taken == 0 && placement->left_to_cpu > 0;
}

/// Takes turns between the sessions, until their times are good enough to compare.
std::vector<Micros> time_in_turns(std::vector<Session>& sessions) {
  constexpr Micros shortest_turn{1000};
  constexpr Seconds enough{0.06};
  constexpr int fewest_rounds = 4, most_rounds = 24;
  std::vector<int> runs;
  for (Session& session : sessions) {
    session.time(1);  // A provider compiles, or chooses its algorithms, in the first run.
    runs.push_back(static_cast<int>(std::clamp(shortest_turn / session.time(1), 1.0, 100.0)));
  }
  std::vector<std::vector<double>> samples(sessions.size());
  const Instant end = now() + enough;
  for (int round = 0; round < fewest_rounds || (round < most_rounds && now() < end); ++round) {
    for (std::size_t i = 0; i < sessions.size(); ++i) samples[i].push_back(sessions[i].time(runs[i]).count());
  }
  std::vector<Micros> times;
  for (auto& values : samples) times.emplace_back(mean_of_faster_half(std::move(values)));
  return times;
}

std::string remedy_for(const std::string& error, const Runtime& runtime, const RunOptions& options) {
  if (!runtime.has_provider(options.provider) && options.provider_library.empty())
    return "name a libonnxruntime.so that has it with --ort-library, or its plug-in with --provider-library";
  if (error.find("no kernel image") != std::string::npos)
    return "this build has no machine code for the GPU, so name one that has with --ort-library";
  if (error.find("libnvinfer.so.10") != std::string::npos) {
    return "it needs TensorRT 10, so install 'tensorrt-cu13-libs<11', or 'tensorrt-cu12-libs<11' for CUDA 12, and put "
           "its folder tensorrt_libs on LD_LIBRARY_PATH";
  }
  return advice_on_setup;
}

class ProviderTarget : public Target {
 public:
  ProviderTarget(Runtime& host, Stage& stage, const Provider& provider, int threads)
      : runtime_(host.on(provider)), stage_(stage), threads_(threads), replays_(provider.replays_runs()) {
    std::string settings = threads_text(threads);
    for (const auto& [key, value] : provider.options) settings += fmt::format(", {}={}", key, value);
    const std::string& name = runtime_.provider_name();
    identity_ = {"provider", runtime_.device().empty() ? machine_name() : runtime_.device(),
                 fmt::format("ONNX Runtime {}", runtime_.version()),
                 fmt::format("{}, {}", short_provider_name(name), settings),
                 fmt::format("ONNX Runtime's {} provider", name.substr(0, short_provider_name(name).size()))};
    identity_.lowering = "with transfers";
    std::vector<Session> probe;
    probe.push_back(run_probe());
    round_trip_ = time_in_turns(probe)[0];
    has_taken_a_node_ = !takes_nothing(probe[0]);
    has_own_memory_ = probe[0].placement().value_or(Placement{}).on_host.empty();
  }

  const TargetIdentity& identity() const override { return identity_; }
  std::vector<KnownProvider> estimated_providers() const override {
    if (short_provider_name(runtime_.provider_name()) != "cuda") return {};
    return {cuda_provider_of(runtime_.version())};
  }
  bool has_own_kernels() const override { return true; }
  bool keeps_layout_between_convolutions() const override { return false; }
  bool loads_slowly() const override {
    return has_loaded_slowly_ || (small_loads_.size() > 1 && Seconds(median(small_loads_)) > slow_small_load);
  }

  std::vector<Kernel> lower(const Model& model) override {
    Session session = open_small(model);
    return kernels_of(model, session);
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    return profile(models).value().times;
  }

  std::optional<Profile> profile(std::span<const Model* const> models) override {
    Profile profile{.times = {{transfer_kernel.signature, round_trip_}}};
    std::vector<Session> sessions;
    for (const Model* model : models)
      profile.kernels.push_back(kernels_of(*model, sessions.emplace_back(open_small(*model))));
    const std::vector<Micros> times = time_in_turns(sessions);
    for (std::size_t i = 0; i < times.size(); ++i) profile.times[profile.kernels[i][0].signature] = times[i];
    return profile;
  }

  /// The provider does not say where in a model its time goes.
  std::optional<Profile> profile_on(std::span<const Model* const> models, const Feed& /*feed*/) override {
    return Profile{std::vector<std::vector<Kernel>>(models.size()), {}};
  }

  std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) override {
    return std::move(load_for_each(model, {&feed, 1})[0]);
  }

  std::vector<std::unique_ptr<Executable>> load_for_each(const fs::path& model, std::span<const Feed> feeds) override {
    constexpr std::size_t most_kept_models = 3;
    recover();
    std::vector<std::unique_ptr<Executable>> loaded;
    const std::size_t feeds_per_session = replays_ ? 1 : feeds.size();
    for (std::size_t first = 0; first < feeds.size(); first += feeds_per_session)
      std::ranges::move(load_in_one_session(model, feeds.subspan(first, feeds_per_session)),
                        std::back_inserter(loaded));
    kept_.resize(std::min(kept_.size(), most_kept_models * (replays_ ? feeds.size() : 1)));
    return loaded;
  }

 private:
  struct Version {
    fs::path model;
    fs::file_time_type written;
    Feed recorded;  ///< The one feed of a session that replays its runs.
    bool operator==(const Version&) const = default;
  };
  using Kept = std::pair<Version, std::shared_ptr<Session>>;

  Session open(const fs::path& model, bool is_profiled = false) {
    return runtime_.open(model, {.level = Level::all,
                                 .threads = threads_,
                                 .profile_prefix = is_profiled ? stage_.folder() / "transfers" : fs::path()});
  }

  Session run_once(const Model& model, bool is_profiled) {
    Session session = open(*stage_.write(model, Weights::placeholder), is_profiled);
    session.bind(draw_feed(model.graph));
    session.time(1);
    return session;
  }

  /// The runtime lists the providers that it was built with. Only a run shows that one works.
  Session run_probe() { return run_once(probe_model(), false); }

  /// A model that ends the runtime's process takes all sessions with it. The probe tells a bad model from a bad device,
  /// and pays for starting the device, which would otherwise pass for a slow load.
  void recover() try {
    std::erase_if(kept_, [](const Kept& kept) { return !kept.second->is_alive(); });
    if (runtime_.revive()) run_probe();
  } catch (const RuntimeFailure& failure) {
    fail<DeviceError>("the device is lost: {} fails in a new process too: {}", identity_.executor, failure.what());
  }

  Session open_small(const Model& model) {
    recover();
    const Instant start = now();
    Session session = run_once(model, has_own_memory_);
    small_loads_.push_back((now() - start).count());
    return session;
  }

  /// For a session from `open_small`. Its profile shows the copies even where the provider compiles the rest, and
  /// reading it turns the profiler off.
  std::vector<Kernel> kernels_of(const Model& model, Session& session) const {
    std::vector<Kernel> kernels{{fmt::format("graph {:016x}", fingerprint(model.graph)), "The provider's graph"}};
    if (!has_own_memory_) return kernels;
    const auto inner = std::ranges::count_if(session.profile(), is_transfer, &KernelRun::op_type);
    const int outer = transfers_at_edges(model.graph, session.placement().value_or(Placement{}));
    kernels.resize(1 + inner + outer, transfer_kernel);
    return kernels;
  }

  std::vector<std::unique_ptr<Executable>> load_in_one_session(const fs::path& model, std::span<const Feed> feeds) {
    Version wanted{model, fs::last_write_time(model), replays_ ? feeds[0] : Feed{}};
    std::vector<std::unique_ptr<Executable>> loaded;
    if (const auto found = std::ranges::find(kept_, wanted, &Kept::first); found != kept_.end()) {
      std::rotate(kept_.begin(), found, found + 1);
      if (!replays_) return SessionExecutable::for_each(kept_[0].second, feeds);
      loaded.push_back(std::make_unique<SessionExecutable>(kept_[0].second, 0));
      return loaded;
    }
    const Instant start = now();
    const auto session = std::make_shared<Session>(open(model));
    // One that cannot find its device may say nothing and take no node. So may one that runs only quantized models.
    if (!std::exchange(has_taken_a_node_, true) && takes_nothing(*session)) {
      fail<DeviceError>("{} ({}) leaves every node to the CPU, even a plain convolution; {}", identity_.executor,
                        identity_.settings, advice_on_setup);
    }
    loaded = SessionExecutable::for_each(session, feeds);
    const Instant opened = now();
    const Micros first = loaded[0]->time(1);  // A provider may compile only once it has seen the sizes.
    if (opened - start + first > slow_load && opened - start + first - loaded[0]->time(1) > slow_load) {
      kept_.emplace_front(std::move(wanted), session);
      has_loaded_slowly_ = true;
    }
    return loaded;
  }

  Runtime runtime_;
  Stage& stage_;
  int threads_;
  bool replays_;
  TargetIdentity identity_;
  Micros round_trip_{};
  bool has_taken_a_node_ = false, has_own_memory_ = false, has_loaded_slowly_ = false;
  std::vector<double> small_loads_;  ///< In seconds.
  std::deque<Kept> kept_;            ///< The one that was last used comes first.
};

}  // namespace

Provider provider_for(const RunOptions& options) {
  Provider provider{options.provider, options.provider_options, options.provider_library};
  const std::string name = short_provider_name(options.provider);
  if (name == "cuda" || name == "tensorrt") provider.options.emplace("device_id", std::to_string(options.device));
  if (name == "cuda") provider.options.emplace("use_tf32", options.tf32 ? "1" : "0");
  if (name == "cuda" && options.cuda_graph) provider.options.emplace("enable_cuda_graph", "1");
  if (name == "tensorrt" && options.cuda_graph) provider.options.emplace("trt_cuda_graph_enable", "1");
  if (name == "openvino" && options.threads > 0)
    provider.options.emplace("num_of_threads", std::to_string(options.threads));
  return provider;
}

std::unique_ptr<Target> make_provider_target(Runtime& runtime, Stage& stage, const RunOptions& options) try {
  return std::make_unique<ProviderTarget>(runtime, stage, provider_for(options), options.threads);
} catch (const WorkerKilled&) {
  throw;
} catch (const DeviceError& error) {
  fail<DeviceError>("the provider '{}' does not load on ONNX Runtime {}: {}; {}", options.provider, runtime.version(),
                    error.what(), remedy_for(error.what(), runtime, options));
}

}  // namespace equigraph
