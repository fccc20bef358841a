#pragma once

// The boundary between the planner and the plugin. Both sides are built together, so it is plain C++.

#include <memory>
#include <string>
#include <vector>

#include "target/cuda/launch.h"
#include "target/target.h"

namespace equigraph::cuda {

/// Launches, and the one block of memory that they work in.
struct Image {
  struct Content {
    std::int64_t offset;
    Tensor tensor;
  };
  std::int64_t bytes = 0;
  std::vector<Content> contents;  ///< The rest starts as zeros.
  std::vector<Launch> launches;
};

/// The default is the mode in which answers are checked.
struct Mode {
  /// Library calls take their fastest algorithm. Otherwise they take a direct one, and nothing is timed: the fastest
  /// convolution may be a Winograd or Fourier transform, which rounds more than a check allows.
  bool tuned = false;
  bool tf32 = false;
  bool cuda_graph = false;  ///< Runs are replays of one CUDA graph, and otherwise a call for each launch.
};

/// An image on a device, ready to run.
class Program {
 public:
  virtual ~Program() = default;
  virtual void run() = 0;
  virtual std::string read(std::int64_t offset, std::int64_t bytes) = 0;
  /// The mean time of `runs` runs, each of which is waited for.
  virtual Micros latency(int runs) = 0;
  /// One sample of what the launches add to a longer run.
  virtual Micros cost() = 0;
};

/// A device and its programs throw `CannotRun` if a call fails and the device still works, as when memory runs out.
/// They throw `DeviceError` if it is lost. The device outlives its programs.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  /// Like `CUDA 13.0, cuDNN 9.19.0`.
  virtual std::string libraries() const = 0;
  virtual std::unique_ptr<Program> load(const Image& image, Mode mode) = 0;
};

/// Opens a GPU through the plugin, or through the file that `$EQUIGRAPH_CUDA_PLUGIN` names. Throws a `DeviceError` that
/// says why it cannot.
std::unique_ptr<Device> open_gpu(int number);

/// The same through the plugin in `file`.
std::unique_ptr<Device> open_gpu(int number, const fs::path& file);

}  // namespace equigraph::cuda

/// The plugin's one symbol. The caller owns the result.
extern "C" [[gnu::visibility("default")]] equigraph::cuda::Device* equigraph_open_gpu(int number);
