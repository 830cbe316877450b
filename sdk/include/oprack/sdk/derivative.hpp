// Gives an operator its derivative rule: a vector-Jacobian product, in array code.
//
//   OPRACK_DERIVATIVE(square, call) {
//     call.set_gradient("x", 2 * call.gradient() * conj(call.input("x")));
//   }
//
// List the file under OPS in oprack_add_pack(). The rule replaces the gradient that a formula or a
// composite would get from its steps. oprack/abi/derivative.h states the conventions.
#pragma once

#include "oprack/abi/derivative.h"
#include "oprack/sdk/compose/call.hpp"
#include "oprack/sdk/compose/public_name.hpp"
#include "oprack/sdk/registration.hpp"

namespace oprack::sdk::detail::compose {

class Derivative : public Call {
 public:
  explicit Derivative(const oprack_backward& raw)
      : Call(raw.builder, *raw.arguments, raw.inputs), raw_(&raw) {}

  Array output(ArgumentKey key = 0) const { return array(raw_->outputs[output_index(key)]); }

  // False if nothing depends on that output, which can happen only if there are several.
  bool has_gradient(ArgumentKey output) const {
    return raw_->output_gradients[output_index(output)] != OPRACK_NO_VALUE;
  }
  // The gradient of an output, which is zeros if it has none.
  Array gradient(ArgumentKey key = 0) const {
    if (has_gradient(key)) return array(raw_->output_gradients[output_index(key)]);
    return broadcast_to(constant(output(key), 0), output(key).shape());
  }

  // A gradient that is not wanted costs nothing at run time, so a rule need not ask.
  bool wants(ArgumentKey input) const { return (raw_->wanted >> input_index(input) & 1) != 0; }
  // A gradient that is not set is zero. The core sums over the axes along which the input is
  // broadcast, and casts to the input's dtype.
  void set_gradient(ArgumentKey input, const Array& gradient) const {
    raw_->input_gradients[input_index(input)] = gradient.value();
  }

 private:
  const oprack_backward* raw_;
};

namespace detail {

template <void (*body)(const Derivative&)>
inline constexpr oprack_derivative derivative_table{
    sizeof(oprack_derivative), [](const oprack_backward* call, oprack_error* error) {
      return guard(error, [&] { body(Derivative(*call)); });
    }};

}  // namespace detail
}  // namespace oprack::sdk::detail::compose

// Gives the pack's operator `name` a rule that is a function of `const Derivative&`.
#define OPRACK_DERIVATIVE_AS(name, function)       \
  OPRACK_ATTACH(name, OPRACK_DERIVATIVE_EXTENSION, \
                &::oprack::sdk::compose::detail::derivative_table<function>)

// Begins the rule of the pack's operator `name`.
#define OPRACK_DERIVATIVE(name, call)                                          \
  static void oprack_derive_##name(const ::oprack::sdk::compose::Derivative&); \
  OPRACK_DERIVATIVE_AS(name, oprack_derive_##name);                            \
  static void oprack_derive_##name([[maybe_unused]] const ::oprack::sdk::compose::Derivative& call)
