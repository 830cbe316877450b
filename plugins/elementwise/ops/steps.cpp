// The arithmetic sub-kernels, by choice and dtype.
#include "ops/steps.hpp"

#include "ops/functions.hpp"

namespace oprack::elementwise {
namespace {

constexpr sdk::DtypeSet computed = sdk::dtype_set("bool integer f32 f64 c64 c128");
constexpr sdk::DtypeSet ordered = sdk::dtype_set("bool integer float");

template <class... Op>
constexpr std::array joins_of{&sdk::subkernels_of<Join<Op>, computed, 2, 1>...};

template <class... Op>
constexpr std::array unaries_of{&sdk::subkernels_of<Op, computed, 1>...};

// These tables are indexed by BinaryOp, and by UnaryOp without its identity.
constexpr auto joins = joins_of<Add, Sub, Mul, Div, Max, Min, Pow>;
constexpr auto unaries = unaries_of<Neg, Abs, Conj, Rcp, Sqrt, Exp, Log, Relu, Sigmoid, Tanh, Gelu,
                                    Silu, Sin, Cos, Tan, Sinh, Cosh, Asin, Acos, Atan, Ceil, Floor>;

// This table is indexed by LogicalOp.
constexpr std::array logicals{
    &sdk::subkernel_of<Mul, sdk::boolean, 2>, &sdk::subkernel_of<Add, sdk::boolean, 2>,
    &sdk::subkernel_of<Xor, sdk::boolean, 2>, &sdk::subkernel_of<Not, sdk::boolean, 1>};

constexpr sdk::Subkernels selections{
    []<class S>(S) { return &sdk::bitwise_subkernel_of<Select, S, sdk::boolean, S, S>; }};

}  // namespace

const oprack_subkernel* scale_step(oprack_dtype dtype) {
  return sdk::subkernels_of<Scale, computed, 1, 1>[dtype];
}

const oprack_subkernel* join_step(BinaryOp op, oprack_dtype dtype) {
  return (*joins.at(static_cast<size_t>(op)))[dtype];
}

const oprack_subkernel* unary_step(UnaryOp op, oprack_dtype dtype) {
  return op == UnaryOp::identity ? nullptr : (*unaries.at(static_cast<size_t>(op) - 1))[dtype];
}

const oprack_subkernel* logical_step(LogicalOp op) { return logicals.at(static_cast<size_t>(op)); }

const oprack_subkernel* select_step(oprack_dtype dtype) { return selections[dtype]; }

const oprack_subkernel* raise_step(oprack_dtype dtype) {
  return sdk::subkernels_of<Max, ordered, 2>[dtype];
}

const oprack_subkernel* clamp_step(oprack_dtype dtype) {
  return sdk::subkernels_of<Clamp, ordered, 3>[dtype];
}

}  // namespace oprack::elementwise
