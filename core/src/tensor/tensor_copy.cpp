// Reduces any copy to byte copies between devices and strided copies within one.
#include "tensor/tensor_copy.hpp"

#include "device/capture.hpp"
#include "device/context.hpp"
#include "device/copy.hpp"
#include "oprack/abi/pointwise.h"
#include "oprack/sdk/loop.hpp"

namespace oprack::core {
namespace {

void check_copy(const Tensor& target, const Tensor& source) {
  const Layout& to = target.layout;
  const Layout& from = source.layout;
  const bool is_same_dtype = to.dtype == from.dtype;
  if (!is_same_dtype || !std::ranges::equal(sdk::shape_of(to), sdk::shape_of(from))) {
    sdk::fail(is_same_dtype ? OPRACK_INVALID_ARGUMENT : OPRACK_INVALID_DTYPE, "cannot copy ",
              layout_text(from), " into ", layout_text(to), ": dtype and shape must match");
  }
  if (target.is_read_only) sdk::invalid_argument("cannot copy into a read-only tensor");
  if (may_repeat_elements(to)) {
    sdk::invalid_argument("cannot copy into a view that repeats elements, as a broadcast does");
  }
}

bool overlaps(const Tensor& a, const Tensor& b) {
  const bool shares_memory = a.device == b.device || (a.device->is_cpu() && b.device->is_cpu());
  return shares_memory && may_share_bytes(a.layout, a.data, b.layout, b.data);
}

bool is_one_block(const Tensor& target, const Tensor& source) {
  return has_same_offsets(target.layout, source.layout) && is_dense(target.layout);
}

// Copies all bytes from the source's lowest to its highest, gaps included.
void copy_range(const Tensor& target, const Tensor& source) {
  const ByteRange range = byte_range(source.layout);
  copy_bytes(*target.device, target.data + range.begin, *source.device, source.data + range.begin,
             range.size());
}

// Copies on the target's device. Returns false if the device cannot, as when it lacks its compiler.
bool try_strided_copy(const Tensor& target, const Tensor& source) {
  Device& device = *target.device;
  const auto* engine =
      static_cast<const oprack_pointwise*>(device.extension(OPRACK_POINTWISE_EXTENSION));
  if (!engine) return false;
  const Layout* from = &source.layout;
  const Layout* to = &target.layout;
  const int32_t result = 0;
  const oprack_program program{sizeof(oprack_program), 1, 1, 0, &from, &to, nullptr, &result, 0, 0};

  const Device::Current current(device);
  void* planned = nullptr;
  try {
    sdk::checked(engine->plan, engine, &program, &planned);
  } catch (const sdk::Error& error) {
    if (error.status() != OPRACK_UNSUPPORTED || device.is_cpu()) throw;
    return false;
  }
  const std::unique_ptr<void, void (*)(void*)> plan(planned, engine->destroy);
  const void* input = source.data;
  void* output = target.data;
  Stream& stream = device.default_stream();
  const oprack_launch launch{sizeof(oprack_launch), &input,  &output, nullptr, nullptr,
                             stream.native(),       nullptr, 0};
  sdk::checked(engine->launch, plan.get(), &launch);
  stream.wait();
  return true;
}

// The last resort: one copy for each run of neighbouring elements. `source` is dense_like(target).
void upload_runs(const Tensor& target, const Tensor& source) {
  const Layout* layouts[] = {&source.layout, &target.layout};
  const sdk::Loop loop = sdk::make_loop(layouts, source.layout.rank, sdk::LoopOrder::first_operand);
  const int64_t run =
      loop.rank > 0 && loop.strides[1][loop.rank - 1] == 1 ? loop.shape[loop.rank - 1] : 1;
  const int64_t size = sdk::size_of(source.layout.dtype);
  Stream& stream = target.device->default_stream();
  oprack_error error;
  const oprack_status status = sdk::guard(&error, [&] {
    for (int64_t i = 0; i < loop.count(); i += run) {
      target.device->copy(target.data + loop.offset(1, i) * size, source.data + i * size,
                          run * size, OPRACK_COPY_TO_DEVICE, stream);
    }
  });
  stream.wait();  // even after a failure, since the source is about to be freed
  if (status != OPRACK_OK) sdk::fail(status, +error.message);
}

Tensor download(const Tensor& source) {
  Tensor near = source;
  // Pack a sparse view on the device first, so that far fewer bytes cross to the host.
  if (byte_range(source.layout).size() >
      2 * sdk::element_count(source.layout) * sdk::size_of(source.layout.dtype)) {
    Tensor packed = allocate_tensor(*source.device, dense_like(source.layout));
    if (try_strided_copy(packed, source)) near = std::move(packed);
  }
  Tensor host = allocate_tensor(source.device->context().devices.cpu(), near.layout);
  copy_range(host, near);
  return host;
}

void upload(const Tensor& target, const Tensor& source) {
  const bool is_target_dense = is_dense(target.layout);
  const Tensor arranged =
      allocate_tensor(*source.device, is_target_dense ? target.layout : dense_like(target.layout));
  try_strided_copy(arranged, source);
  if (is_target_dense) return copy_range(target, arranged);
  if (target.device->extension(OPRACK_POINTWISE_EXTENSION)) {
    const Tensor landed = allocate_tensor(*target.device, arranged.layout);
    copy_range(landed, arranged);
    if (try_strided_copy(target, landed)) return;
  }
  upload_runs(target, arranged);
}

void copy_apart(const Tensor& target, const Tensor& source) {
  if (is_one_block(target, source)) return copy_range(target, source);
  const bool is_one_device =
      target.device == source.device || (target.device->is_cpu() && source.device->is_cpu());
  if (is_one_device && try_strided_copy(target, source)) return;
  source.device->is_cpu() ? upload(target, source) : copy_apart(target, download(source));
}

}  // namespace

void copy_tensor(const Tensor& target, const Tensor& source) {
  check_copy(target, source);
  source.device->synchronize();
  target.device->synchronize();
  if (sdk::element_count(target.layout) == 0) return;
  if (!overlaps(target, source)) return copy_apart(target, source);
  const Tensor aside = allocate_tensor(*target.device, dense_like(target.layout));
  copy_apart(aside, source);
  copy_apart(target, aside);
}

void copy_tensor_async(const Tensor& target, const Tensor& source, Stream* stream) {
  check_copy(target, source);
  if (&target.device->context() != &source.device->context()) {
    sdk::invalid_argument("a copy between two runtimes cannot be queued; use the plain copy");
  }
  if (sdk::element_count(target.layout) == 0) return;
  if (!is_one_block(target, source) || overlaps(target, source)) {
    sdk::invalid_argument(
        "a queued copy needs tensors with the same strides, no gaps and no overlap; use the plain "
        "copy");
  }
  const ByteRange range = byte_range(source.layout);
  Device& carrier = copy_bytes_async(*target.device, target.data + range.begin, *source.device,
                                     source.data + range.begin, range.size(), stream);
  if (stream && stream->is_capturing()) {
    Capture capture(*stream);
    capture.keep(target.storage);
    capture.keep(source.storage);
  }
  // The carrier's own cache waits for its streams, but the CPU's cache knows nothing of them.
  const Tensor& host_side = target.device == &carrier ? source : target;
  if (host_side.device != &carrier) carrier.when_idle([storage = host_side.storage] {});
}

}  // namespace oprack::core
