// What the gemm kernels share: a problem that may be turned on its side, and a launch's operands.
#pragma once

#include "cpu/common/schedule.hpp"
#include "cpu/gemm/tiles.hpp"

namespace oprack::blas {

template <class T>
T scalar_as(const oprack_scalar& scalar) {
  return sdk::element_cast<T>(c128{scalar.real, scalar.imag});
}

template <class T>
bool is_zero(T x) {
  return reals(&x)[0] == 0 && reals(&x)[parts<T> - 1] == 0;
}

template <class T>
T times(T x, T y) {
  if constexpr (is_complex<T>) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  } else {
    return x * y;
  }
}

// One product of a batch.
template <class T>
struct GemmCall {
  Matrix a, b, c, out;
  T alpha, beta;
  int64_t k;  // 0 if alpha is, so that a and b go unread
};

class OrientedGemm : public GemmProblem {
 public:
  explicit OrientedGemm(const sdk::Arguments& arguments) : GemmProblem(arguments) {
    // A stride that is never used may as well be the best one.
    if (m == 1) a.row_stride = c.row_stride = out.row_stride = 1;
    if (n == 1) b.column_stride = c.column_stride = out.column_stride = 1;
    if (k == 1) a.column_stride = b.row_stride = 1;
  }

  // Computes the transpose of the output, as the transpose of b times that of a.
  void turn() {
    std::swap(m, n);
    std::swap(a, b);
    for (MatrixLayout* layout : {&a, &b, &c, &out}) *layout = layout->transposed();
    turned_ = !turned_;
  }

  template <class T>
  OPRACK_INLINE GemmCall<T> call(const sdk::Launch& launch, int64_t index) const {
    static_assert(int{a_operand} == gemm_a && int{b_operand} == gemm_b);
    const auto matrix = [&](const void* base, const MatrixLayout& layout, int operand) {
      return Matrix(base, layout, index == 0 ? 0 : batch.offset(operand, index));
    };
    const int left = turned_ ? gemm_b : gemm_a, right = turned_ ? gemm_a : gemm_b;
    const void* addend = launch.input(gemm_c) ? launch.input(gemm_c) : launch.output();
    const T alpha = k == 0 ? T{} : scalar_as<T>(launch.scalar(gemm_alpha));
    return {matrix(launch.input(left), a, left),
            matrix(launch.input(right), b, right),
            matrix(addend, c, c_operand),
            matrix(launch.output(), out, out_operand),
            alpha,
            scalar_as<T>(launch.scalar(gemm_beta)),
            is_zero(alpha) ? 0 : k};
  }

  // The corner of a call whose c and output have rows of T, with its factors as they were packed.
  template <class Factor, class T>
  Block<Factor, T> block(const GemmCall<T>& call, const Matrix& left, const Panels<Factor>& right,
                         int64_t rows, int64_t columns, int64_t depth) const {
    return {.m = rows,
            .n = columns,
            .k = depth,
            .a = left.as<Factor>(),
            .a_row_stride = left.row_stride,
            .a_column_stride = left.column_stride,
            .b = right,
            .c = call.c.template as<T>(),
            .c_row_stride = call.c.row_stride,
            .out = call.out.template as<T>(),
            .out_row_stride = call.out.row_stride,
            .alpha = call.alpha,
            .beta = call.beta,
            .conjugate_a = a.conjugate,
            .conjugate_b = b.conjugate};
  }

  // Along the innermost axis of the batch, which has one.
  Series series() const {
    const auto stride = [&](int operand) { return batch.strides[operand][batch.rank - 1]; };
    return {batch.shape[batch.rank - 1], stride(turned_ ? b_operand : a_operand),
            stride(turned_ ? a_operand : b_operand), stride(c_operand), stride(out_operand)};
  }

 private:
  bool turned_ = false;
};

// Vectors run along the rows of the output, so those should be its dense or its only axis.
inline OrientedGemm along_rows(const sdk::Request& request) {
  OrientedGemm problem(request);
  const bool is_line = problem.m == 1 || problem.n == 1;
  if (is_line ? problem.m > 1
              : std::abs(problem.out.row_stride) < std::abs(problem.out.column_stride)) {
    problem.turn();
  }
  return problem;
}

}  // namespace oprack::blas
