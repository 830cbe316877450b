// The positions and choices of the pack's arguments, which schemas and kernels share.
#pragma once

namespace oprack::blas {

enum GemmInput { gemm_a, gemm_b, gemm_c };
// `alpha` and `beta` come first, so these are also their positions among a launch's scalars.
enum GemmAttribute { gemm_alpha, gemm_beta, gemm_trans_a, gemm_trans_b, gemm_precision };
enum InverseOutput { inverse_out, inverse_info };  // also of solve_ex and cholesky_ex
// gemv's inputs and scalars lie where gemm's do.
enum GemvAttribute { gemv_alpha, gemv_beta, gemv_trans };
enum GerAttribute { ger_alpha, ger_conj };
enum TriangularInput { triangular_a, triangular_b };  // also of trmv and solve
enum TrmmAttribute { trmm_alpha, trmm_side, trmm_uplo, trmm_trans, trmm_diag };  // also of trsm

enum class Transpose { none, plain, conjugate };
enum class Precision { standard, fast };
enum class Side { left, right };
enum class Triangle { lower, upper };
enum class Diagonal { stored, unit };

}  // namespace oprack::blas
