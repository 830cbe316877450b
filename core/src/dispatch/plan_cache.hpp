// The caches of one-shot calls: schemas by operator name, and plans by key.
#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "dispatch/plan.hpp"
#include "oprack/internal/lru_cache.hpp"

namespace oprack::core {

class PlanCache {
 public:
  explicit PlanCache(internal::CacheBudget& budget) : plans(budget, 1024) {}

  // Counts the calls of clear(). A caller reads it before the registry and puts it in each key, so
  // that a plan made from an outdated registry is never found.
  uint64_t generation() const { return generation_; }

  // Returns null if the name is not cached.
  const Schema* find_schema(std::string_view op) const {
    const std::shared_lock lock(mutex_);
    const auto found = schemas_.find(op);
    return found == schemas_.end() ? nullptr : found->second;
  }

  void add_schema(const Schema& schema, uint64_t generation) {
    const std::lock_guard lock(mutex_);
    if (generation == generation_) schemas_.emplace(schema.name, &schema);
  }

  void clear() noexcept {
    {
      const std::lock_guard lock(mutex_);
      ++generation_;
      schemas_.clear();
    }
    plans.clear();
  }

  internal::LruCache<const Plan> plans;

 private:
  mutable std::shared_mutex mutex_;
  std::atomic<uint64_t> generation_ = 0;
  std::unordered_map<std::string_view, const Schema*> schemas_;  // schemas are never destroyed
};

}  // namespace oprack::core
