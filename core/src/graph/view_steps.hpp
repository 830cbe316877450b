// The steps that the core does itself, since they need no arithmetic.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core::graph {

// Null unless the name begins with "view.". Throws if it does, and is unknown.
const Schema* find_view(std::string_view op);
bool is_view(const Schema& schema);

// The step that fills an output which would else be a view, an input or a constant.
const Schema& copy_schema();

struct View {
  Layout layout;
  int64_t offset;  // in bytes, from the first element of the call's input
};

View apply_view(const Call& call);

}  // namespace oprack::core::graph
