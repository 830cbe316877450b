// Starts drivers and keeps their devices.
#include "device/device_manager.hpp"

#include <charconv>

#include "base/out_of_memory.hpp"
#include "device/context.hpp"
#include "device/cpu/cpu_driver.hpp"
#include "device/host_services.hpp"
#include "oprack/sdk/text.hpp"

namespace oprack::core {

DeviceManager::Family::Family(Context& context, const std::string& kind,
                              const oprack_driver& driver, const oprack_host& host)
    : kind_(kind), driver_(driver) {
  int32_t count = 0;
  sdk::checked(driver.open, &host, &state_, &count);
  try {
    if (count < 1) sdk::fail(OPRACK_NOT_FOUND, "its driver found none");
    for (int index = 0; index < count; ++index) {
      devices_.push_back(std::make_unique<Device>(context, driver, state_, kind_.c_str(), index));
    }
  } catch (...) {
    close();
    throw;
  }
}

void DeviceManager::Family::close() noexcept {
  devices_.clear();
  driver_.close(state_);
}

DeviceManager::DeviceManager(Context& context, const oprack_executor* executor)
    : context_(context),
      cpu_family_(
          std::make_unique<Family>(context, "cpu", cpu_driver(), settings_service(context))),
      pool_(context.settings.count("num_threads") > 0 ? context.settings.count("num_threads")
                                                      : cpu().info().processor_count,
            executor) {
  cpu().open();
}

const DeviceManager::Family& DeviceManager::family(const std::string& kind) {
  if (kind == "cpu") return *cpu_family_;
  const std::lock_guard lock(mutex_);
  if (const auto known = families_.find(kind); known != families_.end()) return *known->second;
  return *families_.emplace(kind, start(kind)).first->second;
}

std::unique_ptr<DeviceManager::Family> DeviceManager::start(const std::string& kind) {
  const auto registry = context_.registry();
  const auto entry = registry->drivers().find(kind);
  if (entry == registry->drivers().end()) {
    std::vector<std::string_view> kinds{"cpu"};
    for (const auto& [known, library] : registry->drivers()) kinds.push_back(known);
    sdk::fail(OPRACK_NOT_FOUND, "no driver for it is in use (there are ", sdk::join(kinds), ")",
              sdk::suggestion(kind, kinds));
  }
  try {
    const auto& driver = context_.libraries.load(*entry->second).driver;
    if (!driver) sdk::fail(OPRACK_PACK_ERROR, "its library holds no driver");
    return std::make_unique<Family>(context_, kind, *driver, cpu().host());
  } catch (const sdk::Error& error) {
    rethrow_if_out_of_memory(error);
    sdk::fail(OPRACK_NOT_FOUND, error.what());
  }
}

Device& DeviceManager::find(std::string_view name) {
  name = sdk::trim(name);
  const size_t colon = name.find(':');
  const std::string kind = sdk::lower_case(name.substr(0, colon));
  const std::string_view digits = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  size_t index = 0;
  const auto [stop, problem] = std::from_chars(digits.data(), digits.data() + digits.size(), index);
  if (!is_plain_name(kind) || problem != std::errc() || stop != digits.data() + digits.size()) {
    sdk::invalid_argument("a device is named KIND or KIND:N, such as cpu or cpu:0; not '", name,
                          "'");
  }
  Device* device = nullptr;
  try {
    const auto& devices = family(kind).devices();
    if (index >= devices.size()) {
      sdk::fail(OPRACK_NOT_FOUND, "the last of its kind is ", devices.back()->name());
    }
    device = devices[index].get();
  } catch (const sdk::Error& error) {
    sdk::fail(error.status(), "there is no device '", name, "': ", error.what());
  }
  device->open();
  return *device;
}

Device& DeviceManager::find_by_dlpack(int32_t device_type, int32_t index) {
  // DLPack gives page-locked host memory types of its own.
  constexpr int32_t host_memory_types[] = {1, 3, 11};
  if (sdk::contains(host_memory_types, device_type)) return cpu();
  const auto registry = context_.registry();
  for (const auto& [kind, library] : registry->drivers()) {
    int32_t served = 0;
    try {
      const auto& driver = context_.libraries.load(*library).driver;
      if (driver) served = driver->dlpack_device_type;
    } catch (const sdk::Error& error) {
      rethrow_if_out_of_memory(error);  // any other broken driver must not hide the rest
    }
    if (served != 0 && served == device_type) return find(sdk::concat(kind, ":", index));
  }
  sdk::fail(OPRACK_NOT_FOUND, "no driver serves DLPack's device type ", device_type);
}

std::vector<Device*> DeviceManager::open_devices() {
  std::vector<Device*> found;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [kind, family] : families_) {
      for (const auto& device : family->devices()) found.push_back(device.get());
    }
  }
  std::erase_if(found, [](Device* device) { return !device->is_open(); });
  found.push_back(&cpu());
  return found;
}

void DeviceManager::close() noexcept {
  families_.clear();
  cpu_family_.reset();
}

}  // namespace oprack::core
