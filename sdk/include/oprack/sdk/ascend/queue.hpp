// Queues aclnn operators on a stream, and hands out temporaries from the workspace.
//
// A kernel's steps run at least twice: while planning, when nothing is queued and the workspace is
// only measured, and then at each launch.
#pragma once

#include "oprack/abi/kernel.h"
#include "oprack/sdk/ascend/descriptors.hpp"

namespace oprack::sdk::ascend {

class Queue {
 public:
  // For planning. Every attribute that is given at launch reads as `stand_in`.
  Queue(Cann cann, const oprack_scalar& stand_in) : cann_(cann), stand_in_(stand_in) {}
  // For a launch.
  Queue(Cann cann, const oprack_launch& launch, void* workspace, uint64_t bytes)
      : cann_(cann),
        launch_(&launch),
        base_(reinterpret_cast<uintptr_t>(workspace)),
        size_(bytes) {}

  // Gives back the temporaries that are made while it lives.
  class Scope {
   public:
    explicit Scope(Queue& queue) : queue_(queue), used_(queue.used_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { queue_.used_ = used_; }

   private:
    Queue& queue_;
    uint64_t used_;
  };

  Cann cann() const { return cann_; }
  bool planning() const { return launch_ == nullptr; }
  void* stream() const { return planning() ? nullptr : launch_->stream; }
  uint64_t peak_bytes() const { return peak_; }

  // `index` counts only the attributes that are given at launch.
  oprack_scalar scalar(int index) {
    read_a_scalar_ = true;
    return planning() ? stand_in_ : launch_->scalars[index];
  }
  bool read_a_scalar() const { return read_a_scalar_; }

  // The slot and the tag for a data error; see oprack_launch.
  Array report() const {
    const Layout one = packed_layout(OPRACK_I64, {{1}});
    return planning() ? Array{one, base_ - alignment} : array_at(launch_->report, one);
  }
  int64_t report_tag() const { return planning() ? 0 : launch_->report_tag; }

  void* reserve(uint64_t bytes) {
    const uintptr_t address = base_ + used_;
    used_ += (bytes + alignment - 1) / alignment * alignment;
    peak_ = std::max(peak_, used_);
    if (used_ > size_) {
      fail(OPRACK_PACK_ERROR, "the launch needs more than the ", size_,
           " bytes of workspace that planning found");
    }
    return reinterpret_cast<void*>(address);
  }

  // Packed, and holding anything.
  Array temporary(oprack_dtype dtype, int64_t count) {
    return array_at(reserve(count * size_of(dtype)), packed_layout(dtype, {&count, 1}));
  }
  Array temporary(oprack_dtype dtype, const Array& like) {
    return reshaped(temporary(dtype, like.count()), shape_of(like));
  }
  Array temporary(const Array& like) { return temporary(like.dtype, like); }

  // Both phases of aclnnNAME. The arguments are those of aclnnNAMEGetWorkspaceSize but its last
  // two, as Array, Scalar, Integers, oprack_dtype or plain numbers.
  template <class... Arguments>
  void call(const char* name, const Arguments&... arguments) {
    const std::string second = std::string("aclnn") + name;
    Descriptors describe(cann_);
    uint64_t bytes = 0;
    void* executor = nullptr;
    cann_.call((second + "GetWorkspaceSize").c_str(), describe(arguments)..., &bytes, &executor);
    run(second.c_str(), bytes, executor);
  }

  // The same with a last argument that is a new temporary like `x`, which it returns.
  template <class... Arguments>
  Array map(const char* name, const Array& x, const Arguments&... arguments) {
    const Array out = temporary(x);
    call(name, x, arguments..., out);
    return out;
  }

  // Takes any dtype but c32, with no negative stride.
  void fill(const Array& out, const oprack_scalar& value) {
    const Array target = without_wide_unsigned(out);
    call("InplaceFillScalar", target, Scalar{target.dtype, value});
  }

  // One element, which operators broadcast.
  Array constant(oprack_dtype dtype, const oprack_scalar& value) {
    const Array out = temporary(dtype, 1);
    fill(out, value);
    return out;
  }

 private:
  static constexpr uint64_t alignment = 256;

  // CANN frees an executor that is launched; any other must be made repeatable and destroyed.
  static void discard(Cann cann, void* executor) {
    cann.find<int(void*)>("aclSetAclOpExecutorRepeatable")(executor);
    cann.find<int(void*)>("aclDestroyAclOpExecutor")(executor);
  }

  void run(const char* name, uint64_t bytes, void* executor) {
    const Scope scope(*this);
    void* workspace = nullptr;
    try {
      workspace = bytes == 0 ? nullptr : reserve(bytes);
    } catch (...) {
      discard(cann_, executor);
      throw;
    }
    if (planning()) {
      discard(cann_, executor);
    } else {
      cann_.call(name, workspace, bytes, executor, stream());
    }
  }

  Cann cann_;
  const oprack_launch* launch_ = nullptr;
  oprack_scalar stand_in_{};
  bool read_a_scalar_ = false;
  uintptr_t base_ = uintptr_t{1} << 40;  // made up, while planning
  uint64_t size_ = UINT64_MAX;
  uint64_t used_ = 0;
  uint64_t peak_ = 0;
};

}  // namespace oprack::sdk::ascend
