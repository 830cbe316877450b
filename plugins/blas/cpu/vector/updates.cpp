// The kernel of ger, syr and syr2: each row of the output gains multiples of one or two vectors.
#include "cpu/common/view.hpp"

namespace oprack::blas {
namespace {

// The outer product `scale` times `down` times the transpose of `across`.
template <class T>
struct Term {
  T scale;
  View<T> down, across;  // each is one column

  OPRACK_INLINE Coefficient<T> coefficient(int64_t row) const {
    return Coefficient<T>(times(scale, conjugated(down(row, 0), down.conjugate)), across.conjugate);
  }
};

// Sets these columns of `out` to a plus the multiples of the vectors. A null `a` counts as 0.
template <int count, class T>
OPRACK_INLINE void add_multiples(const T* a, const Coefficient<T>* factors, const T* const* vectors,
                                 Span columns, T* out) {
  const auto step = [&](int64_t j, int64_t left) __attribute__((always_inline)) {
    Vec<T> sum = a ? load_up_to(a + j, left) : Vec<T>{};
    OPRACK_UNROLL
    for (int i = 0; i < count; ++i)
      sum = factors[i].times_plus(load_up_to(vectors[i] + j, left), sum);
    store_up_to(out + j, sum, left);
  };
  int64_t j = columns.begin;
#pragma GCC unroll 2
  for (; j + lanes<T> <= columns.end; j += lanes<T>) step(j, lanes<T>);
  if (j < columns.end) step(j, columns.end - j);
}

template <class T>
class RowUpdates {
 public:
  explicit RowUpdates(const sdk::Request& request)
      : problem_(request, kind_of(request)), schedule_(request.host()) {
    auto& p = problem_;
    is_transposed_ =
        p.m > 1 && (p.n == 1 || std::abs(p.out.row_stride) < std::abs(p.out.column_stride));
    if (is_transposed_) {
      std::swap(p.m, p.n);
      p.a = p.a.transposed();
      p.out = p.out.transposed();
    }
    is_lower_ = (p.triangle == Triangle::lower) != is_transposed_;
    stages_ = p.n > 1 && (p.a.column_stride != 1 || p.out.column_stride != 1);
    const bool copies_vectors = p.x_stride != 1 || p.y_stride != 1;
    width_ = stages_ ? staged_width : copies_vectors ? copied_width : widest;
    bands_ = ceil_div(p.m, band);
    tiles_ = bands_ * ceil_div(p.n, width_);
    const double cost = 2 * cost_of_reading<T>(std::min(p.m, band) + 2, std::min(p.n, width_) + 16);
    schedule_ =
        Schedule(request.host(), p.batch.count() * tiles_, cost, 2 * copied_width * sizeof(T));
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    const auto& p = problem_;
    p.check_alpha(launch.scalar(p.alpha_scalar));
    const T alpha = scalar_as<T>(launch.scalar(p.alpha_scalar));
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      int64_t index = item, top = 0, left = 0;
      if (tiles_ > 1) {
        index = item / tiles_;
        top = item % bands_ * band;
        left = item % tiles_ / bands_ * width_;
      }
      const auto vector = [&](int input, int operand, int64_t stride, bool conjugate) {
        return View<T>{const_cast<T*>(launch.input<T>(input)) + p.batch.offset(operand, index),
                       stride, 1, conjugate};
      };
      const auto term = [&](T scale, const View<T>& down, const View<T>& across) {
        return is_transposed_ ? Term<T>{scale, across.from(top, 0), down.from(left, 0)}
                              : Term<T>{scale, down.from(top, 0), across.from(left, 0)};
      };
      const auto x = [&](bool conjugate) {
        return vector(p.x_input, p.x_operand, p.x_stride, conjugate);
      };
      const auto y = [&](bool conjugate) {
        return vector(p.y_input, p.y_operand, p.y_stride, conjugate);
      };
      const Tile tile{
          std::min(band, p.m - top), std::min(width_, p.n - left), top - left,
          view_of<T>(p.has_a ? launch.input(p.a_input) : launch.output(), p.a,
                     p.batch.offset(p.a_operand, index))
              .from(top, left),
          view_of<T>(launch.output(), p.out, p.batch.offset(p.out_operand, index)).from(top, left)};
      Term<T> terms[2];
      terms[0] = term(alpha, x(false), y(p.conjugate));
      if (p.kind != Update::syr2) return update<1>(tile, terms, array_at<T>(scratch, 0));
      terms[1] = term(conjugated(alpha, p.conjugate), y(false), x(p.conjugate));
      update<2>(tile, terms, array_at<T>(scratch, 0));
    });
  }

