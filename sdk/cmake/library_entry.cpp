// The entry point that oprack_add_pack() links into each library. It is compiled with no
// instruction-set flags, and calls no inline function that the kernels might share.
#include "oprack/sdk/registration.hpp"
#include "oprack_library_config.h"

using oprack::sdk::detail::Lifecycle;
using oprack::sdk::detail::SchemaGetter;

// The linker marks both ends of each section; both are null if the library has no such part.
#define OPRACK_SECTION(Type, name)                                              \
  extern "C" Type __start_##name[] __attribute__((weak, visibility("hidden"))); \
  extern "C" Type __stop_##name[] __attribute__((weak, visibility("hidden")))

OPRACK_SECTION(SchemaGetter, oprack_schemas);
OPRACK_SECTION(const oprack_kernel*, oprack_kernels);
OPRACK_SECTION(const oprack_driver*, oprack_drivers);
OPRACK_SECTION(const Lifecycle*, oprack_lifecycles);

namespace {

template <class Part>
int32_t count(Part* begin, Part* end) {
  return static_cast<int32_t>(end - begin);
}

oprack_library describe() {
  oprack_library library{};
  library.struct_size = sizeof library;
  library.abi_version = OPRACK_LIBRARY_ABI;
  library.pack = OPRACK_PACK_NAME;
  library.version = OPRACK_PACK_VERSION;
  library.summary = OPRACK_PACK_SUMMARY;
  library.device = OPRACK_LIBRARY_DEVICE;
  library.variant = OPRACK_LIBRARY_VARIANT;
  library.needs = OPRACK_LIBRARY_NEEDS;

  library.schema_count = count(__start_oprack_schemas, __stop_oprack_schemas);
  auto** schemas = new const oprack_schema*[library.schema_count];
  try {
    for (int32_t i = 0; i < library.schema_count; ++i) schemas[i] = __start_oprack_schemas[i]();
  } catch (...) {
    delete[] schemas;
    throw;
  }
  library.schemas = schemas;

  library.kernel_count = count(__start_oprack_kernels, __stop_oprack_kernels);
  library.kernels = __start_oprack_kernels;
  if (count(__start_oprack_drivers, __stop_oprack_drivers) > 0) {
    library.driver = __start_oprack_drivers[0];
  }
  if (count(__start_oprack_lifecycles, __stop_oprack_lifecycles) > 0) {
    library.init = __start_oprack_lifecycles[0]->init;
    library.shutdown = __start_oprack_lifecycles[0]->shutdown;
  }
  return library;
}

}  // namespace

const oprack_library* oprack_library_entry() {
  try {
    static const oprack_library library = describe();
    return &library;
  } catch (...) {
    return nullptr;
  }
}
