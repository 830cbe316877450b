// Tensors. Copying one copies a reference, not the values.
#pragma once

#include <utility>

#include "oprack/cpp/device.hpp"
#include "oprack/cpp/values.hpp"
#include "oprack/interop.h"

namespace oprack {

class Tensor {
 public:
  // An empty tensor stands for an optional input that is left out, or an output to be allocated.
  Tensor() = default;
  // Allocates an uninitialised tensor.
  Tensor(Device device, Dtype dtype, Extents shape, Extents strides = {})
      : Tensor(make(oprack_tensor_create, device.handle(), dtype, shape.count(), shape.data(),
                    detail::strides_for(shape, strides))) {}

  // Borrows memory, which must outlive the tensor and all work queued on it.
  static Tensor wrap(Device device, void* data, Dtype dtype, Extents shape, Extents strides = {}) {
    return make(oprack_tensor_wrap, device.handle(), data, dtype, shape.count(), shape.data(),
                detail::strides_for(shape, strides), nullptr, nullptr);
  }
  // Takes over a reference.
  static Tensor adopt(oprack_tensor* handle) {
    Tensor tensor;
    tensor.handle_ = handle;
    return tensor;
  }

  Tensor(const Tensor& other) : handle_(oprack_tensor_retain(other.handle_)) {}
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Tensor& operator=(Tensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() { oprack_tensor_release(handle_); }

  explicit operator bool() const { return handle_ != nullptr; }
  oprack_tensor* handle() const { return handle_; }
  Device device() const { return Device(oprack_tensor_device(present())); }
  const oprack_layout& layout() const { return *oprack_tensor_layout(present()); }
  Dtype dtype() const { return layout().dtype; }
  int rank() const { return layout().rank; }
  std::span<const int64_t> shape() const { return {layout().shape, static_cast<size_t>(rank())}; }
  std::span<const int64_t> strides() const {
    return {layout().strides, static_cast<size_t>(rank())};
  }
  int64_t size() const {
    int64_t count = 1;
    for (const int64_t extent : shape()) count *= extent;
    return count;
  }
  template <class T = void>
  T* data() const {
    return static_cast<T*>(oprack_tensor_data(handle_));
  }

  Tensor permute(List<int32_t> axes) const {
    return make(oprack_tensor_permute, handle_, axes.count(), axes.data());
  }
  Tensor slice(int axis, int64_t start, int64_t stop, int64_t step = 1) const {
    return make(oprack_tensor_slice, handle_, axis, start, stop, step);
  }
  Tensor reshape(Extents shape) const {
    return make(oprack_tensor_reshape, handle_, shape.count(), shape.data());
  }
  Tensor broadcast(Extents shape) const {
    return make(oprack_tensor_broadcast, handle_, shape.count(), shape.data());
  }

  void copy_from(const Tensor& source) const { check(oprack_tensor_copy(handle_, source.handle_)); }
  void copy_from_async(const Tensor& source, const Stream& stream = {}) const {
    check(oprack_tensor_copy_async(handle_, source.handle_, stream.handle()));
  }
  // Returns a new, row-major copy, even on the same device.
  Tensor to(Device target) const {
    Tensor copy(target, dtype(), shape());
    copy.copy_from(*this);
    return copy;
  }

  DLManagedTensorVersioned* to_dlpack() const {
    return detail::result_of<DLManagedTensorVersioned*>(oprack_tensor_to_dlpack, handle_);
  }

  // Calls a C function whose last argument receives a tensor.
  template <class Function, class... Arguments>
  static Tensor make(Function function, Arguments... arguments) {
    return adopt(detail::result_of<oprack_tensor*>(function, arguments...));
  }

 private:
  const oprack_tensor* present() const {
    if (!handle_) throw Error(OPRACK_INVALID_ARGUMENT, "the tensor is null");
    return handle_;
  }

  oprack_tensor* handle_ = nullptr;
};

using Tensors = List<Tensor>;

}  // namespace oprack
