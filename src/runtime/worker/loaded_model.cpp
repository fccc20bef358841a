#include "runtime/worker/loaded_model.h"

#include <algorithm>
#include <utility>

#include "runtime/worker/cuda_driver.h"

namespace equigraph {
namespace {

/// The first minor versions that say where a session wants its outputs, and which provider runs each node.
constexpr int first_with_placement = 23, first_with_assignment = 24;

/// From 24 on, ONNX numbers float8e8m0, uint2 and int2. The runtime has the first of them last.
int rotated(int type, int places) {
  constexpr int first = 24, count = 3;
  return type >= first && type < first + count ? first + (type - first + places + count) % count : type;
}

DataType dtype_of(const Ort::Value& tensor) {
  return static_cast<DataType>(rotated(tensor.GetTensorTypeAndShapeInfo().GetElementType(), 1));
}

bool is_on_host(const Ort::ConstMemoryInfo& place) {
  return !place || place.GetDeviceType() == OrtMemoryInfoDeviceType_CPU;
}

Ort::Value to_runtime(const Tensor& tensor) {
  const auto create = [&](int type) {
    return Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), tensor.dims().data(), tensor.dims().size(),
                                    static_cast<ONNXTensorElementDataType>(type));
  };
  // Older runtimes take ONNX's numbers here, and newer ones their own.
  Ort::Value value = create(static_cast<int>(tensor.dtype()));
  if (dtype_of(value) != tensor.dtype()) value = create(rotated(static_cast<int>(tensor.dtype()), -1));
  if (dtype_of(value) != tensor.dtype())
    throw std::runtime_error("this runtime cannot be given " + std::string(name_of(tensor.dtype())));
  if (tensor.dtype() == DataType::string) {
    std::size_t index = 0;
    for (const std::string& text : tensor.strings()) value.FillStringTensorElement(text.c_str(), index++);
  } else {
    std::ranges::copy(tensor.bytes(), static_cast<char*>(value.GetTensorMutableRawData()));
  }
  return value;
}

void append_parts(const Ort::Value& value, std::vector<Tensor>& parts) {
  if (!value || !value.HasValue()) return;
  if (!value.IsTensor()) {
    for (int i = 0; std::cmp_less(i, value.GetCount()); ++i)
      append_parts(value.GetValue(i, Ort::AllocatorWithDefaultOptions()), parts);
    return;
  }
  const auto info = value.GetTensorTypeAndShapeInfo();
  const DataType dtype = dtype_of(value);
  if (dtype == DataType::string) {
    std::vector<std::string> strings(info.GetElementCount());
    for (std::size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
    parts.push_back(Tensor::of_strings(info.GetShape(), strings));
    return;
  }
  const std::size_t bits = info.GetElementCount() * bit_width(dtype);
  void* data = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetTensorMutableData(value, &data));  // The const call is newer than 1.17.
  const auto* start = static_cast<const char*>(data);
  const std::size_t size = (bits + 7) / 8;
  std::string bytes =
      is_on_host(value.GetTensorMemoryInfo()) ? std::string(start, start + size) : cuda_driver::read(start, size);
  // The runtime leaves whatever it finds in the bits after the last element of a narrow type.
  if (bits % 8 != 0) bytes.back() = static_cast<char>(bytes.back() & ((1 << (bits % 8)) - 1));
  parts.emplace_back(dtype, info.GetShape(), SharedBytes::own(std::move(bytes)));
}

std::vector<const char*> c_strings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

LoadedModel::LoadedModel(Ort::Env& environment, int release, const ProviderSetup* provider, const std::string& file,
                         Ort::SessionOptions& options)
    : environment_(environment), release_(release), provider_(provider) {
  if (provider_) {
    options.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
    provider_->append_to(options);
  }
  session_ = Ort::Session(environment_, file.c_str(), options);
  output_names_ = session_.GetOutputNames();
}

void LoadedModel::bind(int slot, std::vector<std::string> names, const std::vector<Tensor>& tensors) {
  // TensorRT has one recording a session, whatever is bound. CUDA has several, but each works in memory that the
  // session takes for free, and would give to the next feed.
  if (provider_ && provider_->replays_runs() && !feeds_.empty())
    throw std::logic_error("a session that replays its runs takes only one feed");
  BoundFeed& feed = feeds_[slot] = {std::move(names)};
  for (const Tensor& tensor : tensors) feed.values.push_back(to_runtime(tensor));
}

