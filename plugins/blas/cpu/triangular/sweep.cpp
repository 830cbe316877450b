// A sweep has two levels of blocking. Between diagonal blocks it is right-looking: a finished block
// updates all the rows that depend on it. Within a block it is left-looking, by strips of a few
// rows. The gemm microkernel does all the work except for each strip's own small triangle. A solve
// always divides by the diagonal, and never inverts a block, so it is backward stable.
#include "cpu/triangular/sweep.hpp"

namespace oprack::blas {
namespace {

// The number of a triangle's rows that are packed at once, if they are not dense.
constexpr int64_t copied_rows = 48;

// Applies the small triangle on the diagonal of a strip, to one vector of columns at a time. The
// member arrays list the rows in the order of substitution, which is bottom up for an upper
// triangle.
template <class T>
class Strip {
 public:
  Strip(Sweep sweep, const TriangleView<T>& triangle, Span rows)
      : height_(rows.size()),
        first_(triangle.is_lower ? rows.begin : rows.end - 1),
        step_(triangle.is_lower ? 1 : -1),
        is_unit_(triangle.is_unit) {
    const View<T> a = triangle.a.from(first_, first_);
    const auto element = [&](int64_t i, int64_t j) {
      return conjugated(a(i * step_, j * step_), a.conjugate);
    };
    const real_t<T> sign = sweep == Sweep::solve ? -1 : 1;
    for (int64_t i = 0; i < height_; ++i) {
      for (int64_t j = 0; j < i; ++j)
        factors_[i][j] = Coefficient<T>(plus(T{}, element(i, j), sign));
      if (is_unit_) continue;
      if (sweep == Sweep::solve) {
        diagonal_[i] = Denominator<T>(element(i, i));
      } else {
        factors_[i][i] = Coefficient<T>(element(i, i));
      }
    }
  }

  template <Sweep sweep>
  void apply(const Rows<T>& rows, const Panels<T>& packed) const {
    const int64_t stride = step_ * rows.stride, packed_stride = step_ * packed.row_stride;
    for (int64_t j = 0; j < rows.width; j += lanes<T>) {
      T* const column = rows.from(first_).data + j;
      T* const copy = packed.at(first_, j);
      const int64_t left = rows.width - j;
      Vec<T> x[strip_rows];
      OPRACK_UNROLL
      for (int i = 0; i < strip_rows; ++i) {
        if (i == height_) break;
        Vec<T> result = x[i] = load_up_to(column + i * stride, left);
        if (sweep == Sweep::multiply && !is_unit_) result = factors_[i][i].times(result);
        OPRACK_UNROLL
        for (int p = 0; p < i; ++p) result = factors_[i][p].times_plus(x[p], result);
        if constexpr (sweep == Sweep::solve)
          x[i] = result = is_unit_ ? result : diagonal_[i].divide(result);
        store_vec(copy + i * packed_stride, x[i]);
        store_up_to(column + i * stride, result, left);
      }
    }
  }

