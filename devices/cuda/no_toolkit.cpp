// The driver of a build without CUDA. It only tells the user why there is no CUDA device.
#include "oprack/sdk/registration.hpp"

namespace {

constexpr oprack_driver driver = [] {
  oprack_driver table{};
  table.struct_size = sizeof table;
  table.open = [](const oprack_host*, void**, int32_t*, oprack_error* error) {
    return oprack_fail(error, OPRACK_NOT_FOUND,
                       "oprack was built without the CUDA toolkit; install CUDA 12 or newer and "
                       "build again with OPRACK_CUDA=ON");
  };

  // The ABI requires these functions, though none is called after `open` has failed.
  const auto refuse = [](auto...) -> oprack_status { return OPRACK_NOT_FOUND; };
  const auto ignore = [](auto...) {};
  table.describe = refuse;
  table.open_device = refuse;
  table.allocate = refuse;
  table.copy = refuse;
  table.create_stream = table.create_event = refuse;
  table.synchronize_stream = table.synchronize_event = refuse;
  table.record_event = table.wait_event = refuse;
  table.elapsed_seconds = refuse;
  table.close = table.close_device = ignore;
  table.free = table.destroy_stream = table.destroy_event = ignore;
  return table;
}();

}  // namespace

OPRACK_REGISTER_DRIVER(&driver);
