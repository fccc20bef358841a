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

/// Our own flags, in the words of the providers that have options for them. The user's options come first.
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

/// The providers that are built in do not name their device, so the machine's GPUs and its processor stand for it.
std::string machine_name() {
  std::set<std::string> names;
  std::error_code none;
  for (const auto& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", none)) {
    std::ifstream information(gpu.path() / "information");
    if (std::string label, name; information >> label >> std::ws && std::getline(information, name)) names.insert(name);
  }
  return names.empty() ? processor_name() : fmt::format("{} with {}", processor_name(), fmt::join(names, ", "));
}

Model one_convolution() {
  Model model{Graph(13)};
  Builder b(model.graph);
  const ValueId image = b.input("x", {DataType::f32, {1, 8, 4, 4}});
  b.output(b.op("Conv", {image, b.filled(0.5, image, {8, 8, 1, 1})}));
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

class ProviderTarget : public Target {
 public:
  ProviderTarget(Runtime& host, Stage& stage, const Provider& provider, int threads)
      : runtime_(host.on(provider)), stage_(stage), threads_(threads) {
    std::string settings = threads_text(threads);
    for (const auto& [key, value] : provider.options) settings += fmt::format(", {}={}", key, value);
    const std::string& name = runtime_.provider_name();
    identity_ = {"provider", runtime_.device().empty() ? machine_name() : runtime_.device(),
                 fmt::format("ONNX Runtime {}", runtime_.version()),
                 fmt::format("{}, {}", short_provider_name(name), settings),
                 fmt::format("ONNX Runtime's {} provider", name.substr(0, short_provider_name(name).size()))};
    // The runtime lists the providers that it was built with. Only a run shows that one works.
    std::vector<Session> probe;
    probe.push_back(open_small(one_convolution()));
    round_trip_ = time_in_turns(probe)[0];
    has_taken_a_node_ = !takes_nothing(probe[0]);
    small_loads_.clear();  // The first load also started the device.
  }

  const TargetIdentity& identity() const override { return identity_; }
  bool has_own_kernels() const override { return true; }
  bool keeps_layout_between_convolutions() const override { return false; }
  bool loads_slowly() const override {
    return !kept_.empty() || (small_loads_.size() > 1 && Seconds(median(small_loads_)) > slow_small_load);
  }

  std::vector<Kernel> lower(const Model& model) override {
    Session session = open_small(model);
    return kernels_of(model, session);
  }

  KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& /*wanted*/) override {
    return profile(models).value().times;
  }

  std::optional<Profile> profile(std::span<const Model* const> models) override {
    Profile profile{.times = {{fallback.signature, round_trip_}}};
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
    constexpr std::size_t most_kept = 3;
    const Version version{model, fs::last_write_time(model)};
    if (const auto found = std::ranges::find(kept_, version, &Kept::first); found != kept_.end()) {
      std::rotate(kept_.begin(), found, found + 1);
      return SessionExecutable::for_each(kept_[0].second, feeds);
    }
    const Instant start = now();
    const auto session = std::make_shared<Session>(open(model));
    // One that cannot find its device may say nothing and take no node. So may one that runs only quantized models.
    if (!std::exchange(has_taken_a_node_, true) && takes_nothing(*session)) {
      fail<DeviceError>("{} ({}) leaves every node to the CPU, even a plain convolution; {}", identity_.executor,
                        identity_.settings, advice_on_setup);
    }
    auto loaded = SessionExecutable::for_each(session, feeds);
    const Instant opened = now();
    const Micros first = loaded[0]->time(1);  // A provider may compile only once it has seen the sizes.
    if (opened - start + first > slow_load && opened - start + first - loaded[0]->time(1) > slow_load) {
      kept_.emplace_front(version, session);
      kept_.resize(std::min(kept_.size(), most_kept));
    }
    return loaded;
  }

 private:
  using Version = std::pair<fs::path, fs::file_time_type>;
  using Kept = std::pair<Version, std::shared_ptr<Session>>;
  /// A node that is left to the CPU makes the device wait, which a window shows less of than a model does. So it is
  /// charged the time of a trip to the device, on top of the window's own.
  inline static const Kernel fallback{"a node on the CPU", "Fallback to the CPU"};

  Session open(const fs::path& model) { return runtime_.open(model, {.level = Level::all, .threads = threads_}); }

  Session open_small(const Model& model) {
    const Instant start = now();
    Session session = open(*stage_.write(model, Weights::placeholder));
    session.bind(draw_feed(model.graph));
    session.time(1);
    small_loads_.push_back((now() - start).count());
    return session;
  }

  static std::vector<Kernel> kernels_of(const Model& model, Session& session) {
    std::vector<Kernel> kernels{{fmt::format("graph {:016x}", fingerprint(model.graph)), "The provider's graph"}};
    kernels.resize(1 + session.placement().value_or(Placement{}).left_to_cpu, fallback);
    return kernels;
  }

  Runtime runtime_;
  Stage& stage_;
  int threads_;
  TargetIdentity identity_;
  Micros round_trip_{};
  bool has_taken_a_node_ = false;
  std::vector<double> small_loads_;  ///< In seconds.
  std::deque<Kept> kept_;            ///< The one that was last used comes first.
};

}  // namespace

std::unique_ptr<Target> make_provider_target(Runtime& runtime, Stage& stage, const RunOptions& options) try {
  return std::make_unique<ProviderTarget>(runtime, stage, provider_for(options), options.threads);
} catch (const WorkerKilled&) {
  throw;
} catch (const DeviceError& error) {
  const bool is_there = runtime.has_provider(options.provider) || !options.provider_library.empty();
  fail<DeviceError>("the provider '{}' does not load on ONNX Runtime {}: {}; {}", options.provider, runtime.version(),
                    error.what(),
                    is_there ? advice_on_setup
                             : "name a libonnxruntime.so that has it with --ort-library, or its plug-in with "
                               "--provider-library");
}

}  // namespace equigraph
