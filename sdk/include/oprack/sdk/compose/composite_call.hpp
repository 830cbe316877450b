// The call that the body of a composite or a recorded formula receives.
#pragma once

#include "oprack/abi/compose.h"
#include "oprack/sdk/compose/call.hpp"

namespace oprack::sdk::detail::compose {

class Composite : public Call {
 public:
  explicit Composite(const oprack_composition& raw)
      : Call(raw.builder, *raw.arguments, raw.inputs), raw_(&raw) {}

  bool is_for_gradient() const { return raw_->flags & OPRACK_COMPOSITION_FOR_GRADIENT; }

  // The array must have the output's dtype, and a shape that broadcasts to the output's.
  void set_output(ArgumentKey key, const Array& result) const {
    raw_->outputs[output_index(key)] = result.value();
  }
  void set_output(const Array& result) const { set_output(0, result); }

 private:
  const oprack_composition* raw_;
};

namespace detail {

template <void (*body)(const Composite&)>
inline constexpr oprack_compose compose_table{
    sizeof(oprack_compose), [](const oprack_composition* call, oprack_error* error) {
      return guard(error, [&] { body(Composite(*call)); });
    }};

}  // namespace detail
}  // namespace oprack::sdk::detail::compose
