// The general gemm kernel. Threads take rectangles of the output and compute them block by block.
// An operand is copied only where its dtype, strides or size call for it, so a small product
// usually goes straight to the register tiles.
#include <cmath>

#include "cpu/gemm_call.hpp"

namespace oprack::blas {
namespace {

// Puts re + sign im in the place of each real part. It writes whole vectors.
void add_parts(const c64* numbers, int64_t count, f32 sign, c64* sums) {
  const auto add = [signs = broadcast(sign)](Vec<f32> x) {
    return add_product(swap_parts(x), signs, x);
  };
  int64_t j = 0;
#pragma GCC unroll 4
  for (; j + lanes<c64> <= count; j += lanes<c64>) store_vec(sums + j, add(load_vec(numbers + j)));
  if (j < count) store_vec(sums + j, add(load_first(numbers + j, count - j)));
}

template <class Factor, class T>
class BlockedProduct {
 public:
  BlockedProduct(const OrientedGemm& problem, const sdk::Request& request)
      : problem_(problem), schedule_(request.host()) {
    const sdk::Host host = request.host();
    const auto& p = problem_;
    const int64_t level_1 = cache_bytes(host, 1) / size, level_2 = cache_bytes(host, 2) / size;
    const bool is_thin = p.m <= 2 * tile_rows<Factor>;
    must_pack_a_ = p.a.dtype != sdk::dtype_of<T> ||
                   (p.a.column_stride != 1 && (by_planes || p.m * p.k > 2 * level_1));
    packs_b_ = by_planes || !has_vector_rows<T>(p.b) || (!is_thin && p.k * p.n > level_1);
    stages_ = !has_vector_rows<T>(p.out) || !has_vector_rows<T>(p.c);
    prefetches_ = !is_thin && p.m * (p.n + p.k) > level_2 / 2;

    // A block of b stays in the level 2 cache, which another thread may share, while rows of a pass
    // over it. Planes must be wide enough to pay for the sums of a's parts.
    const int64_t fitting = level_2 * 3 / 8 / planes / deepest;
    const int64_t widest = round_up(std::max<int64_t>(fitting, by_planes ? 256 : 1), panel);
    Sizes limits{1026, p.n, deepest, widest};
    if (!packs_b_ && p.n * size > 8 * line_bytes && p.k * p.n > level_1) {
      limits.depth = 16;  // b is read once: sweep along a few of its rows at a time
      limits.width = p.n;
    }
    if (stages_) limits.rows = limits.columns = 512;
    const auto fits = [&](int64_t columns_to_pack_a) {
      divide(host, limits, columns_to_pack_a);
      return schedule_.workspace_bytes() <= request.workspace_limit();
    };
    // Each block of b fetches all of a again. Where a small cache keeps the blocks narrow, and each
    // row of a lies in a page of its own, a compact copy soon pays for itself.
    const bool gains_by_copy = packs_b_ && prefetches_ && fitting * planes * size < 1024 &&
                               std::abs(p.a.row_stride) * int64_t{sizeof(T)} >= page_bytes;
    if ((gains_by_copy && fits(8 * fitting)) || fits(never)) return;

    // Blocks this small fit on the stack.
    constexpr int64_t width = 4 * line_bytes / size;
    limits = {limits.rows, stages_ ? width : p.n, 96 / planes, width};
    for (; schedule_.workspace_bytes() > 0; limits.rows /= 2) divide(host, limits, never);
  }

  uint64_t workspace_bytes() const { return schedule_.workspace_bytes(); }

  void launch(const sdk::Launch& launch) const {
    if (is_one_layer_) return launch_one_layer(launch);
    schedule_.run(launch, [&](int64_t item, char* scratch) {
      const bool is_whole = rectangles_ == 1;
      GemmCall<T> call = problem_.template call<T>(launch, is_whole ? item : item / rectangles_);
      if (is_whole) return compute_rectangle(call, problem_.m, problem_.n, scratch);
      const int64_t i = item % rectangles_ / across_ * sizes_.rows;
      const int64_t j = item % across_ * sizes_.columns;
      call.a = call.a.from(i, 0);
      call.b = call.b.from(0, j);
      call.c = call.c.from(i, j);
      call.out = call.out.from(i, j);
      compute_rectangle(call, std::min(sizes_.rows, problem_.m - i),
                        std::min(sizes_.columns, problem_.n - j), scratch);
    });
  }

 private:
  static constexpr bool by_planes = !std::is_same_v<Factor, T>;
  static constexpr int planes = by_planes ? 3 : 1;
  // Deeper blocks pass over the output less often, but their sums gather more error.
  static constexpr int64_t deepest = by_planes ? 256 : 384;
  static constexpr int64_t never = INT64_MAX;
  static constexpr int64_t size = sizeof(Factor);
  static constexpr int64_t panel = panel_width<Factor>;

