// Turns source into a loaded kernel. It looks in memory, then on disk, and then compiles.
#pragma once

#include <mutex>

#include "device.hpp"
#include "oprack/internal/lru_cache.hpp"
#include "oprack/sdk/host.hpp"
#include "pointwise/compiler.hpp"
#include "pointwise/disk_cache.hpp"

namespace oprack::cuda {

class Kernel {
 public:
  Kernel(const PrimaryContext& context, const std::string& code);

  CUfunction function() const { return function_; }

 private:
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
};

class KernelCache {
 public:
  KernelCache(const PrimaryContext& context, int compute_capability, sdk::Host host);

  // The context must be current. It is thread-safe.
  std::shared_ptr<const Kernel> get(const std::string& source);
  int compute_capability() const { return compute_capability_; }

 private:
  const Compiler& compiler();
  std::string code_for(const std::string& source);

  const PrimaryContext& context_;
  int compute_capability_;
  sdk::Host host_;
  std::optional<DiskCache> disk_;

  internal::CacheBudget budget_{64 << 20};
  internal::LruCache<const Kernel> loaded_{budget_, 256};

  std::mutex compiler_mutex_;
  std::optional<Compiler> compiler_;
};

}  // namespace oprack::cuda
