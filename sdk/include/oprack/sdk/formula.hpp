// An elementwise operator from one formula: a function template over vec<T>, and one macro.
//
//   template <class T>
//   vec<T> softsign(vec<T> x) { return x / (1 + abs(x)); }
//
//   OPRACK_FORMULA(softsign, .summary = "x / (1 + |x|)", .inputs = {{"x", "the values"}});
//
// The function takes a vec<T> for each input, and then, if it wants them:
// - its launch-time scalars, either all as vec<T> or all as Scalar;
// - a `stored<S>`, which tells it the element type that the tensors hold.
// It returns a vec<T>, a mask for a bool output, or the real or complex counterpart of vec<T>.
//
// List the file under FORMULAS in oprack_add_pack(), which compiles it for the schema, for each
// instruction set and for CUDA. As GPU source it has no standard library, and it is joined to the
// pack's other formula files, so their names must differ.
#pragma once

#include "oprack/sdk/formula/function.hpp"
#include "oprack/sdk/math.hpp"

#if defined(OPRACK_DEVICE_SOURCE)
#define OPRACK_DETAIL_FORMULA(name, Function, ...) static_assert(true)
#else
#include "oprack/sdk/formula/operator.hpp"
#endif

// Defines the operator `name` from a type that OPRACK_FUNCTION declared. Operators that use the
// same type share its compiled code. The other arguments are the fields of FormulaOptions.
#define OPRACK_FORMULA_OF(name, Function, ...) OPRACK_DETAIL_FORMULA(name, Function, __VA_ARGS__)

// Defines the operator `name` from `function`.
#define OPRACK_FORMULA_AS(name, function, ...)      \
  OPRACK_FUNCTION(oprack_formula_##name, function); \
  OPRACK_FORMULA_OF(name, oprack_formula_##name, __VA_ARGS__)

// Defines the operator `name` from the function of the same name, in the pack or in the SDK.
#define OPRACK_FORMULA(name, ...) OPRACK_FORMULA_AS(name, name, __VA_ARGS__)