  struct Sizes {
    int64_t rows, columns;  // of a rectangle
    int64_t depth, width;   // of a block of b
  };

  // Picks the rectangles, within `limits`, with which the busiest thread ends soonest.
  void choose_rectangles(int64_t threads, const Sizes& limits) {
    const auto& p = problem_;
    const int64_t least_down = ceil_div(p.m, limits.rows);
    const int64_t least_across = ceil_div(p.n, limits.columns);
    double best = INFINITY;
    // Among many threads some are slow, and the others wait for this much of their last rectangle.
    const double wait = threads > 2 ? 0.15 * std::log2(static_cast<double>(threads) / 2) : 0;
    const int64_t most = threads > 2 ? 8 * threads : threads;
    for (int64_t more_down = 0; more_down < most; ++more_down) {
      for (int64_t more_across = 0; more_across <= most / (more_down + 1); ++more_across) {
        const int64_t rows = piece_length(p.m, least_down + more_down, tile_rows<Factor>);
        const int64_t columns = piece_length(p.n, least_across + more_across, panel);
        const int64_t items = p.batch.count() * ceil_div(p.m, rows) * ceil_div(p.n, columns);
        // Packing b costs as much as 12 more rows, and fetching a as much as 24 more columns.
        const double time = (static_cast<double>(ceil_div(items, threads)) + wait) *
                            static_cast<double>((rows + 12) * (columns + 24));
        if (time >= best) continue;
        best = time;
        sizes_.rows = std::min(rows, p.m);
        sizes_.columns = std::min(columns, p.n);
      }
    }
    across_ = ceil_div(p.n, sizes_.columns);
    rectangles_ = across_ * ceil_div(p.m, sizes_.rows);
  }

  // Rectangles with at least `columns_to_pack_a` columns copy a, even where they need not.
  void divide(const sdk::Host& host, const Sizes& limits, int64_t columns_to_pack_a) {
    const auto& p = problem_;
    // A low or narrow tile takes nearly as long as a full one.
    const double cost =
        cost_of_products<Factor>(planes * static_cast<double>(round_up(p.m, tile_rows<Factor>)) *
                                 static_cast<double>(round_up(p.n, panel) * (p.k + 4)));
    const int64_t count = p.batch.count();
    choose_rectangles(affordable_tasks(cost * static_cast<double>(count), host.thread_count()),
                      limits);
    sizes_.depth = piece_length(p.k, ceil_div(p.k, limits.depth), 1);
    sizes_.width = piece_length(sizes_.columns, ceil_div(sizes_.columns, limits.width), panel);
    packs_a_ = must_pack_a_ || sizes_.columns >= columns_to_pack_a;

    ScratchLayout scratch;
    b_plane_ = packs_b_ ? panels_size<Factor>(sizes_.depth, sizes_.width) : 0;
    b_offset_ = scratch.add<Factor>(planes * b_plane_);
    a_offset_ = scratch.add<T>(packs_a_ ? sizes_.rows * padded_stride<T>(sizes_.depth) : 0);
    sums_offset_ =
        scratch.add<T>(by_planes ? tile_rows<Factor> * padded_stride<T>(sizes_.depth) : 0);
    stage_offset_ = scratch.add<T>(stages_ ? sizes_.rows * padded_stride<T>(sizes_.columns) : 0);
    schedule_ = Schedule(host, count * rectangles_, cost / static_cast<double>(rectangles_),
                         scratch.bytes());
    is_one_layer_ = !by_planes && count * rectangles_ == 1 && sizes_.depth >= p.k && !stages_ &&
                    schedule_.workspace_bytes() == 0;
  }

  // For a small product, whose bookkeeping must cost next to nothing.
  void launch_one_layer(const sdk::Launch& launch) const {
    alignas(line_bytes) char scratch[Schedule::stack_bytes];
    add_layer(problem_.template call<T>(launch, 0), problem_.m, problem_.n, 0, scratch);
  }

  // Sums in the output itself where that holds T, and in a stage that is rounded once where not.
  void compute_rectangle(GemmCall<T>& call, int64_t m, int64_t n, char* scratch) const {
    const Matrix out = call.out;
    if (stages_) {
      const Panels<T> stage{array_at<T>(scratch, stage_offset_), padded_stride<T>(n)};
      if (!is_zero(call.beta)) gather(call.c, m, n, stage);
      call.c = call.out = Matrix(stage.data, stage.row_stride, 1);
    }
    int64_t p = 0;
    do {
      add_layer(call, m, n, p, scratch);
      call.c = call.out;
      call.beta = one<T>;
      p += sizes_.depth;
    } while (p < call.k);
    if (stages_) scatter(call.out.template as<T>(), call.out.row_stride, m, n, out);
  }

