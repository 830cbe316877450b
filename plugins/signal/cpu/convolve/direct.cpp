// Direct convolution on the CPU. Complex operands are split into parts, so all arithmetic is real.
#include <cmath>

#include "common/convolution.hpp"
#include "cpu/mover.hpp"
#include "cpu/packet.hpp"
#include "oprack/sdk/team.hpp"

namespace oprack::signal::cpu {
namespace {

// Each tile of results accumulates one tile of taps at a time. In f64 the tiles take 20 KiB of
// stack.
constexpr int64_t tile_results = 1024;
constexpr int64_t tile_taps = 256;
constexpr int unrolled = 8;
template <class T>
constexpr int64_t lanes = register_bytes / sizeof(T);

// The microkernel. It adds sign * samples[i + j] * taps[j], summed over j, to each sums[i]. `count`
// is rounded up to a multiple of `registers` SIMD registers.
template <class T, int registers>
void correlate(const T* samples, const T* taps, int64_t tap_count, T sign, T* sums, int64_t count) {
  for (int64_t i = 0; i < count; i += registers * lanes<T>) {
    Vector<T> partial[registers] = {};
    Vector<T> loaded;
    for (int64_t j = 0; j < tap_count; ++j) {
#pragma GCC unroll 8
      for (int r = 0; r < registers; ++r) {
        std::memcpy(&loaded, samples + i + j + r * lanes<T>, sizeof loaded);
        partial[r] += loaded * taps[j];
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < registers; ++r) {
      std::memcpy(&loaded, sums + i + r * lanes<T>, sizeof loaded);
      loaded += partial[r] * sign;
      std::memcpy(sums + i + r * lanes<T>, &loaded, sizeof loaded);
    }
  }
}

class DirectConvolution {
 public:
  explicit DirectConvolution(const sdk::Request& request)
      : problem_(request),
        dtype_(sdk::compute_dtype(sdk::real_dtype(problem_.out.dtype))),
        load_(sdk::real_dtype(problem_.out.dtype), dtype_),
        store_(dtype_, sdk::real_dtype(problem_.out.dtype)),
        team_(sdk::Team::for_work(request.host(), work_of(problem_))) {}

  void launch(const sdk::Launch& launch) const {
    const int64_t tiles = sdk::ceil_div(problem_.kept.count, tile_results);
    team_.share(problem_.batch.count() * tiles, [&](int64_t begin, int64_t end, int) {
      for (int64_t tile = begin; tile < end; ++tile) {
        sdk::with_element_type<float, double>(dtype_, [&]<class T>(T) {
          convolve_tile<T>(launch, tile / tiles, tile % tiles * tile_results);
        });
      }
    });
  }

 private:
  // The work in element moves. It saturates, because broadcast inputs could make it overflow.
  static int64_t work_of(const Convolution& problem) {
    const int64_t for_each_result = 1 + problem.taps * problem.products() / 8;
    return std::min(sdk::element_count(problem.out), INT64_MAX / for_each_result) * for_each_result;
  }

  // The real or the imaginary parts of one row. The offset and the stride count parts.
  struct PartRow {
    int64_t offset;
    int64_t stride;
  };

  PartRow part_row(const sdk::Layout& layout, Convolution::Operand operand, int64_t row,
                   int64_t part) const {
    const int64_t parts = Convolution::parts_of(layout);
    return {problem_.batch.offset(operand, row) * parts + part, sdk::stride(layout, -1) * parts};
  }

  template <class T>
  void convolve_tile(const sdk::Launch& launch, int64_t row, int64_t first) const {
    const int64_t count = std::min(tile_results, problem_.kept.count - first);
    const int64_t parts = Convolution::parts_of(problem_.out);
    for (int64_t part = 0; part < parts; ++part) {
      alignas(64) T sums[tile_results];
      std::fill_n(sums, sdk::round_up(count, unrolled * lanes<T>), 0);
      for (int64_t of_signal = 0; of_signal < Convolution::parts_of(problem_.signal); ++of_signal) {
        const int64_t of_filter = part ^ of_signal;
        if (of_filter >= Convolution::parts_of(problem_.filter)) continue;
        add_products<T>(launch,
                        part_row(problem_.signal, Convolution::signal_operand, row, of_signal),
                        part_row(problem_.filter, Convolution::filter_operand, row, of_filter),
                        of_signal && of_filter ? -1 : 1, problem_.kept.first + first, sums, count);
      }
      const PartRow out = part_row(problem_.out, Convolution::out_operand, row, part);
      store_.move(sums, {0}, store_.target(launch.output(), out.offset + first * out.stride),
                  {0, out.stride}, 1, count);
    }
  }

  // `first` is the index of sums[0] in the full convolution.
  template <class T>
  void add_products(const sdk::Launch& launch, PartRow signal, PartRow filter, T sign,
                    int64_t first, T* sums, int64_t count) const {
    const bool is_short = count < unrolled * lanes<T> / 2;
    const int64_t rounded = sdk::round_up(count, is_short ? lanes<T> : unrolled * lanes<T>);
    for (int64_t tap = 0; tap < problem_.taps; tap += tile_taps) {
      const int64_t tap_count = std::min(tile_taps, problem_.taps - tap);
      const int64_t last_tap = tap + tap_count - 1;
      T taps[tile_taps];  // reversed
      load_.move(load_.source(launch.input(problem_.filter_input),
                              filter.offset + last_tap * filter.stride),
                 {0, -filter.stride}, taps, {0}, 1, tap_count);

      alignas(64) T samples[tile_results + tile_taps];
      const int64_t origin = first - last_tap;
      const int64_t size = rounded + tap_count - 1;
      const int64_t begin = std::clamp<int64_t>(-origin, 0, size);
      const int64_t end = std::clamp(problem_.samples - origin, begin, size);
      std::fill(samples, samples + begin, 0);
      std::fill(samples + end, samples + size, 0);
      load_.move(load_.source(launch.input(problem_.signal_input),
                              signal.offset + (origin + begin) * signal.stride),
                 {0, signal.stride}, samples + begin, {0}, 1, end - begin);

      const auto is_finite = [](T value) { return std::isfinite(value); };
      if (end - begin == size || std::all_of(taps, taps + tap_count, is_finite)) {
        (is_short ? correlate<T, 1> : correlate<T, unrolled>)(samples, taps, tap_count, sign, sums,
                                                              count);
        continue;
      }
      // A tap that is not finite must skip the padding, because its product with 0 is NaN.
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t at = std::max(i, begin); at < std::min(i + tap_count, end); ++at) {
          sums[i] += sign * samples[at] * taps[at - i];
        }
      }
    }
  }

  Convolution problem_;
  oprack_dtype dtype_;  // the real dtype of the arithmetic
  Mover load_, store_;
  sdk::Team team_;
};

}  // namespace

OPRACK_KERNEL(DirectConvolution, .op = "signal.convolve", .name = "direct", .schema_version = 2);

}  // namespace oprack::signal::cpu
