// The error function and its complement.
#pragma once

#include "oprack/sdk/math/bases.hpp"

namespace oprack::sdk {

#if OPRACK_SIMD

namespace detail {

/// erf(x) / x - 1 at z = x^2, for |x| <= 1.
template <class T>
OPRACK_INLINE vec<T> erf_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, 0.128379166, -0.376126289, 0.112836182, -0.026855126, 0.00519073382,
                      -0.000803076138, 7.92036808e-05);
  } else {
    return polynomial(z, 0.12837916709551256, -0.37612638903183343, 0.11283791670936744,
                      -0.026866170641891018, 0.005223977595897695, -0.0008548325432127683,
                      0.00012055278557778714, -1.492442193016462e-05, 1.6443536139706458e-06,
                      -1.617874308048739e-07, 1.3591782808778903e-08, -7.557391866111598e-10);
  }
}

/// log2(erfc(1 + t)), for t from 0 to 3 (f32) or 5 (f64), and only as accurate as erf needs.
template <class T>
OPRACK_INLINE vec<T> log2_erfc(vec<T> t) {
  if constexpr (is_same<T, f32>) {
    return polynomial(t, -2.66841674, -3.80722141, -1.2164017, -0.0596987754, 0.0139460433,
                      -0.00237672194, 0.000195479195);
  } else {
    return polynomial(t, -2.6684166967816, -3.807225345853441, -1.2163466576949302,
                      -0.05995998985747065, 0.014475748187072762, -0.0028534981846974725,
                      0.0003423354103837409, 3.8044014363580844e-05, -3.943921150234556e-05,
                      1.4220720583619332e-05, -3.337198065253467e-06, 4.817278994260537e-07,
                      -1.2733831618080478e-08, -1.2410869316544343e-08, 3.0639122985257494e-09,
                      -3.3583745720645495e-10, 1.5048686102797728e-11);
  }
}

}  // namespace detail

template <Real T>
OPRACK_INLINE vec<T> erf(vec<T> x) {
  using namespace detail;
  const vec<T> a = at_most(abs(x), by_precision<T>(4, 6));
  const auto rest = exp2_parts(log2_erfc(a - 1));
  const vec<T> outer = fma(-1 - rest.excess, normal_exp2(rest.shifted_n), 1);
  return copysign(select(a >= 1, outer, fma(a, erf_tail(a * a), a)), x);
}

#else

OPRACK_FROM_LIBRARY(erf)

#endif

namespace detail {

template <class T>
inline constexpr T erfc_middle = by_precision<T>(2, 4);

/// erfc(a) (1 + 2 a) e^(a^2) - 1 at q = (a - erfc_middle) / (a + erfc_middle), for a from 0 to
/// where erfc underflows.
template <class T>
OPRACK_INLINE vec<T> erfc_tail(vec<T> q) {
  if constexpr (is_same<T, f32>) {
    return polynomial(q, 0.276978403, -0.0927638784, -0.166031525, 0.164054275, -0.0542038158,
                      -0.00805641804, 0.00863023382, 0.00130878389, -0.00122803892,
                      -0.000397482043);
  } else {
    return polynomial(q, 0.23299511862555256, -0.1396211168405629, 0.015379652102608004,
                      0.06809705425474988, -0.10103906603565677, 0.09373283499642,
                      -0.06633036582649891, 0.037167515564481224, -0.016197733895042116,
                      0.005031969787495943, -0.0007577743725211247, -0.00019925598497505862,
                      0.00015062615728157058, -2.440041899551934e-05, -1.1233788484411967e-05,
                      5.709411920270173e-06, 3.1317844872505066e-07, -8.204346609791209e-07,
                      5.562632850022769e-08, 1.0172602933509061e-07, -8.1547812367416e-09,
                      -8.44466747169884e-09);
  }
}

}  // namespace detail

/// 1 - erf(x). The versions in the C library and in CUDA have errors above 4 ULP, so they are used
/// only when the result is `Stored` in half precision.
template <class Stored = void, Real T>
OPRACK_INLINE vec<T> erfc(vec<T> x) {
  OPRACK_RECORD_AS("math.erfc", x);
  using namespace detail;
#if !OPRACK_SIMD
  if constexpr (is_half<Stored>) return ::erfc(x.raw);
#endif
  const vec<T> a = at_most(abs(x), by_precision<T>(10.5, 27.5));
  const vec<T> square = a * a;
  const auto bell = exp_parts(-square, fma(-a, a, square));
  // One division yields both quotients. `slip` is the relative error of the quotient that must be
  // precise.
  const vec<T> twice = a + a;
  const vec<T> inverse = 1 / ((1 + twice) * (a + erfc_middle<T>));
  const vec<T> ratio = inverse * (a + erfc_middle<T>);
  const vec<T> slip = fma(-twice, ratio, 1 - ratio);
  const vec<T> tail = erfc_tail(fma(fma(twice, twice, twice), inverse, -1));
  const vec<T> others = fma(slip, bell.excess, slip) + bell.excess;
  const vec<T> upper =
      times_exp2(fma(ratio, fma(tail, others, tail + others), ratio), bell.shifted_n);
  return select(x < 0, 2 - upper, upper);
}

}  // namespace oprack::sdk
