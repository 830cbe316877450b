// The CPU's version of the step that common/repair.hpp describes. It finds the peaks of a segment
// and then checks the segment's results, while they are still in the cache.
//
// Every result in a stretch of silence is doubtful. So where the samples or the taps hold many
// zeros, the direct sums skip those.
#include "common/repair.hpp"

#include "cpu/convolve/nonzeros.hpp"
#include "cpu/packet.hpp"
#include "cpu/peak.hpp"
#include "oprack/sdk/team.hpp"

namespace oprack::signal {
namespace cpu {
namespace {

// A running sum of products, and a lower bound on the sum of their magnitudes. An element is
// `parts` values of type T.
template <class T, int parts>
struct DirectSum {
  T value[parts] = {};
  T magnitude = 0;

  // No further term can change such a sum.
  bool is_nan() const { return std::isnan(value[0]) && std::isnan(value[parts - 1]); }

  void add(const DirectSum& other) {
    for (int part = 0; part < parts; ++part) value[part] += other.value[part];
    magnitude += other.magnitude;
  }

  void add_term(const T* x, const T* y) {
    if constexpr (parts == 1) {
      value[0] += x[0] * y[0];
      magnitude += std::abs(x[0] * y[0]);
    } else {
      value[0] += x[0] * y[0] - x[1] * y[1];
      value[1] += x[0] * y[1] + x[1] * y[0];
      for (const T factor : {y[0], y[1]}) {
        magnitude += (std::abs(x[0] * factor) + std::abs(x[1] * factor)) / 2;
      }
    }
  }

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
    for (; i < count * parts; i += parts) add_term(x - i, y + i);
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

  uint64_t scratch_bytes() const { return segments_team_.size() * list_room() * sizeof(int64_t); }

  void operator()(const sdk::Launch& launch, char* scratch) const {
    const Repair& r = repair_;
    const auto array = [&](sdk::Place place, int64_t offset) {
      return reinterpret_cast<T*>(place.address(launch)) + offset;
    };
    segments_team_.share(r.rows * r.segments, [&](int64_t begin, int64_t end, int slot) {
      int64_t* lists = sdk::array_at<int64_t>(scratch, 0) + slot * list_room();
      int64_t measured_filter = -1;
      T response_peak = 0;
      Nonzeros nonzero_taps;
      for (int64_t item = begin; item < end; ++item) {
        const int64_t row = item / r.segments;
        const int64_t index = item % r.segments;
        const int64_t filter = r.filter_of(row);
        const T* taps = array(places_.filters, filter * r.length * parts);
        if (std::exchange(measured_filter, filter) != filter) {
          response_peak = peak_of(array(places_.responses, 2 * filter * r.bins), 2 * r.bins);
          nonzero_taps = Nonzeros::of<parts>(taps, 0, r.taps, lists);
        }
        const T* samples =
            array(places_.samples, (row * r.padded_length() + index * r.step) * parts);
        T* results = array(places_.results, item * r.length * parts);
        Segment segment{index, samples + r.lead * parts, taps, results + r.lead * parts,
                        r.threshold(peak_of(samples, r.length * parts), response_peak,
                                    peak_of(results, r.length * parts))};
        const int64_t width = r.width_of(index);
        // A zero may be skipped only among finite values, because 0 times an infinity is NaN.
        if (!std::isnan(segment.threshold)) {
          segment.nonzero_taps = nonzero_taps;
          segment.nonzero_samples =
              Nonzeros::of<parts>(segment.samples, 1 - r.taps_of(index, 0).end,
                                  width - r.taps_of(index, width - 1).begin, lists + r.taps);
        }
        results_team_.share(width,
                            [&](int64_t first, int64_t last, int) { check(segment, first, last); });
      }
    });
  }

 private:
  using Sum = DirectSum<T, parts>;

  // Sample 0 is the one that tap 0 multiplies in result 0.
  struct Segment {
    int64_t index;
    const T* samples;
    const T* filter;
    T* results;
    T threshold;
    Nonzeros nonzero_taps = {};
    Nonzeros nonzero_samples = {};

