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

#include "oprack/sdk/compose/composite_call.hpp"
#include "oprack/sdk/compose/public_name.hpp"
#include "oprack/sdk/schema.hpp"

// Begins a function that sets each output of the pack's operator `name`. It may throw
// `unsupported(...)` to decline a call.
#define OPRACK_COMPOSITE(name, call)                                                    \
  static void oprack_compose_##name(const ::oprack::sdk::compose::Composite&);          \
  OPRACK_ATTACH(name, OPRACK_COMPOSE_EXTENSION,                                         \
                &::oprack::sdk::compose::detail::compose_table<oprack_compose_##name>); \
  static void oprack_compose_##name(const ::oprack::sdk::compose::Composite& call)
