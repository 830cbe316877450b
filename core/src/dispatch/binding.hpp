// Checks a call against its schema and completes it.
#pragma once

#include "dispatch/call.hpp"

namespace oprack::core {

struct Binding {
  // The call with its defaults filled in, every output present, and the inputs broadcast to the
  // loop shape.
  Call call;
  // The newest schema version among the arguments that the caller gave.
  uint32_t version = 1;

  const Schema& schema() const { return *call.schema; }
  const Layout& output(size_t index) const { return call.outputs[index].value(); }
  bool is_empty() const;
};

Binding bind(const Call& given, bool is_on_cpu);

}  // namespace oprack::core
