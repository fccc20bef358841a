// The functions of the CUDA runtime that the plugin calls, except for launching a kernel.

#include <cstring>
#include <utility>

#include "cuda_double/machine.h"

using namespace equigraph::testing;

struct CUevent_st {
  std::optional<Nanos> time;
};
struct CUgraph_st {
  Tasks tasks;
};
struct CUgraphExec_st {
  Tasks tasks;
};

namespace {

constexpr cudaError_t lost = cudaErrorLaunchFailure;

template <class Body>
cudaError_t call(Body body) {
  return enter(lost, [&] { return body(), cudaSuccess; });
}

template <class Object>
cudaError_t destroy(Object* object) {
  delete object;
  return cudaSuccess;
}

Region region_of(const void* start, std::size_t bytes) { return {start, static_cast<std::int64_t>(bytes)}; }

}  // namespace

const char* cudaGetErrorString(cudaError_t error) {
  if (error == lost) return machine().lost.c_str();
  return error == cudaErrorMemoryAllocation ? "out of memory" : "no error";
}

cudaError_t cudaGetLastError() {
  return call([] {});
}

cudaError_t cudaGetDeviceCount(int* count) {
  const std::scoped_lock lock(machine().lock);
  machine().open();
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return call([&] { insist(device == 0, "the device exists"); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return call(
      [&] { *properties = {.name = "a test double with made-up times", .totalGlobalMem = machine().faults.memory}; });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return call([&] { *version = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaDeviceSynchronize() {
  return call([] { machine().wait_until(machine().device_time); });
}

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
  return enter(lost, [&] {
    insist(machine().captures == 0, "nothing is allocated during a capture");
    const bool fits = machine().memory.used() + bytes <= machine().faults.memory;
    *start = fits && bytes > 0 ? machine().memory.allocate(bytes) : nullptr;
    return *start || bytes == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFree(void* start) {
  const std::scoped_lock lock(machine().lock);
  if (start) machine().memory.release(start);
  return cudaDeviceSynchronize();
}

cudaError_t cudaMemsetAsync(void* start, int value, std::size_t bytes, cudaStream_t stream) {
  return call([&] {
    if (bytes == 0) return;
    machine().launch(stream,
                     {.writes = {region_of(start, bytes)}, .compute = [=] { std::memset(start, value, bytes); }});
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return call([&] {
    insist(kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToHost, "a copy is to or from the host");
    insist(stream && !stream->capture, "a copy with pageable memory is not captured");
    machine().memory.settle(region_of(kind == cudaMemcpyHostToDevice ? to : from, bytes));
    std::memcpy(to, from, bytes);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return call([&] { *stream = new CUstream_st; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return call([&] {
    insist(stream && !stream->capture, "a capture starts on a stream of its own that is not capturing");
    stream->capture.emplace();
    ++machine().captures;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::scoped_lock lock(machine().lock);
  std::optional<Tasks> captured = std::exchange(stream->capture, std::nullopt);  // It ends even if it has failed.
  if (captured) --machine().captures;
  return call([&] {
    insist(captured.has_value(), "only a capture that has begun is ended");
    *graph = new CUgraph_st{std::move(*captured)};
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return call([&] { *executable = new CUgraphExec_st{graph->tasks}; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] { machine().replay(stream, executable->tasks); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&] {
    insist((flags & cudaEventDisableTiming) == 0, "an event keeps time");
    *event = new CUevent_st;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    insist(stream && !stream->capture, "an event that is captured keeps no time");
    event->time = machine().device_time = std::max(machine().device_time, machine().host_time);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] { machine().wait_until(event->time.value_or(Nanos{})); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return call([&] {
    insist(start->time && stop->time && *stop->time <= machine().host_time, "both events are recorded and have passed");
    *milliseconds = std::chrono::duration<float, std::milli>(*stop->time - *start->time).count();
  });
}
