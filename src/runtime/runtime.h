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

/// ONNX Runtime refused a model, failed on it, or crashed. The `Runtime` stays usable; open sessions may not.
class RuntimeFailure : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// How much of the runtime's own optimizer is on.
enum class Level : std::uint8_t { none, extended, all };

struct SessionOptions {
  Level level = Level::none;
  int threads = 0;                              ///< 0 is the runtime's own choice.
  fs::path save_optimized{};                    ///< Where to write the graph that the runtime will run.
  fs::path profile_prefix{};                    ///< Turns the profiler on.
  std::map<std::string, std::string> config{};  ///< The runtime's session configuration entries.
  /// If set, the session runs on the CUDA provider, with these provider options.
  std::optional<std::map<std::string, std::string>> cuda{};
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
};

class Worker;

/// A loaded model. Every method throws `RuntimeFailure`.
class Session {
 public:
  Session(std::shared_ptr<Worker> worker, int id) : worker_(std::move(worker)), id_(id) {}
  Session(Session&&) = default;
  Session& operator=(Session&&) = delete;
  ~Session();

  /// Sets the inputs of later runs.
  void bind(const Feed& feed);
  Outputs run();
  Outputs run(const Feed& feed) { return bind(feed), run(); }
  /// The mean time of `runs` runs in a row.
  Micros time(int runs);
  /// Every kernel run so far, in order. Ends profiling.
  std::vector<KernelRun> profile();

 private:
  std::shared_ptr<Worker> worker_;
  int id_;
};

/// Not for use by several threads at once.
class Runtime {
 public:
  /// An empty `library` is the default one. Throws `InputError` if the file is not ONNX Runtime.
  explicit Runtime(fs::path library = {}, std::int64_t model_bytes = 0);

  const std::string& version() const { return version_; }
  bool has_cuda_provider() const { return has_cuda_provider_; }
  Session open(const fs::path& model, const SessionOptions& options = {});

 private:
  void start();

  fs::path library_;
  std::int64_t memory_cap_;
  std::shared_ptr<Worker> worker_;
  std::string version_;
  bool has_cuda_provider_ = false;
};

}  // namespace equigraph
