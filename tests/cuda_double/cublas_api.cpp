// The functions of cuBLASLt that need a GPU. As with cuDNN, the descriptors are the real library's.

#include <cublasLt.h>

#include "cuda_double/machine.h"

using namespace equigraph;
using namespace equigraph::testing;

struct cublasLtContext {};

namespace {

constexpr cublasStatus_t lost = CUBLAS_STATUS_EXECUTION_FAILED;

/// The double's algorithms differ in the workspace that they need. The one that needs none is slower.
constexpr std::array<std::size_t, 2> workspaces{1 << 20, 0};

/// What the heuristic keeps in a `cublasLtMatmulAlgo_t`: the workspace, then the alignments of A, B, C and D that it
/// was promised.
enum Field : std::uint8_t { needed_workspace, alignment_a, alignment_b, alignment_c, alignment_d };

template <class T, class Handle, class Attribute>
T get(cublasStatus_t (*getter)(Handle, Attribute, void*, std::size_t, std::size_t*), Handle handle, Attribute name) {
  T value{};
  std::size_t written = 0;
  insist(getter(handle, name, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS, "cuBLASLt has the attribute");
  return value;
}

struct Stack {
  explicit Stack(cublasLtMatrixLayout_t layout, bool transposed = false) {
    const auto getter = cublasLtMatrixLayoutGetAttribute;
    const auto extent = [&](auto name) { return static_cast<cuda::Index>(get<std::int64_t>(getter, layout, name)); };
    matrix = {extent(CUBLASLT_MATRIX_LAYOUT_ROWS), extent(CUBLASLT_MATRIX_LAYOUT_COLS),
              extent(CUBLASLT_MATRIX_LAYOUT_LD), extent(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), transposed};
    batch = get<std::int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    const auto type = get<std::uint32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    dtype = type == CUDA_R_16F ? DataType::f16 : DataType::f32;
    insist(type == CUDA_R_16F || type == CUDA_R_32F, "elements are float32 or float16");
    insist(get<std::int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL && matrix.rows > 0 &&
               matrix.columns > 0 && matrix.leading >= matrix.rows && matrix.stride >= 0,
           "a matrix is in column-major order, and its leading dimension spans a column");
  }

  cuda::Index rows() const { return matrix.transposed ? matrix.columns : matrix.rows; }
  cuda::Index columns() const { return matrix.transposed ? matrix.rows : matrix.columns; }
  std::int64_t span() const {
    return std::int64_t{batch - 1} * matrix.stride + std::int64_t{matrix.columns - 1} * matrix.leading + matrix.rows;
  }
  Region at(const void* start, std::int64_t alignment) const {
    insist(start && (batch == 1 || matrix.stride * size_of(dtype) % alignment == 0),
           "each matrix of a stack is aligned as the heuristic was promised");
    return {start, span() * size_of(dtype), alignment};
  }
  friend bool operator==(const Stack&, const Stack&) = default;

  cuda::Matrix matrix{};
  cuda::Index batch = 0;
  DataType dtype = DataType::unknown;
};

struct ProductCall {
  ProductCall(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t left, cublasLtMatrixLayout_t right,
              cublasLtMatrixLayout_t addend, cublasLtMatrixLayout_t result)
      : a(left, attribute(operation, CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N),
        b(right, attribute(operation, CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N),
        d(result),
        is_tf32(attribute(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32) {
    insist(is_tf32 ? d.dtype == DataType::f32
                   : attribute(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F,
           "sums are in float32, and only float32 is rounded to TF32");
    insist(attribute(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F &&
               attribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_DEFAULT,
           "the double takes float32 scaling factors, and no epilogue");
    insist(a.dtype == d.dtype && b.dtype == d.dtype && a.batch == d.batch && b.batch == d.batch && Stack(addend) == d,
           "the operands have one type and one batch, and C is laid out as D");
    insist(a.rows() == d.rows() && a.columns() == b.rows() && b.columns() == d.columns(),
           "the shapes of a product fit");
    insist(d.span() == std::int64_t{d.batch} * d.rows() * d.columns(), "the result is dense");
  }

  static std::int32_t attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
    return get<std::int32_t>(cublasLtMatmulDescGetAttribute, operation, name);
  }
  /// It is described as the row-major product that a model has, whose operands the plugin swaps.
  bool is_refused() const {
    return machine().refuses([&] {
      return "product rows=" + std::to_string(d.columns()) + " inner=" + std::to_string(a.columns()) +
             " columns=" + std::to_string(d.rows());
    });
  }

  Stack a, b, d;
  bool is_tf32;
};

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return enter(lost, [&] { return *handle = new cublasLtContext, CUBLAS_STATUS_SUCCESS; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  return enter(lost, [&] {
    if (ProductCall(operation, a, b, c, d).is_refused()) return CUBLAS_STATUS_NOT_SUPPORTED;
    const auto getter = cublasLtMatmulPreferenceGetAttribute;
    const auto alignment = [&](auto name) { return get<std::uint32_t>(getter, preference, name); };
    *count = 0;
    for (const std::size_t bytes : workspaces) {
      if (*count == most || bytes > get<std::uint64_t>(getter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES))
        continue;
      results[(*count)++] = {.algo = {{bytes, alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                                       alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                                       alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                                       alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}},
                             .workspaceSize = bytes,
                             .state = CUBLAS_STATUS_SUCCESS};
    }
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* left, cublasLtMatrixLayout_t a, const void* right, cublasLtMatrixLayout_t b,
                              const void* beta, const void* addend, cublasLtMatrixLayout_t c, void* result,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t bytes, cudaStream_t stream) {
  return enter(lost, [&] {
    const ProductCall call(operation, a, b, c, d);
    if (call.is_refused()) return CUBLAS_STATUS_NOT_SUPPORTED;
    insist(algorithm && algorithm->data[alignment_a] > 0, "the algorithm comes from the heuristic");
    const auto field = [&](Field which) { return static_cast<std::int64_t>(algorithm->data[which]); };
    insist(bytes >= algorithm->data[needed_workspace], "the workspace is as large as the heuristic was promised");
    if (bytes > 0) machine().memory.check(Region{workspace, static_cast<std::int64_t>(bytes), cuda::alignment});

    const cuda::Product work{call.d.dtype,
                             call.d.batch,
                             call.a.matrix,
                             call.b.matrix,
                             call.d.matrix,
                             *static_cast<const float*>(alpha),
                             *static_cast<const float*>(beta)};
    const cuda::Addresses operands = addresses_of({result, left, right, work.beta == 0 ? nullptr : addend});
    const std::array factors{call.a.at(left, field(alignment_a)), call.b.at(right, field(alignment_b))};
    const auto compute = [work](const cuda::Addresses& x) { execute(work, x); };
    const auto multiplications = static_cast<double>(call.d.span() * call.a.columns());
    Task task{.reads = {factors[0], factors[1]},
              .writes = {call.d.at(result, field(alignment_d))},
              .compute = call.is_tf32 ? in_tf32(compute, operands, factors) : [=] { compute(operands); },
              .duration = arithmetic_time(multiplications * (field(needed_workspace) > 0 ? 1 : 1.5), work.dtype,
                                          call.is_tf32 || work.dtype == DataType::f16)};
    if (work.beta != 0) task.reads.push_back(call.d.at(addend, field(alignment_c)));
    machine().launch(stream, std::move(task));
    return CUBLAS_STATUS_SUCCESS;
  });
}
