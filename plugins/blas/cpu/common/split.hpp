// Vectors of independent elements in split form, with the real and imaginary parts in separate
// registers, and row operations on matrices of such vectors. Split complex arithmetic needs no
// shuffles.
#pragma once

#include "cpu/common/view.hpp"

namespace oprack::blas {

// One element in each lane.
template <class T>
struct Split {
  Vec<T> part[parts<T>];

  static Split all(T x) {
    Split result;
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] = broadcast(reals(&x)[i]);
    return result;
  }

  // Use this in place of assignment, which may copy half a vector at a time and so defeat
  // store-to-load forwarding.
  OPRACK_INLINE void set(const Split& x) {
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) part[i] = x.part[i];
  }
  // Takes x in the chosen lanes.
  template <class Mask>
  OPRACK_INLINE void set_where(Mask chosen, const Split& x) {
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) part[i] = chosen ? x.part[i] : part[i];
  }
  template <class Mask>
  OPRACK_INLINE void swap_where(Mask chosen, Split& other) {
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) {
      const Vec<T> mine = part[i], theirs = other.part[i];
      part[i] = chosen ? theirs : mine;
      other.part[i] = chosen ? mine : theirs;
    }
  }
  T lane(int64_t index) const {
    T x;
    for (int i = 0; i < parts<T>; ++i) reals(&x)[i] = scalars(i)[index];
    return x;
  }
  void set_lane(int64_t index, T x) {
    for (int i = 0; i < parts<T>; ++i) scalars(i)[index] = reals(&x)[i];
  }
  real_t<T>* scalars(int i = 0) { return reinterpret_cast<real_t<T>*>(part + i); }
  const real_t<T>* scalars(int i = 0) const { return reinterpret_cast<const real_t<T>*>(part + i); }

  // |re| + |im|, which is how LAPACK measures a pivot.
  OPRACK_INLINE Vec<T> magnitude() const {
    if constexpr (is_complex<T>) return abs(part[0]) + abs(part[1]);
    return abs(part[0]);
  }

  // Returns this + x y.
  OPRACK_INLINE Split plus_product(const Split& x, const Split& y) const {
    if constexpr (is_complex<T>) {
      return {{subtract_product(x.part[1], y.part[1], add_product(x.part[0], y.part[0], part[0])),
               add_product(x.part[1], y.part[0], add_product(x.part[0], y.part[1], part[1]))}};
    } else {
      return {{add_product(x.part[0], y.part[0], part[0])}};
    }
  }
};

// Divides each lane by its own divisor, safely over the whole range (see Rotation). A divisor over
// itself is exactly 1, so elimination cancels a repeated row exactly.
template <class T>
class Divisor {
 public:
  OPRACK_INLINE explicit Divisor(const Split<T>& divisor) {
    if constexpr (is_complex<T>) rotation_ = {divisor.part[0], divisor.part[1]};
    negated_length_ = -rotate(divisor).part[0];
  }

  // Returns -x / divisor.
  OPRACK_INLINE Split<T> negated_quotient(const Split<T>& x) const {
    Split<T> result = rotate(x);
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] /= negated_length_;
    return result;
  }
  OPRACK_INLINE Split<T> reciprocal() const {
    return negated_quotient({{broadcast<real_t<T>>(-1)}});
  }

 private:
  // The products are not fused, so that the imaginary part of the rotated divisor is exactly 0.
  OPRACK_INLINE Split<T> rotate(const Split<T>& x) const {
    if constexpr (is_complex<T>) {
      const auto& [re, im] = rotation_;
      return {{x.part[0] * re - x.part[1] * im, x.part[1] * re + x.part[0] * im}};
    } else {
      return x;
    }
  }

  Rotation<Vec<T>> rotation_{};  // only for a complex divisor
  Vec<T> negated_length_;
};

// A group of matrices, one in each lane.
template <class T>
using LaneView = View<Split<T>>;

// Negates or conjugates elements, or both, or neither.
template <class T>
class Signs {
 public:
  Signs(real_t<T> sign, bool conjugates) : signs_{sign, conjugates ? -sign : sign} {}

  OPRACK_INLINE Split<T> operator()(const Split<T>& x) const {
    Split<T> result;
    OPRACK_UNROLL
    for (int i = 0; i < parts<T>; ++i) result.part[i] = x.part[i] * signs_[i];
    return result;
  }

 private:
  real_t<T> signs_[2];
};

template <class T>
OPRACK_INLINE void scale_row(const LaneView<T>& row, int64_t count, const Split<T>& factor) {
  for (int64_t j = 0; j < count; ++j) row(0, j).set(Split<T>{}.plus_product(factor, row(0, j)));
}

template <int width, class T>
OPRACK_INLINE void combine_columns(const LaneView<T>& target, const LaneView<T>& factors,
                                   Signs<T> signs, const LaneView<T>& sources, int64_t depth) {
  Split<T> sums[width];
  OPRACK_UNROLL
  for (int j = 0; j < width; ++j) sums[j].set(target(0, j));
  for (int64_t p = 0; p < depth; ++p) {
    const Split<T> factor = signs(factors(0, p));
    OPRACK_UNROLL
    for (int j = 0; j < width; ++j) sums[j].set(sums[j].plus_product(factor, sources(p, j)));
  }
  OPRACK_UNROLL
  for (int j = 0; j < width; ++j) target(0, j).set(sums[j]);
}

// target (1 x count) += signs(factors) (1 x depth) sources (depth x count).
template <class T>
OPRACK_INLINE void combine(const LaneView<T>& target, int64_t count, const LaneView<T>& factors,
                           Signs<T> signs, const LaneView<T>& sources, int64_t depth) {
  constexpr int many = 4;
  int64_t j = 0;
  for (; j + many <= count; j += many) {
    combine_columns<many>(target.from(0, j), factors, signs, sources.from(0, j), depth);
  }
  for (; j < count; ++j)
    combine_columns<1>(target.from(0, j), factors, signs, sources.from(0, j), depth);
}

}  // namespace oprack::blas
