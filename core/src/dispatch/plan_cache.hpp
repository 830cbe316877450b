// Remembers the plans of one-shot calls, and the schemas that their names led to.
#pragma once

#include <shared_mutex>
#include <unordered_map>

#include "dispatch/plan.hpp"

namespace oprack::core {

class PlanCache {
 public:
  static constexpr size_t capacity = 1024;

  // Null if it is not known.
  const Schema* find_schema(std::string_view op) const;
  std::shared_ptr<const Plan> find_plan(std::string_view key) const;

  // Read it before the registry. What was made before a later clear() is then not kept.
  uint64_t generation() const { return generation_; }
  void add(const Schema& schema, uint64_t generation);
  void add(std::string_view key, std::shared_ptr<const Plan> plan, uint64_t generation);
  void clear() noexcept;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <class Value>
  using Table = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;

  struct Entry {
    std::shared_ptr<const Plan> plan;
    mutable std::atomic<bool> was_used = false;
  };

  mutable std::shared_mutex mutex_;
  std::atomic<uint64_t> generation_ = 0;
  Table<const Schema*> schemas_;
  Table<Entry> plans_;
};

}  // namespace oprack::core
