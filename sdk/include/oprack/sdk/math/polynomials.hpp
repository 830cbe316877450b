// The polynomials behind the math functions. Each is a minimax fit, weighted by its share of the
// final result's relative error, with the coefficients rounded one at a time and the rest refitted.
#pragma once

#include "oprack/sdk/vec.hpp"

namespace oprack::sdk::detail {

template <class T, class... Rest>
OPRACK_INLINE vec<T> horner_by_pairs(vec<T> x, vec<T> square, f64 c0, f64 c1, Rest... rest) {
  const vec<T> pair = fma(x, c1, c0);
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return fma(square, rest..., pair);
  } else {
    return fma(square, horner_by_pairs(x, square, rest...), pair);
  }
}

template <class T, class... Rest>
OPRACK_INLINE vec<T> horner_by_fours(vec<T> x, vec<T> square, f64 c0, f64 c1, f64 c2, f64 c3,
                                     Rest... rest) {
  const vec<T> four = horner_by_pairs(x, square, c0, c1, c2, c3);
  if constexpr (sizeof...(rest) == 0) {
    return four;
  } else if constexpr (sizeof...(rest) == 1) {
    return fma(square * square, rest..., four);
  } else if constexpr (sizeof...(rest) < 4) {
    return fma(square * square, horner_by_pairs(x, square, rest...), four);
  } else {
    return fma(square * square, horner_by_fours(x, square, rest...), four);
  }
}

/// `c0 + c1 x + c2 x^2 + ...`. Estrin's scheme shortens the chain of dependent operations. The last
/// step is Horner's, so that the leading term is rounded only once.
template <class T, class... Rest>
OPRACK_INLINE vec<T> polynomial(vec<T> x, f64 c0, Rest... rest) {
  if constexpr (sizeof...(rest) < 10) {
    return fma(x, horner_by_pairs(x, x * x, rest...), c0);
  } else {
    return fma(x, horner_by_fours(x, x * x, rest...), c0);
  }
}

/// (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2.
template <class T>
OPRACK_INLINE vec<T> exp_tail(vec<T> r) {
  if constexpr (is_same<T, f32>) {
    return polynomial(r, 0.5, 0.166666657, 0.0416664928, 0.00833354425, 0.00139323401,
                      0.000197634377);
  } else {
    return polynomial(r, 0.5, 0.16666666666666677, 0.041666666666666685, 0.00833333333332179,
                      0.0013888888888893695, 0.0001984126988537325, 2.48015872790206e-05,
                      2.75572451035761e-06, 2.755732941071391e-07, 2.5108709722264796e-08,
                      2.0893989481921772e-09);
  }
}

/// 2 Q(a) (1 + a) e^(a^2 / 2) - 1 at q = (a - 4) / (a + 4), where Q is the normal distribution's
/// upper tail. For a up to 15 (f32) or 39 (f64), past which a Q(a) underflows.
template <class T>
OPRACK_INLINE vec<T> normal_tail(vec<T> q) {
  if constexpr (is_same<T, f32>) {
    return polynomial(q, -0.0558935851, -0.193406954, 0.0279991794, 0.0572002977, -0.0643944442,
                      0.0358786471, -0.0100093829, -0.000603717403, 0.00138758356, -0.000124224869,
                      -0.000145304875);
  } else {
    return polynomial(q, -0.05589358698031064, -0.19340695465305152, 0.02799926944885135,
                      0.05720072810709125, -0.06439567485619499, 0.035872194959665635,
                      -0.010004757181641353, -0.0005712462002806997, 0.0013897942041020733,
                      -0.00018886047578861007, -0.00017570633132606262, 4.2499958054666546e-05,
                      2.725357267909942e-05, -6.864016456835809e-06, -5.225321791505087e-06,
                      8.083381492894765e-07, 1.1030701489048213e-06, 3.508651025847623e-09,
                      -2.2092355754932062e-07, -3.999934774529881e-08, 3.458639369491937e-08,
                      1.2380796801436414e-08, -2.882403253512256e-09, -1.5025334965598078e-09);
  }
}

/// log2(1 + f) / f to 22 bits, for 1 + f between sqrt(1/2) and sqrt(2).
template <class T>
OPRACK_INLINE vec<T> log2_22_bits(vec<T> f) {
  return polynomial(f, 1.4426949, -0.72135216, 0.480931818, -0.360275537, 0.28686589, -0.248202667,
                    0.235676676, -0.15001373);
}

/// (2^r - 1) / r to 23 bits, for |r| <= 1/2.
template <class T>
OPRACK_INLINE vec<T> exp2_23_bits(vec<T> r) {
  return polynomial(r, 0.693147004, 0.240222469, 0.0555071086, 0.00967129134, 0.00132695225);
}

