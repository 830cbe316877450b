// The C API: tensors, their views and their copies.
#include "api/handles.hpp"
#include "tensor/tensor_copy.hpp"
#include "tensor/views.hpp"

using namespace oprack;
using namespace oprack::core;

namespace {

const Tensor& value_of(const oprack_tensor* tensor, const char* name = "tensor") {
  return required(tensor, name)->value;
}

}  // namespace

oprack_status oprack_tensor_create(oprack_device* device, oprack_dtype dtype, int32_t rank,
                                   const int64_t* shape, const int64_t* strides,
                                   oprack_tensor** tensor) {
  return api_result(tensor, [&] {
    return make_handle(
        allocate_tensor(device_of(device), checked_layout(dtype, rank, shape, strides)));
  });
}

oprack_status oprack_tensor_wrap(oprack_device* device, void* data, oprack_dtype dtype,
                                 int32_t rank, const int64_t* shape, const int64_t* strides,
                                 void (*release)(void* user), void* user, oprack_tensor** tensor) {
  return api_result(tensor, [&] {
    Tensor borrowed =
        borrow_tensor(device_of(device), data, checked_layout(dtype, rank, shape, strides));
    return release ? make_handle(std::move(borrowed), release, user)
                   : make_handle(std::move(borrowed));
  });
}

oprack_tensor* oprack_tensor_retain(oprack_tensor* tensor) {
  if (tensor) tensor->references.fetch_add(1, std::memory_order_relaxed);
  return tensor;
}

void oprack_tensor_release(oprack_tensor* tensor) {
  if (tensor && tensor->references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete tensor;
}

const oprack_layout* oprack_tensor_layout(const oprack_tensor* tensor) {
  return tensor ? &tensor->value.layout : nullptr;
}

oprack_device* oprack_tensor_device(const oprack_tensor* tensor) {
  return tensor ? tensor->value.device : nullptr;
}

void* oprack_tensor_data(const oprack_tensor* tensor) {
  return tensor ? tensor->value.data : nullptr;
}

oprack_status oprack_tensor_permute(const oprack_tensor* tensor, int32_t axis_count,
                                    const int32_t* axes, oprack_tensor** view) {
  return api_result(view, [&] {
    return make_handle(permute(value_of(tensor), required_list(axes, axis_count, "axes")));
  });
}

oprack_status oprack_tensor_slice(const oprack_tensor* tensor, int32_t axis, int64_t start,
                                  int64_t stop, int64_t step, oprack_tensor** view) {
  return api_result(view,
                    [&] { return make_handle(slice(value_of(tensor), axis, start, stop, step)); });
}

oprack_status oprack_tensor_reshape(const oprack_tensor* tensor, int32_t rank, const int64_t* shape,
                                    oprack_tensor** view) {
  return api_result(view, [&] {
    return make_handle(reshape(value_of(tensor), required_list(shape, rank, "shape")));
  });
}

oprack_status oprack_tensor_broadcast(const oprack_tensor* tensor, int32_t rank,
                                      const int64_t* shape, oprack_tensor** view) {
  return api_result(view, [&] {
    return make_handle(broadcast(value_of(tensor), required_list(shape, rank, "shape")));
  });
}

oprack_status oprack_tensor_copy(oprack_tensor* target, const oprack_tensor* source) {
  return api_call([&] { copy_tensor(value_of(target, "target"), value_of(source, "source")); });
}

oprack_status oprack_tensor_copy_async(oprack_tensor* target, const oprack_tensor* source,
                                       oprack_stream* stream) {
  return api_call([&] {
    copy_tensor_async(value_of(target, "target"), value_of(source, "source"),
                      stream_or_null(stream));
  });
}
