#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "check/difference.h"
#include "ir/graph.h"
#include "runtime/runtime.h"
#include "target/known_provider.h"

namespace equigraph {

/// One launch, or one call into a library, of those that run a graph.
struct Kernel {
  std::string signature;  ///< All that its time depends on, bar the target's identity. Equal ones are timed once.
  std::string op_type;    ///< As users know it, such as `Conv` or `ReorderInput`.
  std::string value{};    ///< The name of a value of the graph that it helps to compute, or empty.
};

/// By signature. A kernel that could not be timed is absent, which is not the same as free.
using KernelTimes = std::map<std::string, Micros>;

/// Several graphs, lowered and timed together.
struct Profile {
  std::vector<std::vector<Kernel>> kernels;  ///< Of each graph.
  KernelTimes times;
};

/// What a kernel's time depends on beside its signature: the cache's key, and what a report says of the measurement.
struct TargetIdentity {
  std::string name;              ///< `cuda`, `cpu`, `provider`, `static` or `static-cuda`.
  std::string device{};          ///< Like `NVIDIA H100 80GB HBM3`.
  std::string libraries{};       ///< Like `ONNX Runtime 1.26.0`.
  std::string settings{};        ///< Threads and precision, like `1 thread`.
  std::string executor{};        ///< What runs whole graphs, like `ONNX Runtime's CPU provider`. Empty if nothing does.
  bool streams_weights = false;  ///< Kernels that mostly read weights are timed with those out of the caches.
  std::string lowering{};        ///< What else decides a graph's kernels. It keys the cached lowerings alone.
};

/// The target cannot run this graph: it lacks a kernel, or memory, or the runtime failed on it. The message says which.
/// Other graphs may still run. Any other `DeviceError` means that the device is lost.
using CannotRun = RuntimeFailure;

/// A whole model, ready to run on fixed inputs. Both methods throw `CannotRun`.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual Outputs run() = 0;
  /// The outputs in the precision that is timed, where `run` answers in a higher one.
  virtual Outputs run_as_deployed() { return run(); }
  /// The mean time of `runs` runs in a row.
  virtual Micros time(int runs) = 0;
  /// How many nodes a provider left to the CPU, if that is known.
  virtual std::optional<int> nodes_on_cpu() { return std::nullopt; }
};

/// Everything about a device. Graphs are lowered and timed at their sample sizes, with any weights.
class Target {
 public:
  virtual ~Target() = default;

  virtual const TargetIdentity& identity() const = 0;
  /// False if times are estimates, in which case nothing can be loaded.
  bool measures() const { return !identity().executor.empty(); }

  /// The providers whose estimate orders the moves. If nothing is measured it prices them too, and a move must pay on
  /// each.
  virtual std::vector<KnownProvider> estimated_providers() const { return {}; }

  /// The kernels that run a graph after the runtime's own optimizer has been over it. Throws `CannotRun`.
  virtual std::vector<Kernel> lower(const Model& model) = 0;

  /// Times at least the `wanted` kernels of these graphs, together, so that the times compare. Throws `CannotRun`.
  virtual KernelTimes time(std::span<const Model* const> models, const std::set<std::string>& wanted) = 0;

  /// Both of the above, from a target that has to run a graph to lower it. Throws `CannotRun`.
  virtual std::optional<Profile> profile(std::span<const Model* const> /*models*/) { return std::nullopt; }

  /// The same for whole models, on real inputs. Nothing if the target has no use for those.
  virtual std::optional<Profile> profile_on(std::span<const Model* const> /*models*/, const Feed& /*feed*/) {
    return std::nullopt;
  }

  /// Loads a model's file afresh, as the user would deploy it. Throws `CannotRun`.
  virtual std::unique_ptr<Executable> load(const fs::path& model, const Feed& feed) = 0;

  /// The same for several feeds, which share one load where the target allows it.
  virtual std::vector<std::unique_ptr<Executable>> load_for_each(const fs::path& model, std::span<const Feed> feeds) {
    std::vector<std::unique_ptr<Executable>> loaded;
    for (const Feed& feed : feeds) loaded.push_back(load(model, feed));
    return loaded;
  }

  /// Whether loaded models answer by other kernels than those of the CPU provider, and so need a check of their own.
  virtual bool has_own_kernels() const { return false; }
  /// Whether the target keeps images in a layout of its own between convolutions. A window that is cut between two
  /// then gets a cheap convolution at that edge, or it would pay for a conversion that the model does not make.
  virtual bool keeps_layout_between_convolutions() const { return true; }
  /// Whether a load takes so long, as when an engine is built, that only a few models can be tried.
  virtual bool loads_slowly() const { return false; }
  /// If not, moves are chosen by estimate, and by trials of whole models.
  virtual bool prices_windows() const { return !loads_slowly(); }

  /// Called once with the original, before the search. A target that runs graphs by its own means checks here that it
  /// gets the runtime's answers, and throws `DeviceError` naming the first node where it does not. Returns what the
  /// user should know, such as operators that have no kernel.
  virtual std::vector<std::string> admit(const fs::path& /*model*/, const Feed& /*feed*/) { return {}; }
};

}  // namespace equigraph
