// Turns source into a loaded kernel: from memory, else from disk, else by compiling it.
#pragma once

#include <list>
#include <mutex>

#include "device.hpp"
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

  // Any thread on which the context is current. The kernel stays loaded while a copy of it lives.
  Kernel get(const std::string& source);
  int compute_capability() const { return compute_capability_; }

 private:
  struct Entry {
    size_t hash;
    std::string source;
    Kernel kernel;
  };

  const Compiler& compiler();
  std::string code_for(const std::string& source);

  const PrimaryContext& context_;
  int compute_capability_;
  sdk::Host host_;
  std::optional<DiskCache> disk_;

  std::mutex mutex_;
  std::optional<Compiler> compiler_;
  std::list<Entry> recent_;  // the latest first
};

}  // namespace oprack::cuda
