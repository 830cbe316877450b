// Typed views of matrices and of triangles, and copies to and from them.
#pragma once

#include "cpu/common/numbers.hpp"
#include "ops/family_problems.hpp"

namespace oprack::blas {

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  bool contains(int64_t index) const { return begin <= index && index < end; }
};

// Runs `body(piece)` for the pieces of `whole`, all but the last of which have `length`.
template <class Body>
void for_pieces(Span whole, int64_t length, const Body& body) {
  for (int64_t i = whole.begin; i < whole.end; i += length) {
    body(Span{i, std::min(i + length, whole.end)});
  }
}

template <class T>
struct View {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;
  bool conjugate = false;  // for the arithmetic to apply; copies ignore it

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  View from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride, conjugate};
  }
  View transposed() const { return {data, column_stride, row_stride, conjugate}; }
  Matrix untyped() const { return {data, row_stride, column_stride}; }
};

// As with Matrix, the view of an input is not const.
template <class T>
View<T> view_of(const void* base, const MatrixLayout& layout, int64_t offset) {
  return {static_cast<T*>(const_cast<void*>(base)) + offset, layout.row_stride,
          layout.column_stride, layout.conjugate};
}

template <class T>
struct TriangleView {
  View<T> a;
  bool is_lower;
  bool is_unit;

  TriangleView from(int64_t corner) const { return {a.from(corner, corner), is_lower, is_unit}; }
  // In a triangle of order m: the columns that these rows have outside their diagonal block.
  Span sources(Span rows, int64_t m) const {
    return is_lower ? Span{0, rows.begin} : Span{rows.end, m};
  }
  // The rows that these columns have outside their diagonal block.
  Span dependants(Span columns, int64_t m) const {
    return is_lower ? Span{columns.end, m} : Span{0, columns.begin};
  }
  // The rows that substitution reaches at these steps.
  Span rows_at(Span steps, int64_t m) const {
    return is_lower ? steps : Span{m - steps.end, m - steps.begin};
  }
};

template <class T>
TriangleView<T> triangle_of(const View<T>& a, const TriangularProblem& problem) {
  return {a, problem.triangle == Triangle::lower, problem.diagonal == Diagonal::unit};
}

// What a triangle does to the matrix or vector on its right, in place.
enum class Sweep { multiply, solve };

template <class T>
void copy_elements(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

// The elements themselves if they lie side by side, and otherwise their copy in `buffer`.
template <class T>
const T* packed_elements(const T* first, int64_t stride, int64_t count, T* buffer) {
  if (stride == 1) return first;
  copy_elements(first, stride, buffer, 1, count);
  return buffer;
}

// As scatter(), but as fast into dense columns as into dense rows.
template <class T>
void put(const T* from, int64_t stride, int64_t rows, int64_t columns, const View<T>& to) {
  if (to.row_stride != 1 || to.column_stride == 1 || rows < lanes<T>) {
    return scatter(from, stride, rows, columns, to.untyped());
  }
  constexpr int64_t band = 2 * line_bytes / sizeof(T);
  for (int64_t j = 0; j < columns; j += band) {
    const auto transpose = [&](int64_t i, int64_t count) {
      gather<T>({from + i * stride + j, 1, stride}, std::min(band, columns - j), count,
                {&to(i, j), to.column_stride});
    };
    transpose(0, rows - rows % lanes<T>);
    // gather() writes whole vectors, so the last one overlaps.
    if (rows % lanes<T> != 0) transpose(rows - lanes<T>, lanes<T>);
  }
}

// Where one a serves the whole innermost axis of the batch, the matrices b along it can often be
// seen as one wide matrix. Makes that change, and returns how many became one. The operands of
// `batch` begin with a, b and out.
inline int64_t join_columns(sdk::Loop& batch, int64_t& columns, MatrixLayout& b,
                            MatrixLayout& out) {
  if (batch.rank == 0 || batch.strides[0][batch.rank - 1] != 0) return 1;
  const int64_t b_step = batch.strides[1][batch.rank - 1];
  const int64_t out_step = batch.strides[2][batch.rank - 1];
  if (columns == 1) {
    b.column_stride = b_step;
    out.column_stride = out_step;
  }
  if (b.column_stride * columns != b_step || out.column_stride * columns != out_step) return 1;
  const int64_t joined = batch.shape[--batch.rank];
  columns *= joined;
  return joined;
}

// For InverseProblem, SolveProblem and CholeskyProblem.
template <class Problem>
void report_info(const Problem& problem, const sdk::Launch& launch, int64_t index, int32_t info) {
  if (info != 0 && !problem.has_info) launch.report_data_error(index);
  if (!problem.has_info) return;
  launch.output<int32_t>(inverse_info)[problem.batch.offset(Problem::info_operand, index)] = info;
}

}  // namespace oprack::blas

#define OPRACK_FOR_COMPUTE_TYPES(macro) \
  macro(f32);                           \
  macro(f64);                           \
  macro(c64);                           \
  macro(c128)

// Registers one kernel class for an operator and for its form with a status.
#define OPRACK_SOLVER_KERNEL(Kernel, operator_name, ...)   \
  OPRACK_KERNEL(Kernel, .op = operator_name, __VA_ARGS__); \
  OPRACK_KERNEL(Kernel, .op = operator_name "_ex", __VA_ARGS__)
