// Declares CANN's dtypes, and how to read and write one element of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace emulator {

enum class Dtype : std::int32_t {
  f32 = 0,
  f16 = 1,
  i8 = 2,
  i32 = 3,
  u8 = 4,
  i16 = 6,
  u16 = 7,
  u32 = 8,
  i64 = 9,
  u64 = 10,
  f64 = 11,
  boolean = 12,
  c64 = 16,
  c128 = 17,
  bf16 = 27,
  c32 = 33,
};

using DtypeSet = std::uint64_t;

constexpr DtypeSet set_of(std::initializer_list<Dtype> dtypes) {
  DtypeSet set = 0;
  for (const Dtype dtype : dtypes) set |= DtypeSet{1} << static_cast<int>(dtype);
  return set;
}

constexpr bool contains(DtypeSet set, Dtype dtype) { return (set & set_of({dtype})) != 0; }

constexpr DtypeSet core_floats = set_of({Dtype::f16, Dtype::bf16, Dtype::f32});
constexpr DtypeSet floats = core_floats | set_of({Dtype::f64});
constexpr DtypeSet integers = set_of({Dtype::i8, Dtype::u8, Dtype::i16, Dtype::i32, Dtype::i64});
constexpr DtypeSet wide_unsigned = set_of({Dtype::u16, Dtype::u32, Dtype::u64});
constexpr DtypeSet booleans = set_of({Dtype::boolean});
constexpr DtypeSet reals = floats | integers | booleans;
constexpr DtypeSet complexes = set_of({Dtype::c64, Dtype::c128});

// One element of any dtype. For an integer, `whole` holds the exact value (or the bits of a u64)
// and `re` holds the nearest double.
struct Number {
  enum class Kind { integer, real, complex };

  Kind kind = Kind::real;
  double re = 0;
  double im = 0;
  std::int64_t whole = 0;
};

inline Number integer(std::int64_t value) {
  return {Number::Kind::integer, static_cast<double>(value), 0, value};
}
inline Number real(double value) { return {Number::Kind::real, value, 0, 0}; }
inline Number complex(double re, double im) { return {Number::Kind::complex, re, im, 0}; }

// Stands for an integer result that CANN's documents leave open, so that no test can rely on it.
inline Number unspecified() { return integer(0x5a5a5a5a5a5a5a5a); }

struct Format {
  const char* name;
  std::size_t size;
  Number (*load)(const std::byte*);
  void (*store)(std::byte*, const Number&);
};

// Fails on a code that is not a dtype.
const Format& format_of(Dtype dtype);

// Rounds to nearest even, to a binary format with this many stored bits.
double round_to_format(double value, int exponent_bits, int fraction_bits);

}  // namespace emulator
