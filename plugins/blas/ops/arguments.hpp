// The positions and choices of the pack's arguments, which schemas and kernels share.
#pragma once

namespace oprack::blas {

enum GemmInput { gemm_a, gemm_b, gemm_c };
// `alpha` and `beta` come first, so these are also their positions among a launch's scalars.
enum GemmAttribute { gemm_alpha, gemm_beta, gemm_trans_a, gemm_trans_b, gemm_precision };
enum InverseOutput { inverse_out, inverse_info };

enum class Transpose { none, plain, conjugate };
enum class Precision { standard, fast };

}  // namespace oprack::blas
