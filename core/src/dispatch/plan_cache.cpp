// Plans are always destroyed outside the lock, because that runs a pack's code.
#include "dispatch/plan_cache.hpp"

#include <mutex>

namespace oprack::core {

const Schema* PlanCache::find_schema(std::string_view op) const {
  const std::shared_lock lock(mutex_);
  const auto found = schemas_.find(op);
  return found == schemas_.end() ? nullptr : found->second;
}

std::shared_ptr<const Plan> PlanCache::find_plan(std::string_view key) const {
  const std::shared_lock lock(mutex_);
  const auto found = plans_.find(key);
  if (found == plans_.end()) return nullptr;
  found->second.was_used.store(true, std::memory_order_relaxed);
  return found->second.plan;
}

void PlanCache::add(const Schema& schema, uint64_t generation) {
  const std::lock_guard lock(mutex_);
  if (generation == generation_) schemas_.emplace(schema.name, &schema);
}

void PlanCache::add(std::string_view key, std::shared_ptr<const Plan> plan, uint64_t generation) {
  std::vector<std::shared_ptr<const Plan>> evicted;
  const std::lock_guard lock(mutex_);
  if (generation != generation_) return;
  if (plans_.size() >= capacity) evicted.reserve(capacity / 4);
  // A plan that has been used since the last sweep gets a second chance.
  while (plans_.size() >= capacity) {
    for (auto entry = plans_.begin(); entry != plans_.end();) {
      if (entry->second.was_used.exchange(false) || evicted.size() == capacity / 4) {
        ++entry;
      } else {
        evicted.push_back(std::move(entry->second.plan));
        entry = plans_.erase(entry);
      }
    }
  }
  Entry& entry = plans_[std::string(key)];
  if (!entry.plan) entry.plan = std::move(plan);
}

void PlanCache::clear() noexcept {
  Table<Entry> evicted;
  const std::lock_guard lock(mutex_);
  ++generation_;
  schemas_.clear();
  evicted.swap(plans_);
}

}  // namespace oprack::core
