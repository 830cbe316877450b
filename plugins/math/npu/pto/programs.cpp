// The math pack's kernels for the NPU's vector cores, as steps that a graph can fuse.
#include "oprack/sdk/pto/pow.hpp"
#include "oprack/sdk/pto/steps.hpp"

namespace oprack::math {
namespace {

using sdk::Arguments;
using sdk::Program;
using namespace sdk::pto;

Lanes truth(Mask mask, float if_set) {
  return select(mask, if_set, mask.bits.constant(1 - if_set));
}

// `test` gives 0 or 1 for a real number, and `join` combines its results for two complex parts.
template <class Test>
Value classified(const Value& x, Opcode join, Test test) {
  const Lanes first = test(x.re);
  return {x.is_complex() ? first.apply(join, test(x.im)) : first};
}

Value is_inf(const Value* x) {
  return classified(*x, Opcode::larger, [](Lanes part) {
    return truth(abs(part) > std::numeric_limits<float>::max(), 1);
  });
}

Value is_finite(const Value* x) {
  return classified(*x, Opcode::smaller, [](Lanes part) { return truth(abs(part) < infinity, 1); });
}

Value is_nan(const Value* x) {
  return classified(*x, Opcode::larger, [](Lanes part) { return truth(is_ordered(part), 0); });
}

template <Formula test>
Program predicate(const Arguments& arguments) {
  Program program;
  const Program::Value x = program.input(arguments.input(0));
  program.output(arguments.output(), step<test>(program, {x}, OPRACK_BOOL));
  return program;
}

// Every f32 from 2^23 up is an integer already. Copying the sign bit preserves -0.
Lanes floor(Lanes x) {
  const Lanes whole = x.apply(Opcode::floor_to_integer).apply(Opcode::from_integer);
  return select(abs(x) < 0x1p23F, whole | (x & x.bits(INT32_MIN)), x);
}

Lanes ceil(Lanes x) { return -floor(-x); }

// Takes the exponential of x or -x, whichever cannot overflow.
Lanes sigmoid(Lanes x) {
  const Lanes small = exp(-abs(x));
  return select(x > 0, 1, small) / (small + 1.0F);
}

template <Lanes (*function)(Lanes)>
Value of_real(const Value* x) {
  return {function(x->re)};
}

template <bool for_half>
Value power(const Value* x) {
  return {pow(x[0].re, x[1].re, for_half)};
}

struct Shortcut {
  float exponent;
  Lanes (*power)(Lanes x);
};

// Unlike sqrt, pow(x, 0.5) takes -0 to 0 and -inf to inf.
Lanes half_power(Lanes x) {
  return sqrt(select(x < -std::numeric_limits<float>::max(), infinity, x + 0.0F));
}

constexpr Shortcut shortcuts[] = {{2, [](Lanes x) { return x * x; }},
                                  {0.5F, half_power},
                                  {-1, [](Lanes x) { return x.constant(1) / x; }},
                                  {-0.5F, [](Lanes x) { return x.constant(1) / half_power(x); }},
                                  {3, [](Lanes x) { return x * x * x; }}};

Value power_among(std::span<const Shortcut> left, Lanes x, bool for_half) {
  if (left.empty()) return {pow(x, x.given(0), for_half)};
  return choose(
      x, 0, left[0].exponent, [&] { return Value{left[0].power(x)}; },
      [&] { return power_among(left.subspan(1), x, for_half); });
}

template <bool for_half>
Value scalar_power(const Value* x) {
  return power_among(shortcuts, x->re, for_half);
}

template <bool for_half>
Program::Value power_step(Program& program, const Arguments& arguments) {
  const oprack_dtype dtype = arguments.output().dtype;
  const Program::Value x = program.input(arguments.input(0));
  if (arguments.input_count() == 1) return step<scalar_power<for_half>, 1>(program, {x}, dtype);
  return step<power<for_half>>(program, {x, program.input(arguments.input(1))}, dtype);
}

Program powers(const Arguments& arguments) {
  const oprack_dtype dtype = arguments.output().dtype;
  if (!sdk::is_float_dtype(dtype)) sdk::unsupported("it has no code for ", dtype);
  Program program;
  program.output(arguments.output(),
                 (dtype == OPRACK_F16 ? power_step<true> : power_step<false>)(program, arguments));
  return program;
}

#define TILE_KERNEL(op_name, build, overwritable)                                                \
  OPRACK_PROGRAM_KERNEL(build, .op = "math." op_name, .name = "tiles", .in_place = overwritable, \
                        .flags = 0)

TILE_KERNEL("is_inf", predicate<is_inf>, "*");
TILE_KERNEL("is_finite", predicate<is_finite>, "*");
TILE_KERNEL("is_nan", predicate<is_nan>, "*");
TILE_KERNEL("sqrt", unary_program<of_real<sqrt>>, "*");
TILE_KERNEL("exp", unary_program<of_real<exp>>, "*");
TILE_KERNEL("log", unary_program<of_real<log>>, "*");
TILE_KERNEL("sigmoid", unary_program<of_real<sigmoid>>, "*");
TILE_KERNEL("floor", unary_program<of_real<floor>>, "*");
TILE_KERNEL("ceil", unary_program<of_real<ceil>>, "*");
TILE_KERNEL("pow", powers, "*");
TILE_KERNEL("pows", powers, "*");

}  // namespace
}  // namespace oprack::math
