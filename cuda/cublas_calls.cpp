// Matrix products, through cuBLASLt.

#include <algorithm>
#include <numeric>

#include "context.h"

namespace equigraph::cuda {
namespace {

/// The library reads an attribute by its size, so each caller states the documented type.
template <class T, class Handle, class Attribute>
void set(cublasStatus_t (*setter)(Handle*, Attribute, const void*, std::size_t), const std::shared_ptr<Handle>& handle,
         Attribute attribute, std::type_identity_t<T> value) {
  check(setter(handle.get(), attribute, static_cast<const void*>(&value), sizeof(T)));
}

Owned<cublasLtMatrixLayout_t> describe(const Product& work, const Matrix& matrix) {
  auto layout =
      create(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
             work.dtype == DataType::f16 ? CUDA_R_16F : CUDA_R_32F, matrix.rows, matrix.columns, matrix.leading);
  if (work.batch > 1) {
    set<std::int32_t>(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, work.batch);
    set<std::int64_t>(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                      matrix.stride);
  }
  return layout;
}

class ProductCall {
 public:
  ProductCall(const Product& work, const Binding& binding)
      : work_(work),
        binding_(binding),
        a_(describe(work, work.a)),
        b_(describe(work, work.b)),
        d_(describe(work, work.d)),
        operation_(
            create(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                   binding.mode.tf32 && work.dtype == DataType::f32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                   CUDA_R_32F)) {
    const auto setter = cublasLtMatmulDescSetAttribute;
    set<std::int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, work.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<std::int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, work.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  }

  std::vector<cublasLtMatmulAlgo_t> candidates() const {
    const auto preference = create(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    const auto setter = cublasLtMatmulPreferenceSetAttribute;
    set<std::uint64_t>(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes());
    set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(work_.a));
    set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(work_.b));
    set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(work_.d));
    set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(work_.d));
    constexpr int most = 6;
    std::array<cublasLtMatmulHeuristicResult_t, most> ranked{};
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(binding_.context.cublas.get(), operation_.get(), a_.get(), b_.get(), d_.get(),
                                         d_.get(), preference.get(), most, ranked.data(), &count));
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    for (int i = 0; i < count; ++i) {
      if (ranked[i].state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(ranked[i].algo);
    }
    return algorithms;
  }

  Enqueue with(const cublasLtMatmulAlgo_t& algorithm) const {
    return [*this, algorithm] {
      const auto& at = binding_.addresses.at;
      const Context& context = binding_.context;
      // With no addend beta is 0, and the result stands in for it unread.
      const void* addend = at[Product::addend] ? at[Product::addend] : at[Product::result];
      check(cublasLtMatmul(context.cublas.get(), operation_.get(), &work_.alpha, at[Product::left], a_.get(),
                           at[Product::right], b_.get(), &work_.beta, addend, d_.get(), at[Product::result], d_.get(),
                           &algorithm, context.workspace.get(), workspace_bytes(), context.stream.get()));
    };
  }

 private:
  /// NVIDIA advises 32 MiB for Hopper, which is more than earlier GPUs ask for.
  std::size_t workspace_bytes() const { return std::min<std::size_t>(32 << 20, binding_.context.workspace_bytes); }

  /// What every matrix of the stack starts on, in bytes.
  std::uint32_t alignment_of(const Matrix& matrix) const {
    return std::gcd(alignment, std::int64_t{matrix.stride} * (work_.dtype == DataType::f16 ? 2 : 4));
  }

  Product work_;
  Binding binding_;
  Owned<cublasLtMatrixLayout_t> a_, b_, d_;
  Owned<cublasLtMatmulDesc_t> operation_;
};

}  // namespace

Enqueue prepare(const Product& work, const Binding& binding) {
  return choose(ProductCall(work, binding), work, binding, binding.context.products);
}

}  // namespace equigraph::cuda
