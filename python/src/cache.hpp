// The binding's caches, which are instances of the runtime's own cache template.
#pragma once

#include "operand.hpp"
#include "oprack/internal/lru_cache.hpp"

namespace oprack::python {

using internal::Key;
using internal::LruCache;

inline void add_operand(Key& key, const Operand& operand) {
  key.add_layout(operand.kind == Kind::absent ? nullptr : &operand.layout);
}

// The plans of all operators share this budget. The core clears it when memory is short, from any
// thread and without the GIL, so its values must hold no Python object.
inline internal::CacheBudget& plan_budget() {
  static auto& budget = *new internal::CacheBudget(128 << 20, 4);
  return budget;
}

// The caches whose values hold Python objects, such as traces, share this budget. Destroying such a
// value needs the GIL, and so does every use of these caches.
inline internal::CacheBudget& object_budget() {
  static auto& budget = *new internal::CacheBudget(128 << 20, 4);
  return budget;
}

}  // namespace oprack::python
