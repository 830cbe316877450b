// Reads a GPU's properties, and holds its primary context.
#include "device.hpp"

#include "oprack/sdk/error.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::cuda {
namespace {

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(api().device_attribute(&value, which, device), "read a property of the GPU");
  return value;
}

std::string features_of(int capability) {
  std::vector<std::string> features;
  for (const int level : {80, 86, 89, 90, 100, 120}) {
    if (level < capability) features.push_back(sdk::concat("sm_", level));
  }
  features.push_back(sdk::concat("sm_", capability));
  // Code for an "a" target runs on that one architecture alone.
  if (capability >= 90) features.push_back(sdk::concat("sm_", capability, 'a'));
  return sdk::join(features, " ");
}

}  // namespace

Properties::Properties(int index) {
  check(api().device_at(&device, index), "find the GPU");
  compute_capability = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  l2_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  check(api().device_memory(&memory_bytes, device), "read the size of the GPU's memory");
  char name[256] = {};
  check(api().device_name(name, sizeof name - 1, device), "read the GPU's name");
  model = name;
  features = features_of(compute_capability);
}

PrimaryContext::PrimaryContext(CUdevice device) : device_(device) {
  check(api().retain_context(&context_, device), "open the GPU");
}

PrimaryContext::~PrimaryContext() { api().release_context(device_); }

}  // namespace oprack::cuda