    const T* sample(int64_t result, int64_t tap) const { return samples + (result - tap) * parts; }
  };

  // The most positions in the two lists of one segment.
  int64_t list_room() const { return repair_.taps + repair_.length; }

  // Each thread has its own copy of the segment, in which to slide the lists' windows.
  void check(Segment segment, int64_t begin, int64_t end) const {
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

  void settle(Segment& segment, int64_t result) const {
    const Repair::Taps taps = repair_.taps_of(segment.index, result);
    const int64_t middle = (taps.begin + taps.end - 1) / 2;
    const T term = *segment.sample(result, middle) * segment.filter[middle * parts];
    if (std::abs(term) >= segment.threshold) return;
    const Sum sum = sum_nonzero_terms(segment, result, taps);
    if (sum.magnitude >= segment.threshold) return;
    std::copy_n(sum.value, parts, segment.results + result * parts);
  }

  // Both kinds of sum stop early if the magnitude reaches the threshold.
  static Sum sum_nonzero_terms(Segment& segment, int64_t result, Repair::Taps taps) {
    // One term at a time is faster than SIMD if this many taps have at most one nonzero term.
    constexpr int64_t least_gap = 16;
    constexpr size_t run = 64;
    Repair::Taps narrowed = taps;
    for (const bool of_samples : {true, false}) {
      Nonzeros& list = of_samples ? segment.nonzero_samples : segment.nonzero_taps;
      if (!list.is_listed()) continue;
      std::span<const int64_t> positions =
          of_samples ? list.slide_to(result - taps.end + 1, result - taps.begin + 1)
                     : list.slide_to(taps.begin, taps.end);
      if (positions.empty()) return {};
      const auto tap_at = [&](int64_t position) {
        return of_samples ? result - position : position;
      };
      const int64_t front = tap_at(positions.front());
      const int64_t back = tap_at(positions.back());
      narrowed = {std::max(narrowed.begin, std::min(front, back)),
                  std::min(narrowed.end, std::max(front, back) + 1)};
      if (std::ssize(positions) * least_gap > narrowed.end - narrowed.begin) continue;
      Sum sum;
      while (!positions.empty() && sum.magnitude < segment.threshold) {
        Sum partial;
        const size_t count = std::min(run, positions.size());
        for (const int64_t position : positions.first(count)) {
          const int64_t tap = tap_at(position);
          partial.add_term(segment.sample(result, tap), segment.filter + tap * parts);
        }
        sum.add(partial);
        positions = positions.subspan(count);
      }
      return sum;
    }
    return sum_terms(segment, result, narrowed);
  }

  // The two halves of the taps take turns, because a decaying filter is largest at its start and a
  // linear-phase filter in its middle. Short runs come first, because most sums stop early.
  static Sum sum_terms(const Segment& segment, int64_t result, Repair::Taps taps) {
    constexpr int64_t first_run = 16;
    const int64_t middle = taps.begin + (taps.end - taps.begin) / (2 * first_run) * first_run;
    Repair::Taps halves[] = {{middle, taps.end}, {taps.begin, middle}};
    Sum sum;
    for (int64_t run = first_run; halves[0].begin < taps.end;
         run = std::min<int64_t>(4 * run, 1024)) {
      for (Repair::Taps& half : halves) {
        const int64_t count = std::min(run, half.end - half.begin);
        sum.add(segment.sample(result, half.begin), segment.filter + half.begin * parts, count);
        half.begin += count;
        if (sum.magnitude >= segment.threshold || sum.is_nan()) return sum;
      }
    }
    return sum;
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
    constexpr int parts = sdk::is_complex<E> ? 2 : 1;
    const cpu::CpuRepair<sdk::real_t<E>, parts> step(request.host(), repair, places);
    sequence.add_step(step, step.scratch_bytes());
  });
}

}  // namespace oprack::signal
