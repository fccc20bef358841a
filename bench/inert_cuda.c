// CUDA's libraries with kernels that do nothing, so they give no values and no times. Device memory is host memory, and
// every call succeeds unless a variable asks for a fault: docs/providers.md lists them. inert_cuda.py builds this into
// each library, and adds an empty function for each entry point that is not written here. Variables are not static, so
// that the libraries share them.

#include <cuda_runtime_api.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long inert_launches, inert_transfers;

/// The first comes back from every later call. The second is cleared by reading it.
cudaError_t inert_lost, inert_last_error;

enum { most_illegal_kernels = 1 << 12 };
const void* inert_illegal_kernels[most_illegal_kernels];
int inert_illegal_count;

static void trace(const char* event, size_t number) {
  const char* name = getenv("EQUIGRAPH_INERT_TRACE");
  FILE* file = name ? fopen(name, "a") : NULL;
  if (!file) return;
  fprintf(file, "%s %zu\n", event, number);
  fclose(file);
}

// Errors.

cudaError_t cudaPeekAtLastError() { return inert_lost ? inert_lost : inert_last_error; }
cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  return inert_last_error = cudaSuccess, error;
}
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                          : "no kernel image is available for execution on the device";
}
const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "cudaErrorNoKernelImageForDevice";
}
cudaError_t cudaDeviceSynchronize() { return inert_lost; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return inert_lost; }
int cuCtxSynchronize() { return inert_lost; }

// The provider's own kernels.

void** __cudaRegisterFatBinary(void* binary) { return calloc(1, 8); }
void __cudaRegisterFunction(void** binary, const void* kernel, char* unused, const char* name) {
  const char* glob = getenv("EQUIGRAPH_INERT_ILLEGAL");
  if (glob && inert_illegal_count < most_illegal_kernels && fnmatch(glob, name, 0) == 0)
    inert_illegal_kernels[inert_illegal_count++] = kernel;
}
int __cudaGetKernel(const void** kernel, const void* function) { return *kernel = function, 0; }
int __cudaLaunchKernel(const void* kernel) {
  if (getenv("EQUIGRAPH_INERT_NO_CODE")) return inert_last_error = cudaErrorNoKernelImageForDevice;
  for (int i = 0; i < inert_illegal_count; ++i) {
    if (inert_illegal_kernels[i] == kernel) trace("lost", 0), inert_lost = cudaErrorIllegalAddress;
  }
  return ++inert_launches, 0;
}
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return __cudaLaunchKernel(kernel);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return __cudaLaunchKernel(kernel);
}

// Calls into cuBLAS and cuDNN.

/// A session has a handle of its own, so a delay at a handle's first product is like the building of an engine.
static int multiply(int* handle) {
  const char* seconds = getenv("EQUIGRAPH_INERT_BUILD_SECONDS");
  if (seconds && (*handle)++ == 0) sleep(atoi(seconds));
  return ++inert_launches, 0;
}

// clang-format off
#define PRODUCT(name) int name(int* handle) { return multiply(handle); }
#define LAUNCH(name) int name() { return ++inert_launches, 0; }
#define HANDLE(name) int name(void** handle) { return *handle = calloc(1, 64), 0; }

PRODUCT(cublasGemmEx) PRODUCT(cublasGemmBatchedEx) PRODUCT(cublasGemmStridedBatchedEx) PRODUCT(cublasLtMatmul)
PRODUCT(cublasSgemm_v2) PRODUCT(cublasSgemmBatched) PRODUCT(cublasSgemmStridedBatched)

LAUNCH(cublasSgeam) LAUNCH(cublasScopy_v2) LAUNCH(cudnnBackendExecute) LAUNCH(cudnnAddTensor) LAUNCH(cudnnOpTensor)
LAUNCH(cudnnReduceTensor) LAUNCH(cudnnTransformTensor) LAUNCH(cudnnConvolutionForward)
LAUNCH(cudnnConvolutionBackwardData) LAUNCH(cudnnConvolutionBiasActivationForward) LAUNCH(cudnnActivationForward)
LAUNCH(cudnnPoolingForward) LAUNCH(cudnnSoftmaxForward) LAUNCH(cudnnLRNCrossChannelForward) LAUNCH(cudnnRNNForward)
LAUNCH(cudnnBatchNormalizationForwardInference) LAUNCH(cudnnBatchNormalizationForwardTraining)

HANDLE(cublasCreate_v2) HANDLE(cublasLtCreate) HANDLE(cudnnCreate) HANDLE(cudnnCreateTensorDescriptor)
HANDLE(cudnnCreateFilterDescriptor) HANDLE(cudnnCreateConvolutionDescriptor) HANDLE(cudnnCreatePoolingDescriptor)
HANDLE(cudnnCreateReduceTensorDescriptor) HANDLE(cudnnCreateActivationDescriptor)
HANDLE(cudnnCreateDropoutDescriptor) HANDLE(cudnnCreateRNNDescriptor) HANDLE(cudnnCreateRNNDataDescriptor)

