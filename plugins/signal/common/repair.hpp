// The last step of a convolution by FFT, which recomputes the results that the FFT may have spoilt.
//
// An FFT spreads its rounding error over the whole segment, so a result with small terms can drown
// in the error of a distant spike. A NaN or an overflow spreads likewise. The step estimates each
// segment's error from the peaks of its data. It keeps a result only if that error is below 2^13
// epsilon (1e-3 in f32) times the sum of the magnitudes of the result's own terms.
//
// The magnitude of a result is a lower bound on that sum, so about 99% of ordinary results pass at
// once. For each of the others, the step tries the terms of the middle taps, where a linear-phase
// filter peaks. It then starts the direct sum, and stops as soon as the terms so far are large
// enough. If they never are, the finished direct sum replaces the result.
#pragma once

#include <cfloat>

#include "common/steps.hpp"
#include "oprack/sdk/element.hpp"

namespace oprack::signal {

// The arrays are packed, and hold the dtype of the arithmetic.
struct RepairPlaces {
  sdk::Place samples;    // [rows, padded_length()]: segment s starts at s * step
  sdk::Place filters;    // [filters, length]
  sdk::Place responses;  // [filters, bins]: the spectra of the filters, always complex
  sdk::Place results;    // [rows, segments, length]
};

struct Repair {
  // The taps whose terms make up a result.
  struct Taps {
    int64_t begin, end;
  };

  oprack_dtype dtype;
  int64_t samples, taps;  // the lengths of the operands
  Kept kept;
  int64_t rows, segments;
  int64_t length;  // the length of a segment
  int64_t lead;    // the number of results that are dropped from the start of a segment
  int64_t step;    // the number of results that are kept after those
  int64_t bins;
  float error_ratio;  // from `error_ratio_of`
  int batch_rank;
  int64_t batch_shape[OPRACK_MAX_RANK];
  int64_t filter_strides[OPRACK_MAX_RANK];  // counted in filters, and 0 where the batch shares one

  // A segment's largest error, as a fraction of 2^13 epsilon times the sum in `threshold`. It grows
  // with the logarithm of the length. The worst data known, random signs through a pure delay,
  // reach about three quarters of it.
  static float error_ratio_of(int64_t length) {
    return std::max(std::log2(static_cast<float>(length)) / 3, 4.0F) / 8192;
  }

  OPRACK_HOST_DEVICE int64_t padded_length() const { return (segments - 1) * step + length; }

  OPRACK_HOST_DEVICE int64_t filter_of(int64_t row) const {
    int64_t filter = 0;
    for (int axis = batch_rank - 1; axis >= 0; --axis) {
      if (filter_strides[axis] != 0) filter += row % batch_shape[axis] * filter_strides[axis];
      if (axis > 0) row /= batch_shape[axis];
    }
    return filter;
  }

  // The number of results that a segment contributes to the output.
  OPRACK_HOST_DEVICE int64_t width_of(int64_t segment) const {
    const int64_t rest = kept.count - segment * step;
    return rest < step ? rest : step;
  }

  // Leaves out the taps that would meet padding, because an infinite tap times 0 is NaN.
  OPRACK_HOST_DEVICE Taps taps_of(int64_t segment, int64_t result) const {
    const int64_t k = kept.first + segment * step + result;
    return {k < samples ? 0 : k - samples + 1, k < taps ? k + 1 : taps};
  }

  // The least sum of magnitudes for which a result of the segment may be kept. The arguments are
  // the largest magnitudes in the segment's samples, its filter's spectrum and its results. If any
  // of them is not finite, the threshold is NaN, which no comparison passes.
  template <class T>
  OPRACK_HOST_DEVICE T threshold(T sample_peak, T response_peak, T result_peak) const {
    if (result_peak == 0 && (sample_peak == 0 || response_peak == 0)) return 0;
    // `floor` accounts for underflow.
    const T floor = static_cast<T>(length) * static_cast<T>(sizeof(T) == 4 ? FLT_MIN : DBL_MIN);
    const T least =
        ((sample_peak + floor) * (response_peak + floor) + result_peak + floor) * error_ratio;
    return least + (least - least);  // turns an infinity into NaN
  }
};

// A device that can run the step defines this, and names it in its DeviceTraits.
void add_repair(sdk::Sequence& sequence, const sdk::Request& request, const Repair& repair,
                const RepairPlaces& places);

}  // namespace oprack::signal
