// log and tanh for AVX-512, which looks up a table in registers as fast as it adds. Short intervals
// need neither a long polynomial nor a division.
#pragma once

#include "oprack/sdk/math/exponent.hpp"

#if OPRACK_AVX512

namespace oprack::sdk::detail {

/// A lookup table in which each column fills two registers. An index is taken modulo their total
/// number of lanes.
template <class T, int width>
struct Table {
  static constexpr int length = 2 * vec<T>::lanes;
  T columns[width][length] = {};

  template <int count>
  constexpr Table(int first_index, const T (&rows)[count][width]) {
    static_assert(count <= length);
    for (int i = 0; i < count; ++i) {
      for (int j = 0; j < width; ++j) columns[j][(first_index + i) % length] = rows[i][j];
    }
  }

  OPRACK_INLINE vec<T> at(vec<unsigned_t<T>> index, int column) const {
    const T* const low = columns[column];
    const T* const high = low + vec<T>::lanes;
    if constexpr (is_same<T, f32>) {
      return from_raw<T>(
          {_mm512_permutex2var_ps(_mm512_loadu_ps(low), index.raw.raw, _mm512_loadu_ps(high))});
    } else {
      return from_raw<T>(
          {_mm512_permutex2var_pd(_mm512_loadu_pd(low), index.raw.raw, _mm512_loadu_pd(high))});
    }
  }
};

/// Row i covers the mantissas nearest to i / steps. It holds a value near steps / i, and the
/// negated logarithm of that value. As in Gal's accurate tables, the value was chosen so that its
/// logarithm is within 0.004 ULP of a float.
template <class T>
struct LogTable;

template <>
struct LogTable<f32> {
  static constexpr int steps = 40;
  static constexpr Table<f32, 2> rows{steps * 3 / 4,
                                      {{1.3335712, -0.28786045},
                                       {1.2903957, -0.25494894},
                                       {1.2500396, -0.22317521},
                                       {1.2122095, -0.1924447},
                                       {1.1765448, -0.162582},
                                       {1.1429069, -0.13357493},
                                       {1.1111343, -0.10538138},
                                       {1.0811346, -0.078011006},
                                       {1.0526547, -0.0513153},
                                       {1.0256566, -0.025332974},
                                       {1, 0},
                                       {0.9755863, 0.02471666},
                                       {0.9523669, 0.04880493},
                                       {0.93027055, 0.07227982},
                                       {0.90910053, 0.095299594},
                                       {0.8889696, 0.11769224},
                                       {0.86954814, 0.13978158},
                                       {0.8510796, 0.16124964},
                                       {0.83336097, 0.1822884},
                                       {0.81632644, 0.20294096},
                                       {0.8001203, 0.2229932},
                                       {0.78433996, 0.24291272},
                                       {0.7692972, 0.26227793},
                                       {0.7546964, 0.2814397},
                                       {0.7407836, 0.30004677},
                                       {0.72719735, 0.31855738},
                                       {0.7143054, 0.33644468},
                                       {0.701768, 0.35415244},
                                       {0.6896704, 0.3715415},
                                       {0.67795265, 0.38867784},
                                       {0.6667925, 0.40527636}}};

  /// (log(1 + r) - r) / r^2, for |r| <= 1 / 60.
  OPRACK_INLINE static vec<f32> tail(vec<f32> r) {
    return polynomial(r, -0.5, 0.33337936, -0.25004655);
  }
};

template <>
struct LogTable<f64> {
  static constexpr int steps = 20;
  static constexpr Table<f64, 2> rows{steps * 3 / 4,
                                      {{1.3333334193333333, -0.2876821369517788},
                                       {1.250000115, -0.2231436433142055},
                                       {1.1764707412352942, -0.1625190595477665},
                                       {1.111111118111111, -0.10536052195782625},
                                       {1.0526316909473683, -0.05129340078754476},
                                       {1, 0},
                                       {0.9523808903809523, 0.0487902292694342},
                                       {0.9090909120909091, 0.09531017650432487},
                                       {0.8695651763913044, 0.13976198952515978},
                                       {0.8333333533333334, 0.18232153279395488},
                                       {0.80000006, 0.22314347631421255},
                                       {0.7692307512307692, 0.26236428786749133},
                                       {0.7407407937407408, 0.3001045209003406},
                                       {0.7142855982857143, 0.33647239902122617},
                                       {0.6896551404137932, 0.371563602832484},
                                       {0.6666663116666667, 0.40546564060830614}}};

