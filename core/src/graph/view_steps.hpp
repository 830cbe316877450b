// The steps that the core implements itself, since they need no arithmetic.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core::graph {

// Returns null unless the name begins with "view.", and throws for an unknown view.
const Schema* find_view(std::string_view op);
bool is_view(const Schema& schema);

// The step that is added to copy a view, an input or a constant into an output.
const Schema& copy_schema();

// Whether the call is a reshape whose input must first be copied into row-major order.
bool needs_copy(const Call& call);

struct View {
  Layout layout;
  int64_t offset;  // in bytes, from the first element of the call's input
};

View apply_view(const Call& call);

}  // namespace oprack::core::graph
