// The primitives of vec<T> on symbols. An operation on known numbers is computed at once, and any
// other is added to a tape.
#pragma once

#include "oprack/sdk/vec/scalar_backend.hpp"
#include "oprack/sdk/vec/tape.hpp"

namespace oprack::sdk {

template <class T>
struct vec;

namespace detail {

// These functions return the tape that any of their arguments is on, or null.
template <class T>
Tape* tape_of(Symbol<T> x) {
  return x.tape;
}
template <class T>
Tape* tape_of(const vec<T>& x) {
  if constexpr (is_complex<T>) {
    return x.re.raw.tape ? x.re.raw.tape : x.im.raw.tape;
  } else {
    return x.raw.tape;
  }
}
template <class First, class Second, class... Rest>
Tape* tape_of(const First& first, const Second& second, const Rest&... rest) {
  return tape_of(first) ? tape_of(first) : tape_of(second, rest...);
}

template <class T>
int node_of(Tape& tape, const vec<T>& x) {
  if constexpr (is_complex<T>) {
    const int re = tape.node_of(x.re.raw);
    return tape.join_parts(re, tape.node_of(x.im.raw));
  } else {
    return tape.node_of(x.raw);
  }
}

template <class T>
vec<T> vec_at(Tape& tape, int node) {
  vec<T> x;
  if constexpr (is_complex<T>) {
    x.re.raw = tape.add<real_t<T>>("elementwise.real", {node});
    x.im.raw = tape.add<real_t<T>>("elementwise.imag", {node});
  } else {
    x.raw = {tape, node};
  }
  return x;
}

// Records an operator whose operands and result all have one type.
template <class T, class... Rest>
vec<T> record_as(Tape& tape, const char* op, const vec<T>& first, const Rest&... rest) {
  const oprack_dtype dtype = is_bool<T> ? OPRACK_U8 : dtype_of<T>;
  return vec_at<T>(tape, tape.add_node(op, dtype, {node_of(tape, first), node_of(tape, rest)...}));
}

template <class Result, class Compute, class... T>
[[gnu::noinline]] Symbol<Result> record(const char* op, Compute compute, Symbol<T>... operands) {
  Tape* const tape = tape_of(operands...);
  if (!tape) return static_cast<Result>(compute(operands.known...));
  return tape->add<Result>(op, {tape->node_of(operands)...});
}

template <class T>
Symbol<bool> operator==(Symbol<T> a, Symbol<T> b) {
  return record<bool>(
      "elementwise.equal", +[](T x, T y) { return x == y; }, a, b);
}
template <class T>
Symbol<bool> operator<(Symbol<T> a, Symbol<T> b) {
  return record<bool>(
      "elementwise.less", +[](T x, T y) { return x < y; }, a, b);
}
template <class T>
Symbol<bool> operator<=(Symbol<T> a, Symbol<T> b) {
  return record<bool>(
      "elementwise.less_equal", +[](T x, T y) { return x <= y; }, a, b);
}

template <class T>
struct Backend {
  using Raw = Symbol<T>;
  using Mask = Symbol<bool>;
  using Known = ScalarBackend<T>;
  static constexpr int lanes = 1;

  static Raw broadcast(T x) { return x; }
  static Raw add(Raw a, Raw b) { return record<T>("elementwise.add", Known::add, a, b); }
  static Raw subtract(Raw a, Raw b) { return record<T>("elementwise.sub", Known::subtract, a, b); }
  static Raw multiply(Raw a, Raw b) { return record<T>("elementwise.mul", Known::multiply, a, b); }
  static Raw negate(Raw x) { return record<T>("elementwise.neg", Known::negate, x); }
  static Raw abs(Raw x) { return record<T>("elementwise.abs", Known::abs, x); }

  static Raw fma(Raw a, Raw b, Raw c) { return record<T>("elementwise.fma", Known::fma, a, b, c); }
  static Raw sqrt(Raw x) { return record<T>("math.sqrt", Known::sqrt, x); }
  static Raw floor(Raw x) { return record<T>("math.floor", Known::floor, x); }
  static Raw ceil(Raw x) { return record<T>("math.ceil", Known::ceil, x); }
  static Raw round(Raw x) { return record<T>("math.round", Known::round, x); }
  static Raw trunc(Raw x) { return record<T>("math.trunc", Known::trunc, x); }
  static Raw copysign(Raw magnitude, Raw sign) {
    if (!tape_of(magnitude, sign)) return Known::copysign(magnitude, sign);
    // The reciprocal tells -0 from 0.
    const Raw zero = T{0};
    const Raw inverse = record<T>(
        "elementwise.div", +[](T x, T y) { return x / y; }, Raw(T{1}), sign);
    return select(either(sign < zero, inverse < zero), negate(abs(magnitude)), abs(magnitude));
  }
  static Raw at_most(Raw x, Raw limit) { return select(limit < x, limit, x); }
  static Raw at_least(Raw x, Raw limit) { return select(x < limit, limit, x); }

  template <int bits>
  static Raw shift_left(Raw x) {
    return Known::template shift_left<bits>(x);
  }
  template <int bits>
  static Raw shift_right(Raw x) {
    return Known::template shift_right<bits>(x);
  }
  template <class From>
  static Raw from_bits(Symbol<From> x) {
    return Known::from_bits(static_cast<From>(x));
  }

  static Mask rebind(Mask m) { return m; }
  static Mask both(Mask a, Mask b) {
    return record<bool>("elementwise.logical_and", Known::both, a, b);
  }
  static Mask either(Mask a, Mask b) {
    return record<bool>("elementwise.logical_or", Known::either, a, b);
  }
  static Mask differ(Mask a, Mask b) {
    return record<bool>("elementwise.logical_xor", Known::differ, a, b);
  }
  static Mask invert(Mask m) { return record<bool>("elementwise.logical_not", Known::invert, m); }
  static bool any(Mask m) {
    if (m.tape) m.tape->note_branch(m.node);
    return m.tape || m.known;
  }
  static bool all(Mask m) {
    if (m.tape) m.tape->note_branch(m.node);
    return !m.tape && m.known;
  }
  static Raw select(Mask m, Raw yes, Raw no) {
    if (!m.tape) return m.known ? yes : no;
    return record<T>("elementwise.select", Known::select, m, yes, no);
  }

  template <class Stored>
  static Raw load(const Stored* from) {
    return Known::load(from);
  }
  template <class Stored>
  static void store(Stored* to, Raw x) {
    Known::store(to, x);
  }
  template <class Stored>
  static void load_pairs(const complex<Stored>* from, Raw& re, Raw& im) {
    re = widen(from->re);
    im = widen(from->im);
  }
  template <class Stored>
  static void store_pairs(complex<Stored>* to, Raw re, Raw im) {
    Known::store_pairs(to, re, im);
  }
  static void store_mask(u8* to, Mask m) { Known::store_mask(to, m); }
};

}  // namespace detail
}  // namespace oprack::sdk
