// The CPU's version of the step that common/repair.hpp describes. It finds the peaks of a segment
// and then checks the segment's results, while they are still in the cache.
#include "common/repair.hpp"

#include "cpu/packet.hpp"
#include "cpu/peak.hpp"
#include "oprack/sdk/team.hpp"

namespace oprack::signal {
namespace cpu {
namespace {

// A running sum of products, and of their magnitudes. An element is `parts` values of type T.
template <class T, int parts>
struct DirectSum {
  T value[parts] = {};
  T magnitude = 0;

  // Adds x[-j] y[j] for each j below `count`.
  void add(const T* x, const T* y, int64_t count) {
    using P = Packet<T>;
    constexpr int64_t lanes = register_bytes / sizeof(T);
    const auto load = [](const T* at) {
      return P::load(reinterpret_cast<const sdk::complex<T>*>(at));
    };
    const auto absolute = [](Vector<T> v) { return v > -v ? v : -v; };
    Vector<T> straight{}, crossed{}, sizes{};
    int64_t i = 0;
    for (; i + lanes <= count * parts; i += lanes) {
      const P samples = load(x + parts - lanes - i).reversed();
      const Vector<T> taps = load(y + i).parts;
      // Reversing real numbers also swaps the two halves of each pair.
      const Vector<T> products = (parts == 1 ? samples.swapped() : samples).parts * taps;
      straight += products;
      if constexpr (parts == 1) {
        sizes += absolute(products);
      } else {
        const Vector<T> mixed = samples.swapped().parts * taps;
        crossed += mixed;
        sizes += absolute(products) + absolute(mixed);
      }
    }
    for (; i < count * parts; i += parts) {
      for (int part = 0; part < parts; ++part) {
        const T product = x[part - i] * y[i + part];
        const T mixed = parts == 1 ? 0 : x[1 - part - i] * y[i + part];
        straight[part] += product;
        crossed[0] += mixed;
        sizes[0] += std::abs(product) + std::abs(mixed);
      }
    }
    T re = 0, im = 0, size = 0;
    for (int lane = 0; lane < lanes; lane += 2) {
      re += parts == 1 ? straight[lane] + straight[lane + 1] : straight[lane] - straight[lane + 1];
      im += crossed[lane] + crossed[lane + 1];
      size += sizes[lane] + sizes[lane + 1];
    }
    value[0] += re;
    if constexpr (parts == 2) value[1] += im;
    // The four real products of two complex numbers add up to at most twice the magnitude.
    magnitude += size / parts;
  }
};

template <class T, int parts>
class CpuRepair {
 public:
  CpuRepair(const sdk::Host& host, const Repair& repair, const RepairPlaces& places)
      : repair_(repair),
        places_(places),
        segments_team_(sdk::Team::for_work(host, repair.rows * repair.segments * repair.length)),
        results_team_(host) {
    // Threads take whole segments, unless there are too few to go round.
    if (repair.rows * repair.segments < segments_team_.size()) {
      std::swap(segments_team_, results_team_);
    }
  }

  void operator()(const sdk::Launch& launch, char* /*scratch*/) const {
    const Repair& r = repair_;
    const auto array = [&](sdk::Place place, int64_t offset) {
      return reinterpret_cast<T*>(place.address(launch)) + offset;
    };
    segments_team_.share(r.rows * r.segments, [&](int64_t begin, int64_t end, int) {
      int64_t measured_filter = -1;
      T response_peak = 0;
      for (int64_t item = begin; item < end; ++item) {
        const int64_t row = item / r.segments;
        const int64_t index = item % r.segments;
        const int64_t filter = r.filter_of(row);
        if (std::exchange(measured_filter, filter) != filter) {
          response_peak = peak_of(array(places_.responses, 2 * filter * r.bins), 2 * r.bins);
        }
        const T* samples =
            array(places_.samples, (row * r.padded_length() + index * r.step) * parts);
        T* results = array(places_.results, item * r.length * parts);
        const Segment segment{index, samples + r.lead * parts,
                              array(places_.filters, filter * r.length * parts),
                              results + r.lead * parts,
                              r.threshold(peak_of(samples, r.length * parts), response_peak,
                                          peak_of(results, r.length * parts))};
        results_team_.share(r.width_of(index),
                            [&](int64_t first, int64_t last, int) { check(segment, first, last); });
      }
    });
  }

 private:
  // Sample 0 is the one that tap 0 multiplies in result 0.
  struct Segment {
    int64_t index;
    const T* samples;
    const T* filter;
    T* results;
    T threshold;
  };

  void check(const Segment& segment, int64_t begin, int64_t end) const {
    using Mask = sdk::unsigned_t<T>;
    constexpr int64_t group = 32 / parts;
    const T threshold = segment.threshold;
    for (int64_t first = begin; first < end; first += group) {
      const T* values = segment.results + first * parts;
      const auto count = static_cast<Mask>(std::min(group, end - first) * parts);
      Mask doubtful = 0;
      for (Mask i = 0; i < count; ++i) doubtful |= Mask{!(std::abs(values[i]) >= threshold)} << i;
      if (parts == 2) doubtful &= doubtful >> 1 & 0x55555555;
      for (; doubtful != 0; doubtful &= doubtful - 1) {
        settle(segment, first + std::countr_zero(doubtful) / parts);
      }
    }
  }

  void settle(const Segment& segment, int64_t result) const {
    const auto [begin, end] = repair_.taps_of(segment.index, result);
    const auto sample = [&](int64_t tap) { return segment.samples + (result - tap) * parts; };
    const int64_t middle = (begin + end - 1) / 2;
    if (std::abs(*sample(middle) * segment.filter[middle * parts]) >= segment.threshold) return;
    DirectSum<T, parts> sum;
    // Short runs come first, because most results need only a few terms.
    for (int64_t tap = begin, run = 16; tap < end;
         tap += run, run = std::min<int64_t>(4 * run, 1024)) {
      sum.add(sample(tap), segment.filter + tap * parts, std::min(run, end - tap));
      if (sum.magnitude >= segment.threshold) return;
    }
    std::copy_n(sum.value, parts, segment.results + result * parts);
  }

  Repair repair_;
  RepairPlaces places_;
  sdk::Team segments_team_, results_team_;  // At most one of them has several threads.
};

}  // namespace
}  // namespace cpu

void add_repair(sdk::Sequence& sequence, const sdk::Request& request, const Repair& repair,
                const RepairPlaces& places) {
  sdk::with_element_type<float, double, sdk::c64, sdk::c128>(repair.dtype, [&]<class E>(E) {
    sequence.add_step(cpu::CpuRepair < sdk::real_t<E>,
                      sdk::is_complex<E> ? 2 : 1 > (request.host(), repair, places));
  });
}

}  // namespace oprack::signal
