// The sub-kernels that convert between dtypes.
#include "oprack/sdk/formula/subkernel.hpp"
#include "ops/steps.hpp"

namespace oprack::elementwise {
namespace {

template <class From>
constexpr sdk::Subkernels conversions_from{[]<class To>(To) -> const oprack_subkernel* {
  if constexpr (!sdk::is_same<From, To>) return &sdk::conversion_of<From, To>;
  return nullptr;
}};

constexpr sdk::ByDtype<const sdk::Subkernels*> conversions{
    []<class From>(From) { return &conversions_from<From>; }};

}  // namespace

const oprack_subkernel* conversion_step(oprack_dtype from, oprack_dtype to) {
  return conversions[from] ? (*conversions[from])[to] : nullptr;
}

}  // namespace oprack::elementwise
