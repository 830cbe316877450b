// The driver of a build without CUDA. It only tells the user why there is no such device.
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
  return table;
}();

}  // namespace

OPRACK_REGISTER_DRIVER(&driver);
