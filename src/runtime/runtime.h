#pragma once

// All use of ONNX Runtime. It runs in a child process with a memory cap, so that its crashes are ordinary errors here.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "equigraph/error.h"
#include "ir/tensor.h"
#include "support/time.h"

namespace equigraph {

/// ONNX Runtime refused a model, failed on it, crashed, or lost its device. The `Runtime` stays usable; open sessions
/// may not.
class RuntimeFailure : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// Something outside ended the child process, such as a shortage of memory. This says nothing about the model.
class WorkerKilled : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// An execution provider, as the user names and configures it.
struct Provider {
  std::string name;  ///< Like `cuda` or `OpenVINOExecutionProvider`, in any case.
  std::map<std::string, std::string> options{};
  fs::path library{};  ///< For a plug-in.

  /// Whether its options make it record a session's first run, on the buffers of that run, and replay it.
  bool replays_runs() const;
  /// How long one call to it may take.
  Seconds patience() const;
};

/// How much of the runtime's own optimizer is on.
enum class Level : std::uint8_t { none, extended, all };

struct SessionOptions {
  Level level = Level::none;
  int threads = 0;                              ///< 0 is the runtime's own choice.
  fs::path save_optimized{};                    ///< Where to write the graph that the runtime will run.
  fs::path profile_prefix{};                    ///< Turns the profiler on.
  std::map<std::string, std::string> config{};  ///< The runtime's session configuration entries.
  /// It shares its memory with the scratch sessions before and after it, until another kind is opened. Fresh pages
  /// would slow its first runs.
  bool is_scratch = false;
};

/// One output of a model: a tensor, or the tensors inside a sequence, map or optional, in order.
struct Output {
  std::string name;
  std::vector<Tensor> parts;
};
using Outputs = std::vector<Output>;

/// One execution of one node of the runtime's optimized graph.
struct KernelRun {
  std::string node, op_type;
  std::string operands;  ///< The types and shapes of its inputs and outputs.
  Micros time;
  std::int64_t output_bytes = 0;
};

/// How many nodes of a model its provider runs, and how many it leaves to the CPU.
struct Placement {
  int taken = 0, left_to_cpu = 0;
  std::vector<std::string> on_host{};  ///< The inputs and outputs that are in the host's memory.
};

class Worker;

/// A loaded model. Every method throws `RuntimeFailure`.
class Session {
 public:
  Session(std::shared_ptr<Worker> worker, int id) : worker_(std::move(worker)), id_(id) {}
  Session(Session&&) = default;
  Session& operator=(Session&&) = delete;
  ~Session();

  /// False once its process has ended, through this model or another.
  bool is_alive() const;
  /// Sets the inputs of later runs. A session holds several feeds, each in a slot. On a provider they are copied to the
  /// device once. If the provider replays runs, a session takes one feed in its life.
  void bind(const Feed& feed, int slot = 0);
  Outputs run(int slot = 0);
  Outputs run(const Feed& feed) { return bind(feed), run(); }
  /// For inputs that may keep the model busy without end. A run that takes longer fails, and takes the session with it.
  Outputs run(const Feed& feed, Seconds patience);
  /// The mean time of `runs` runs in a row. On a provider, the outputs stay on the device.
  Micros time(int runs, int slot = 0);
  /// Nothing without a provider, or if the runtime is too old to say.
  std::optional<Placement> placement();
  /// Every kernel run so far, in order. Ends profiling.
  std::vector<KernelRun> profile();

 private:
  Outputs outputs_of(int slot, std::optional<Seconds> patience);

  std::shared_ptr<Worker> worker_;
  int id_;
};

/// Not for use by several threads at once.
class Runtime {
 public:
  /// An empty `library` is the default one. Throws `InputError` if the file is not ONNX Runtime.
  explicit Runtime(fs::path library = {}, std::int64_t model_bytes = 0);

  /// The same library in a process of its own, whose sessions run on `provider`. That process has no memory cap,
  /// because device drivers map more than any cap allows. Throws `DeviceError` if the provider does not load.
  Runtime on(Provider provider) const;

  const std::string& version() const { return version_; }
  /// Whether the library was built with this provider, which may still fail to load.
  bool has_provider(const std::string& name) const;
  /// The full name of the provider that sessions run on, and what it says of its device, which may be nothing.
  const std::string& provider_name() const { return provider_name_; }
  const std::string& device() const { return device_; }
  Session open(const fs::path& model, const SessionOptions& options = {});
  /// Starts a new process if the last one crashed or lost its device, as `open` does, and says whether it did.
  bool revive();

 private:
  void start();

  fs::path library_;
  std::int64_t memory_cap_;
  std::optional<Provider> provider_;
  std::shared_ptr<Worker> worker_;
  std::string version_, provider_name_, device_;
  std::vector<std::string> providers_;
};

}  // namespace equigraph
