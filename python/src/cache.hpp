// The binding's caches, which are instances of the runtime's own cache template.
#pragma once

#include "operand.hpp"
#include "oprack/internal/lru_cache.hpp"

namespace oprack::python {

using internal::Key;

inline void add_operand(Key& key, const Operand& operand) {
  key.add_layout(operand.kind == Kind::absent ? nullptr : &operand.layout);
}

// The plans of all operators share this budget. The core clears it when memory is short, from any
// thread and without the GIL, so its values must hold no Python object.
inline internal::CacheBudget& plan_budget() {
  static auto& budget = *new internal::CacheBudget(128 << 20, 4);
  return budget;
}

// A cache of small values that hold Python objects. Use it only with the GIL.
template <class Value>
class Cache : public internal::LruCache<Value> {
 public:
  explicit Cache(size_t capacity) : internal::LruCache<Value>(budget(), capacity) {}

  void add(const Key& key, std::shared_ptr<Value> value) {
    constexpr uint64_t typical_bytes = 16 << 10;
    internal::LruCache<Value>::add(key, std::move(value), typical_bytes);
  }

 private:
  static internal::CacheBudget& budget() {
    static auto& shared = *new internal::CacheBudget(256 << 20);
    return shared;
  }
};

}  // namespace oprack::python