int cublasGetMathMode(void* handle, int* mode) { return *mode = 0, 0; }
// clang-format on
size_t cudnnGetVersion() { return 91900; }
size_t cudnnGetCudartVersion() { return CUDART_VERSION; }
const char* cudnnGetErrorString() { return "inert"; }
void cudnnGetLastErrorString(char* text, size_t size) { *text = 0; }
int cudnnGetReductionWorkspaceSize(void* handle, void* reduction, void* x, void* y, size_t* bytes) {
  return *bytes = 0, 0;
}
int cudnnGetReductionIndicesSize(void* handle, void* reduction, void* x, void* y, size_t* bytes) {
  return *bytes = 0, 0;
}
int cudnnBackendCreateDescriptor(int type, void** handle) { return *handle = calloc(1, 64), 0; }

// A recurrent layer needs no room, and has no weights to copy.
int cudnnDropoutGetStatesSize(void* handle, size_t* bytes) { return *bytes = 0, 0; }
int cudnnGetRNNTempSpaceSizes(void* handle, void* layer, int mode, void* x, size_t* work, size_t* reserve) {
  return *work = *reserve = 0, 0;
}
int cudnnGetTensorNdDescriptor(void* tensor, int room, int* type, int* rank, int* extents, int* strides) {
  for (int axis = 0; axis < room; ++axis) extents[axis] = strides[axis] = 0;
  return *rank = room, 0;
}

/// Every graph has one engine, which needs no workspace. The numbers are those of cudnnBackendAttributeType_t.
int cudnnBackendGetAttribute(void* descriptor, int name, int type, long room, long* count, void* values) {
  enum { int64 = 3, knob_type = 9, backend_descriptor = 15, int32 = 23 };
  const int has_room = values && room > 0, is_int = type == int32 || type == knob_type;
  if (has_room && is_int) *(int*)values = 0;
  if (has_room && type == int64) *(long*)values = 0;
  if (count) *count = type == backend_descriptor || (has_room && (is_int || type == int64));
  return 0;
}

// Memory.

/// Zeroed, so that a size which a kernel should have computed reads as 0. The block's start is kept before the address.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  void* block = inert_lost ? NULL : calloc(1, bytes + 256);
  if (!block) return inert_lost ? inert_lost : cudaErrorMemoryAllocation;
  *memory = (void*)(((size_t)block + 256) & ~255UL);
  return ((void**)*memory)[-1] = block, 0;
}
cudaError_t cudaFree(void* memory) { return free(memory ? ((void**)memory)[-1] : 0), inert_lost; }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }
cudaError_t cudaMallocHost(void** memory, size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags) { return cudaMalloc(memory, bytes); }
cudaError_t cudaMemGetInfo(size_t* unused, size_t* total) { return *unused = *total = 80UL << 30, 0; }

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return ++inert_launches, memset(to, value, bytes), inert_lost;
}
cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, enum cudaMemcpyKind kind, cudaStream_t stream) {
  return ++inert_launches, inert_lost;
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind) {
  if (kind == cudaMemcpyHostToDevice) trace("upload", bytes);
  ++*(kind == cudaMemcpyDeviceToDevice ? &inert_launches : &inert_transfers);
  return memmove(to, from, bytes), inert_lost;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy(to, from, bytes, kind);
}
int cuMemcpyDtoH_v2(void* to, const void* from, size_t bytes) {
  return cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost);
}

// Streams and CUDA graphs. No address of a stream is used twice, so it can stand for the graph that was captured on it.

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = calloc(1, 8), inert_lost; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) { return cudaStreamCreate(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) { return *event = calloc(1, 8), 0; }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus* status) { return *status = 0, 0; }
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return trace("capture", (size_t)stream), *graph = (cudaGraph_t)stream, inert_lost;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return *executable = (cudaGraphExec_t)graph, inert_lost;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) { return ++inert_launches, inert_lost; }

// The device has an H100's properties, since the provider picks kernels by them. Its name goes into reports.

#define NAME "inert CUDA libraries, which give no values and no times"

int cuDeviceGetName(char* name, int room, int device) { return snprintf(name, room, NAME), 0; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, 0; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, 0; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, 0; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, 0; }
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp* properties, int device) {
  *properties = (struct cudaDeviceProp){.name = NAME,
                                        .major = 9,
                                        .totalGlobalMem = 80UL << 30,
                                        .multiProcessorCount = 132,
                                        .warpSize = 32,
                                        .maxThreadsPerBlock = 1024,
                                        .maxThreadsPerMultiProcessor = 2048,
                                        .sharedMemPerBlock = 48 << 10,
                                        .sharedMemPerBlockOptin = 227 << 10,
                                        .sharedMemPerMultiprocessor = 227 << 10,
                                        .l2CacheSize = 50 << 20,
                                        .maxGridSize = {2147483647, 65535, 65535},
                                        .maxThreadsDim = {1024, 1024, 64}};
  return 0;
}
cudaError_t cudaDeviceGetAttribute(int* value, enum cudaDeviceAttr attribute, int device) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return *value = 9, 0;
    case cudaDevAttrComputeCapabilityMinor: return *value = 0, 0;
    case cudaDevAttrMultiProcessorCount: return *value = 132, 0;
    case cudaDevAttrWarpSize: return *value = 32, 0;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return *value = 227 << 10, 0;
    default: return *value = 1024, 0;
  }
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int size,
                                                                   size_t shared, unsigned flags) {
  return *blocks = 2, 0;
}
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes* attributes, const void* kernel) {
  *attributes = (struct cudaFuncAttributes){.ptxVersion = 90, .binaryVersion = 90, .maxThreadsPerBlock = 1024};
  return 0;
}