  /// The same, for |r| <= 1 / 30.
  OPRACK_INLINE static vec<f64> tail(vec<f64> r) {
    return polynomial(r, -0.5, 0.3333333333333237, -0.24999999999997546, 0.20000000008457916,
                      -0.16666666681384218, 0.14285691259105007, -0.12499969411731594,
                      0.11135775352653479, -0.10026665374585104);
  }
};

/// floor(log2(|x|)), which is infinite for 0 and for infinity.
OPRACK_INLINE vec<f32> exponent_of(vec<f32> x) {
  return from_raw<f32>({_mm512_getexp_ps(x.raw.raw)});
}
OPRACK_INLINE vec<f64> exponent_of(vec<f64> x) {
  return from_raw<f64>({_mm512_getexp_pd(x.raw.raw)});
}

/// The mantissa, scaled to lie from 0.75 up to 1.5. It is 1 for zero and infinity, and NaN for a
/// negative number.
template <class T>
OPRACK_INLINE vec<T> mantissa_of(vec<T> x) {
  constexpr auto signs =
      static_cast<_MM_MANTISSA_SIGN_ENUM>(_MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan);
  if constexpr (is_same<T, f32>) {
    return from_raw<T>({_mm512_getmant_ps(x.raw.raw, _MM_MANT_NORM_p75_1p5, signs)});
  } else {
    return from_raw<T>({_mm512_getmant_pd(x.raw.raw, _MM_MANT_NORM_p75_1p5, signs)});
  }
}

/// The exponent and the mantissa carry subnormal and special values through, with no branch.
template <class T>
OPRACK_INLINE vec<T> log_by_table(vec<T> x) {
  const vec<T> mantissa = mantissa_of(x);
  const vec<T> k = exponent_of(x) - exponent_of(mantissa);
  const auto index = bits_as<unsigned_t<T>>(fma(mantissa, LogTable<T>::steps, shifter<T>));
  const vec<T> r = fma(mantissa, LogTable<T>::rows.at(index, 0), -1);
  // In f32 the rounding of ln(2) is too small to matter.
  const vec<T> first = is_same<T, f32> ? r : fma(k, ln2_low<T>, r);
  const vec<T> rest = fma(r * r, LogTable<T>::tail(r), first);
  return fma(k, ln2, LogTable<T>::rows.at(index, 1) + rest);
}

/// An index is a float's exponent and the first two bits of its fraction. The first row starts just
/// below 1/16, and also covers all smaller numbers.
inline constexpr int first_tanh_index = ((exponent_bias<f32> - 4) << 2) - 1;

/// Each row holds a point near its middle whose tanh is nearly exact, and a minimax polynomial in
/// the distance from there, constant term first.
inline constexpr Table<f32, 7> tanh_rows{
    first_tanh_index,
    {{0, 0, 1, 0, -0.333333, 0, 0.13304213},
     {0.070203, 0.070087895, 0.9950877, -0.06974177, -0.3266068, 0.015997507, -2.0906289},
     {0.085406, 0.08519895, 0.99274117, -0.08457632, -0.32545087, -0.03330172, 22.847538},
     {0.100898, 0.10055699, 0.9898883, -0.09954078, -0.32099494, 0.07467225, 11.503225},
     {0.117617, 0.11707763, 0.98629284, -0.11547279, -0.3157987, 0.07419729, 6.4893217},
     {0.139703, 0.13880119, 0.9807342, -0.13612725, -0.3079979, 0.08893223, 0.051973112},
     {0.171531, 0.16986826, 0.9711448, -0.16496587, -0.29601696, 0.1008812, 1.102723},
     {0.204141, 0.20135173, 0.95945746, -0.19318558, -0.28056145, 0.10706468, -1.1105317},
     {0.233937, 0.22976087, 0.94720995, -0.21763048, -0.26589504, 0.12763815, 0.56044525},
     {0.280406, 0.2732808, 0.9253176, -0.2528702, -0.23927145, 0.14824167, 0.016913068},
     {0.343344, 0.3304595, 0.89079654, -0.29437253, -0.19975556, 0.1644576, 0.10923996},
     {0.403375, 0.38283303, 0.85343885, -0.32672584, -0.15934525, 0.17138061, -0.040656947},
     {0.471562, 0.43946052, 0.80687445, -0.35458982, -0.11313, 0.16824974, -0.01465377},
     {0.559063, 0.5072819, 0.74266505, -0.3767406, -0.056421954, 0.15411173, -0.046620466},
     {0.688937, 0.5972987, 0.6432343, -0.3842024, 0.015048935, 0.11885805, -0.057681087},
     {0.815187, 0.6724417, 0.5478221, -0.3683789, 0.065116666, 0.0791606, -0.0643147},
     {0.93575, 0.7332635, 0.46232465, -0.33900574, 0.0944729, 0.04378189, -0.053251013},
     {1.131125, 0.81140393, 0.34162363, -0.27719653, 0.11105379, 0.0026819652, -0.032106046},
     {1.38175, 0.88134253, 0.22323532, -0.1967479, 0.0989978, -0.021433912, -0.009561764},
     {1.631625, 0.92629266, 0.1419819, -0.13151723, 0.07449973, -0.02508119, 0.001350992},
     {1.867375, 0.95335555, 0.091113195, -0.0868634, 0.052440368, -0.02102105, 0.004593128},
     {2.27425, 0.9790555, 0.041450337, -0.04058106, 0.025909722, -0.011903947, 0.0039765732},
     {2.72675, 0.9914739, 0.016979441, -0.016833894, 0.011035279, -0.0053704986, 0.0019160908},
     {3.247, 0.9969796, 0.0060316883, -0.006013055, 0.003984733, -0.0019894987, 0.000771264},
     {3.73875, 0.9988693, 0.002260119, -0.0022574058, 0.001501905, -0.0007557409, 0.00029294813},
     {4.476, 0.9997411, 0.00051776296, -0.0005170363, 0.0003452454, -0.00018018701, 6.859401e-05},
     {5.5355, 0.9999689, 6.223391e-05, -6.215107e-05, 4.1276522e-05, -2.1678865e-05, 9.32219e-06},
     {6.533, 0.99999577, 8.464824e-06, -8.453824e-06, 5.6162567e-06, -2.9499568e-06, 1.2622124e-06},
     {7.513, 0.9999994, 1.1922186e-06, -1.1919614e-06, 7.932918e-07, -4.117837e-07, 1.6995631e-07},
     {9.1, 1, 5.048491e-08, -2.6210859e-07, -8.530497e-09, 2.1202322e-07, 9.269777e-08},
     {10, 1, 0, 0, 0, 0, 0}}};

OPRACK_INLINE vec<f32> tanh_by_table(vec<f32> x) {
  const vec<f32> a = at_most(abs(x), 10);
  const auto index =
      at_least(shift_right<fraction_bits<f32> - 2>(bits_as<u32>(a)), first_tanh_index);
  const vec<f32> r = a - tanh_rows.at(index, 0);
  vec<f32> y = tanh_rows.at(index, 6);
#pragma GCC unroll 5
  for (int column = 5; column > 0; --column) y = fma(y, r, tanh_rows.at(index, column));
  return copysign(y, x);
}

}  // namespace oprack::sdk::detail

#endif