/// log2((1 + s) / (1 - s)) / s to 37 bits at z = s^2, for |s| <= 3 - sqrt(8).
template <class T>
OPRACK_INLINE vec<T> log2_37_bits(vec<T> z) {
  return polynomial(z, 2.8853900817902045, 0.9617966731991643, 0.5770836116728816,
                    0.4116711313576138, 0.34075939035868263);
}

/// (2^r - 1) / r to 28 bits, for |r| <= 1/2.
template <class T>
OPRACK_INLINE vec<T> exp2_28_bits(vec<T> r) {
  return polynomial(r, 0.6931472028524012, 0.2402264791362117, 0.05550332473681884,
                    0.009618437344579154, 0.0013398873681702565, 0.00015353366760576038);
}

/// (log((1 + s) / (1 - s)) - 2 s - 2 s^3 / 3) / s^5 at z = s^2, for |s| <= 3 - sqrt(8).
template <class T>
OPRACK_INLINE vec<T> long_log_tail(vec<T> z) {
  return polynomial(z, 0.4000000000000227, 0.28571428570091245, 0.22222222521472912,
                    0.18181784226358733, 0.1538676403566435, 0.13256656844861134,
                    0.13197863644716054);
}

#if OPRACK_SIMD

/// (log((1 + s) / (1 - s)) - 2 s) / s^3 at z = s^2, for |s| <= 3 - sqrt(8).
template <class T>
OPRACK_INLINE vec<T> log_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, 0.666667759, 0.399775684, 0.298714608);
  } else {
    return polynomial(z, 0.6666666666666735, 0.39999999999409336, 0.2857142874369247,
                      0.22222198428193188, 0.18183572402336742, 0.15313830828529706,
                      0.14798273007525856);
  }
}

/// (sinh(x) - x) / x^3 at z = x^2, for |x| <= 1.
template <class T>
OPRACK_INLINE vec<T> sinh_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, 0.166666672, 0.00833331142, 0.000198426351, 2.78392577e-06);
  } else {
    return polynomial(z, 0.16666666666666669, 0.008333333333332915, 0.00019841269841589253,
                      2.7557319108480516e-06, 2.5052130676488194e-08, 1.6056687032511508e-10,
                      7.775693039654355e-13);
  }
}

/// (sin(x) - x) / x^3 at z = x^2, for |x| <= 0.8.
template <class T>
OPRACK_INLINE vec<T> sin_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, -0.166666538, 0.00833209604, -0.000195056273);
  } else {
    return polynomial(z, -0.16666666666666624, 0.008333333333320264, -0.00019841269827991308,
                      2.7557313037438515e-06, -2.5050652706155574e-08, 1.589055086216948e-10);
  }
}

/// (cos(x) - 1) / x^2 at z = x^2, for |x| <= 0.8.
template <class T>
OPRACK_INLINE vec<T> cos_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, -0.5, 0.0416666418, -0.00138871302, 2.44120856e-05);
  } else {
    return polynomial(z, -0.5, 0.041666666666666574, -0.0013888888888869719, 2.4801587286728965e-05,
                      -2.7557313557951216e-07, 2.0875615561554284e-09, -1.1354089403199813e-11);
  }
}

/// (asin(x) - x) / x^3 at z = x^2, for |x| <= 1/2.
template <class T>
OPRACK_INLINE vec<T> asin_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, 0.166667536, 0.0749525204, 0.0454760417, 0.0241520908, 0.0422118083);
  } else {
    return polynomial(z, 0.16666666666665383, 0.07500000000342946, 0.04464285682354488,
                      0.030381959329067933, 0.022371753570717075, 0.017359770436771414,
                      0.013884604775194515, 0.012173239631881017, 0.0065110183990987535,
                      0.019573470446244343, -0.016293412437478498, 0.03195852641870043);
  }
}

/// (atan(x) - x) / x^3 at z = x^2, for |x| <= 1.
template <class T>
OPRACK_INLINE vec<T> atan_tail(vec<T> z) {
  if constexpr (is_same<T, f32>) {
    return polynomial(z, -0.333331674, 0.199941456, -0.142142653, 0.106791265, -0.0758091733,
                      0.0435569957, -0.0165830329, 0.00297499495);
  } else {
    return polynomial(z, -0.33333333333333093, 0.19999999999955462, -0.14285714282803513,
                      0.11111111013684154, -0.09090907119779766, 0.07692281192219957,
                      -0.06666415037499678, 0.05880592769807801, -0.05253806427638201,
                      0.04723296085857864, -0.042217243815866355, 0.036693649509138324,
                      -0.02998574680032325, 0.022085348481038724, -0.013995159066205165,
                      0.007263472422286876, -0.0029193983783774515, 0.0008435038850952833,
                      -0.00015480112272633347, 1.3489678677783556e-05);
  }
}

#endif

}  // namespace oprack::sdk::detail