  // The product of the columns of a and the rows of b from `p` on, one block deep.
  OPRACK_INLINE void add_layer(const GemmCall<T>& call, int64_t m, int64_t n, int64_t p,
                               char* scratch) const {
    const int64_t depth = std::min(sizes_.depth, call.k - p);
    Matrix a = call.a.from(0, p);
    if (packs_a_) {
      const Panels<T> packed{array_at<T>(scratch, a_offset_), padded_stride<T>(depth)};
      gather(a, m, depth, packed);
      a = Matrix(packed.data, packed.row_stride, 1);
    }

    for (int64_t j = 0; j < n; j += sizes_.width) {
      const Matrix b = call.b.from(p, j);
      Panels<Factor> panels{b.as<Factor>(), b.row_stride};
      const int64_t width = std::min(sizes_.width, n - j);
      if (packs_b_) {
        panels = panels_at(array_at<Factor>(scratch, b_offset_), sizes_.depth);
        if constexpr (by_planes) {
          gather_planes(b, depth, width, problem_.b.conjugate, panels, b_plane_);
        } else {
          gather(b, depth, width, panels);
        }
      }
      Block<Factor, T> block = problem_.block(call, a, panels, m, width, depth);
      block.c += j;
      block.out += j;
      block.prefetches = prefetches_;
      if constexpr (by_planes) {
        multiply_planes(block, array_at<c64>(scratch, sums_offset_));
      } else {
        multiply(block);
      }
    }
  }

  // A complex product is a sum of three real ones, between like planes of a and b. Those of a's
  // real and imaginary parts are read where they lie, in its dense rows of complex numbers. A row
  // of tiles takes all three in turn, while it is in the cache.
  void multiply_planes(const Block<f32, c64>& whole, c64* sums) const {
    const f32 sign = whole.conjugate_a ? -1 : 1;
    const c64 scales[] = {times(whole.alpha, c64{1, -1}), times(whole.alpha, c64{-sign, -sign}),
                          times(whole.alpha, c64{0, 1})};
    const int64_t sums_stride = padded_stride<c64>(whole.k);
    for (int64_t i = 0; i < whole.m; i += tile_rows<f32>) {
      Block<f32, c64> block = whole;
      block.m = std::min<int64_t>(tile_rows<f32>, whole.m - i);
      block.a_column_stride = 2;
      block.c += i * block.c_row_stride;
      block.out += i * block.out_row_stride;
      const c64* const rows = reinterpret_cast<const c64*>(whole.a) + i * whole.a_row_stride;
      for (int64_t row = 0; row < block.m; ++row) {
        add_parts(rows + row * whole.a_row_stride, block.k, sign, sums + row * sums_stride);
      }
      for (int plane = 0; plane < planes; ++plane) {
        block.a = plane < 2 ? reals(rows) + plane : reals(sums);
        block.a_row_stride = 2 * (plane < 2 ? whole.a_row_stride : sums_stride);
        block.prefetches = whole.prefetches && plane == 0;
        block.alpha = scales[plane];
        multiply(block);
        block.b.data += b_plane_;
        block.c = block.out;
        block.c_row_stride = block.out_row_stride;
        block.beta = one<c64>;
      }
    }
  }

  OrientedGemm problem_;
  bool must_pack_a_, packs_a_, packs_b_, stages_, prefetches_;
  bool is_one_layer_ = false;
  Sizes sizes_{};
  int64_t across_ = 1, rectangles_ = 1;  // in one matrix
  int64_t b_plane_ = 0;                  // in elements
  int64_t a_offset_ = 0, b_offset_ = 0, sums_offset_ = 0, stage_offset_ = 0;
  Schedule schedule_;
};

template <class T>
struct Blocked : BlockedProduct<T, T> {
  explicit Blocked(const sdk::Request& request)
      : BlockedProduct<T, T>(along_rows(request), request) {}
};

struct ThreeProducts : BlockedProduct<f32, c64> {
  explicit ThreeProducts(const sdk::Request& request)
      : BlockedProduct(along_rows(request), request) {}

  static void supports(const sdk::Request& request) {
    constexpr int64_t least = 128;  // below it, making the planes costs more than it saves
    const GemmProblem p(request);
    if (p.precision != Precision::fast || sdk::compute_dtype(p.out.dtype) != OPRACK_C64 ||
        std::min({p.m, p.n, p.k}) < least) {
      sdk::unsupported("it needs precision=fast, c32 or c64, and sizes of at least ", least);
    }
  }
};

}  // namespace

OPRACK_KERNEL(ForComputeType<Blocked>, .op = "blas.gemm", .name = "blocked",
              .in_place_inputs = 1 << gemm_c);
OPRACK_KERNEL(ThreeProducts, .op = "blas.gemm", .name = "three_products", .priority = 1,
              .in_place_inputs = 1 << gemm_c);

}  // namespace oprack::blas
