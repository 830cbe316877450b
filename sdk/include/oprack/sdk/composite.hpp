// Defines an operator as steps of other operators, in array code:
//
//   OPRACK_COMPOSITE(gram, call) {
//     const Array h = call.input("h");
//     call.set_output(matmul(adjoint(h), h));
//   }
//
// The operator also needs a schema. List the file under OPS in oprack_add_pack(). The body runs
// while a call is planned, so it may depend on dtypes, shapes and attributes, but not on values.
#pragma once

#include "oprack/abi/compose.h"
#include "oprack/sdk/compose/call.hpp"
#include "oprack/sdk/schema.hpp"

namespace oprack::sdk::compose {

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
}  // namespace oprack::sdk::compose

// Begins a function that sets each output of the pack's operator `name`. It may throw
// `unsupported(...)` to decline a call.
#define OPRACK_COMPOSITE(name, call)                                                    \
  static void oprack_compose_##name(const ::oprack::sdk::compose::Composite&);          \
  OPRACK_ATTACH(name, OPRACK_COMPOSE_EXTENSION,                                         \
                &::oprack::sdk::compose::detail::compose_table<oprack_compose_##name>); \
  static void oprack_compose_##name(const ::oprack::sdk::compose::Composite& call)