 private:
  static constexpr int64_t band = 16;  // rows in one item of work
  // The scratch memory holds two copied vectors, or two short ones and a staged tile.
  static constexpr int64_t widest = (16 << 10) / sizeof(T), copied_width = (12 << 10) / sizeof(T);
  static constexpr int64_t staged_width = 1024 / sizeof(T);
  static_assert((2 + band) * staged_width <= 2 * copied_width);

  struct Tile {
    int64_t rows, columns;
    int64_t diagonal;  // the column in which the diagonal meets the tile's first row
    View<T> a, out;
  };

  static Update kind_of(const sdk::Request& request) {
    if (request.op_name() == "ger") return Update::ger;
    return request.op_name() == "syr" ? Update::syr : Update::syr2;
  }

  Span updated_columns(const Tile& tile, int64_t row) const {
    if (problem_.kind == Update::ger) return {0, tile.columns};
    const int64_t edge = std::clamp<int64_t>(tile.diagonal + row + is_lower_, 0, tile.columns);
    return is_lower_ ? Span{0, edge} : Span{edge, tile.columns};
  }

  template <int count>
  void update(const Tile& tile, const Term<T>* terms, T* scratch) const {
    const auto& p = problem_;
    const bool adds = !is_zero(terms[0].scale);
    const int64_t copy_stride = std::min(width_, copied_width);
    const T* vectors[count] = {};
    for (int t = 0; adds && t < count; ++t) {
      const View<T>& across = terms[t].across;
      vectors[t] =
          packed_elements(across.data, across.row_stride, tile.columns, scratch + t * copy_stride);
    }
    const View<T> stage{scratch + 2 * staged_width, staged_width};
    if (stages_ && p.has_a) {
      gather<T>(tile.a.untyped(), tile.rows, tile.columns, {stage.data, stage.row_stride});
    }
    for (int64_t i = 0; i < tile.rows; ++i) {
      const T* const a = p.has_a ? &(stages_ ? stage : tile.a)(i, 0) : nullptr;
      T* const out = &(stages_ ? stage : tile.out)(i, 0);
      const Span updated = adds ? updated_columns(tile, i) : Span{0, 0};
      Coefficient<T> factors[count];
      if (updated.size() > 0) {
        OPRACK_UNROLL
        for (int t = 0; t < count; ++t) factors[t] = terms[t].coefficient(i);
        add_multiples<count>(a, factors, vectors, updated, out);
      }
      const Span kept =
          updated.begin > 0 ? Span{0, updated.begin} : Span{updated.end, tile.columns};
      if (a != out) add_multiples<0, T>(a, nullptr, nullptr, kept, out);
      if constexpr (is_complex<T>) {
        const int64_t j = tile.diagonal + i;
        if (p.conjugate && p.kind != Update::ger && j >= updated.begin && j < updated.end)
          out[j].im = 0;
      }
    }
    if (stages_) put(stage.data, stage.row_stride, tile.rows, tile.columns, tile.out);
  }

  UpdateProblem problem_;  // m, n, a and out are swapped or transposed if `is_transposed_`
  bool is_transposed_, is_lower_;
  bool stages_;  // the rows are not dense, so each tile passes through scratch memory
  int64_t width_, bands_, tiles_;  // columns of a tile; bands and tiles of a matrix
  Schedule schedule_;
};

}  // namespace

OPRACK_KERNEL(ForComputeType<RowUpdates>, .op = "blas.ger", .name = "rows", .in_place = "a");
OPRACK_KERNEL(ForComputeType<RowUpdates>, .op = "blas.syr", .name = "rows", .in_place = "a");
OPRACK_KERNEL(ForComputeType<RowUpdates>, .op = "blas.syr2", .name = "rows", .in_place = "a");

}  // namespace oprack::blas