 private:
  int64_t height_, first_, step_;
  bool is_unit_;
  Coefficient<T> factors_[strip_rows][strip_rows];
  Denominator<T> diagonal_[strip_rows];
};

// The microkernel reads the rows of its left factor many times, so this packs them if they are
// strided.
template <class T>
View<T> with_dense_rows(const View<T>& a, int64_t m, int64_t k, T* buffer) {
  if (a.column_stride == 1) return a;
  const View<T> copy{buffer, padded_stride<T>(k), 1, a.conjugate};
  gather<T>(a.untyped(), m, k, {copy.data, copy.row_stride});
  return copy;
}

// The elements that each worker needs for with_dense_rows().
template <class T>
int64_t copy_size(int64_t depth) {
  return std::max(depth, copied_rows) * padded_stride<T>(depth);
}

}  // namespace

template <class T>
void add_block(real_t<T> sign, const View<T>& a, int64_t m, int64_t k, const Panels<T>& b,
               const Rows<T>& out, bool is_cached) {
  if (m == 0 || k == 0 || out.width == 0) return;
  constexpr int64_t far_rows = 96;  // this many rows are seldom in a near cache
  multiply(Block<T>{.m = m,
                    .n = out.width,
                    .k = k,
                    .a = a.data,
                    .a_row_stride = a.row_stride,
                    .a_column_stride = a.column_stride,
                    .b = b,
                    .c = out.data,
                    .c_row_stride = out.stride,
                    .out = out.data,
                    .out_row_stride = out.stride,
                    .alpha = plus(T{}, one<T>, sign),
                    .beta = one<T>,
                    .conjugate_a = a.conjugate,
                    .prefetches = !is_cached && (m >= far_rows || k >= far_rows)});
}

template <class T>
void sweep_block(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                 const Panels<T>& packed) {
  for (int64_t done = 0; done < m; done += strip_rows) {
    const Span own = triangle.rows_at({done, std::min(done + strip_rows, m)}, m);
    const Span sources = triangle.sources(own, m);
    const auto add_sources = [&](real_t<T> sign) {
      add_block(sign, triangle.a.from(own.begin, sources.begin), own.size(), done,
                packed.from(sources.begin, 0), rows.from(own.begin));
    };
    const Strip<T> strip(sweep, triangle, own);
    if (sweep == Sweep::solve) {
      add_sources(-1);
      strip.template apply<Sweep::solve>(rows, packed);
    } else {
      strip.template apply<Sweep::multiply>(rows, packed);
      add_sources(1);
    }
  }
}

template <class T>
void sweep_matrix(Sweep sweep, const TriangleView<T>& triangle, int64_t m, const Rows<T>& rows,
                  T* scratch, const Team& team) {
  const int64_t depth = std::min(m, sweep_depth), blocks = ceil_div(m, sweep_depth);
  const Panels<T> packed = panels_at(scratch, depth);
  T* const copies = scratch + panels_size<T>(depth, rows.width);
  const bool solves = sweep == Sweep::solve, is_dense = triangle.a.column_stride == 1;
  for (int64_t block = 0; block < blocks; ++block) {
    // A product runs in the opposite order to a solve, so that each block is read before it
    // changes.
    const int64_t done = (solves ? block : blocks - 1 - block) * depth;
    const Span own = triangle.rows_at({done, std::min(done + depth, m)}, m);
    TriangleView<T> corner = triangle.from(own.begin);
    corner.a = with_dense_rows(corner.a, own.size(), own.size(), copies);
    sweep_block(sweep, corner, own.size(), rows.from(own.begin), packed);

    const Span rest = triangle.dependants(own, m);
    const int64_t height =
        is_dense ? piece_length(rest.size(), team.size(), strip_rows) : copied_rows;
    share_pieces(team, rest, height, [&](Span piece, int worker) {
      T* const buffer = is_dense ? nullptr : copies + worker * copy_size<T>(depth);
      const View<T> a = with_dense_rows(triangle.a.from(piece.begin, own.begin), piece.size(),
                                        own.size(), buffer);
      add_block<T>(solves ? -1 : 1, a, piece.size(), own.size(), packed, rows.from(piece.begin));
    });
  }
}

template <class T>
int64_t sweep_scratch(int64_t m, int64_t width, bool has_dense_rows, const Team& team) {
  const int64_t depth = std::min(m, sweep_depth);
  return panels_size<T>(depth, width) + (has_dense_rows ? 0 : team.workers() * copy_size<T>(depth));
}

#define OPRACK_INSTANTIATE(T)                                                            \
  template void add_block(real_t<T>, const View<T>&, int64_t, int64_t, const Panels<T>&, \
                          const Rows<T>&, bool);                                         \
  template void sweep_block(Sweep, const TriangleView<T>&, int64_t, const Rows<T>&,      \
                            const Panels<T>&);                                           \
  template void sweep_matrix(Sweep, const TriangleView<T>&, int64_t, const Rows<T>&, T*, \
                             const Team&);                                               \
  template int64_t sweep_scratch<T>(int64_t, int64_t, bool, const Team&)
OPRACK_FOR_COMPUTE_TYPES(OPRACK_INSTANTIATE);
#undef OPRACK_INSTANTIATE

}  // namespace oprack::blas