std::vector<Ort::Value> LoadedModel::run_on_host(const BoundFeed& feed) {
  Ort::RunOptions options(nullptr);
  if (provider_) (options = Ort::RunOptions()).AddConfigEntry("gpu_graph_id", "-1");  // A replay would not read these.
  return session_.Run(options, c_strings(feed.names).data(), feed.values.data(), feed.values.size(),
                      c_strings(output_names_).data(), output_names_.size());
}

std::vector<Ort::Value> LoadedModel::replay(int slot) {
  time_on_device(slot, 1);
  return feeds_[slot].on_device->GetOutputValues();
}

Outputs LoadedModel::run(int slot) {
  // TensorRT ignores `gpu_graph_id`, so a run on the host's tensors would be recorded, or be answered by a replay.
  const bool has_cuda_graph = provider_ && provider_->runs_on_cuda() && provider_->replays_runs();
  Outputs outputs;
  for (const Ort::Value& value : has_cuda_graph ? replay(slot) : run_on_host(feeds_[slot])) {
    Output output{output_names_[outputs.size()]};
    append_parts(value, output.parts);
    outputs.push_back(std::move(output));
  }
  return outputs;
}

Micros LoadedModel::time(int slot, int runs) {
  if (provider_) return time_on_device(slot, runs);
  const BoundFeed& feed = feeds_[slot];
  const Instant start = now();
  for (int i = 0; i < runs; ++i) run_on_host(feed);
  return (now() - start) / runs;
}

Micros LoadedModel::time_on_device(int slot, int runs) {
  BoundFeed& feed = feeds_[slot];
  if (!feed.on_device) {
    // Binding an input copies it to where the node that reads it runs.
    Ort::IoBinding binding(session_);
    for (std::size_t i = 0; i < feed.names.size(); ++i) binding.BindInput(feed.names[i].c_str(), feed.values[i]);
    bind_outputs(binding);
    binding.SynchronizeInputs();
    feed.on_device = std::move(binding);
  }
  const Ort::RunOptions options;
  const bool keeps_outputs = provider_->replays_runs();
  const Instant start = now();
  for (int i = 0; i < runs; ++i) {
    if (!keeps_outputs) bind_outputs(*feed.on_device);  // The last run's outputs may have other shapes.
    session_.Run(options, *feed.on_device);
  }
  wait_for(*feed.on_device);
  return (now() - start) / runs;
}

void LoadedModel::bind_outputs(Ort::IoBinding& binding) const {
  const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::ConstMemoryInfo> places(output_names_.size(), host.GetConst());
  if (release_ >= first_with_placement) places = session_.GetMemoryInfoForOutputs();
  for (std::size_t i = 0; i < places.size(); ++i)
    binding.BindOutput(output_names_[i].c_str(), places[i] ? places[i] : host.GetConst());
}

// A plug-in need not wait for its device when asked to, but it must before it copies a result back.
void LoadedModel::wait_for(Ort::IoBinding& binding) const {
  binding.SynchronizeOutputs();
  if (!provider_->is_plug_in() || release_ < first_with_placement) return;
  std::vector<Ort::Value> results = binding.GetOutputValues(), copy;
  std::erase_if(results,
                [](const Ort::Value& value) { return !value.IsTensor() || is_on_host(value.GetTensorMemoryInfo()); });
  if (results.empty()) return;
  std::ranges::iter_swap(results.begin(), std::ranges::min_element(results, {}, &Ort::Value::GetTensorSizeInBytes));
  results.erase(results.begin() + 1, results.end());
  const auto info = results[0].GetTensorTypeAndShapeInfo();
  const Ints dims = info.GetShape();
  copy.push_back(
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), dims.data(), dims.size(), info.GetElementType()));
  Ort::ThrowOnError(environment_.CopyTensors(results, copy, nullptr));
}

std::optional<Placement> LoadedModel::placement() const {
  if (!provider_ || release_ < first_with_assignment) return std::nullopt;
  Placement placement;
  for (const Ort::ConstEpAssignedSubgraph& part : session_.GetEpGraphAssignmentInfo()) {
    const bool is_left = part.GetEpName() == "CPUExecutionProvider" && part.GetEpName() != provider_->full_name();
    (is_left ? placement.left_to_cpu : placement.taken) += static_cast<int>(part.GetNodes().size());
  }
  const auto add_ports = [&](const std::vector<std::string>& names, const std::vector<Ort::ConstMemoryInfo>& places) {
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (is_on_host(places[i])) placement.on_host.push_back(names[i]);
    }
  };
  add_ports(session_.GetInputNames(), session_.GetMemoryInfoForInputs());
  add_ports(output_names_, session_.GetMemoryInfoForOutputs());
  return placement;
}

std::string LoadedModel::end_profiling() {
  return session_.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
}

}  // namespace equigraph
