// One GPU: what is known of it, and its primary context.
#pragma once

#include <string>

#include "api.hpp"

namespace oprack::cuda {

// Asking for these makes no context.
struct Properties {
  explicit Properties(int index);

  CUdevice device = 0;
  int compute_capability = 0;  // such as 90
  int multiprocessors = 0;
  int l2_bytes = 0;
  size_t memory_bytes = 0;
  std::string model;
  std::string features;
};

// A reference to the context that the CUDA runtime uses too, so a host's memory and streams work.
class PrimaryContext {
 public:
  explicit PrimaryContext(CUdevice device);
  ~PrimaryContext();
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;

  // Makes it current on this thread, and returns the context that was.
  CUcontext enter() const {
    CUcontext previous = nullptr;
    check(api().current_context(&previous), "read the current context");
    if (previous != context_) check(api().set_context(context_), "make the device current");
    return previous;
  }

  void leave(CUcontext previous) const {
    if (previous != context_) api().set_context(previous);
  }

  // Runs clean-up code in the context, unless CUDA has already shut down.
  template <class Body>
  void clean_up(Body body) const noexcept {
    CUcontext previous = nullptr;
    if (api().current_context(&previous) != CUDA_SUCCESS) return;
    if (api().set_context(context_) == CUDA_SUCCESS) body();
    leave(previous);
  }

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
};

}  // namespace oprack::cuda
