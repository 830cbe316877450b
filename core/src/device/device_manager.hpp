// Finds devices by name, and starts each driver when it is first needed.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "device/cpu/thread_pool.hpp"
#include "device/device.hpp"

namespace oprack::core {

class DeviceManager {
 public:
  // The devices of one kind.
  class Family {
   public:
    Family(Context& context, const std::string& kind, const oprack_driver& driver,
           const oprack_host& host);
    Family(const Family&) = delete;
    Family& operator=(const Family&) = delete;
    ~Family() { close(); }

    const std::vector<std::unique_ptr<Device>>& devices() const { return devices_; }

   private:
    void close() noexcept;

    const std::string kind_;
    const oprack_driver& driver_;
    void* state_ = nullptr;
    std::vector<std::unique_ptr<Device>> devices_;
  };

  DeviceManager(Context& context, const oprack_executor* executor);

  Device& cpu() const { return *cpu_family_->devices().front(); }
  ThreadPool& pool() { return pool_; }

  // Opens the device. Throws OPRACK_NOT_FOUND with the reason if there is no such device.
  Device& find(std::string_view name);
  Device& find_by_dlpack(int32_t device_type, int32_t index);
  // Starts the driver but opens no device. It throws as find() does; a later call tries again.
  const Family& family(const std::string& kind);
  // The CPU comes last, because finishing an accelerator's work can release host memory.
  std::vector<Device*> open_devices();

  void close() noexcept;

 private:
  std::unique_ptr<Family> start(const std::string& kind);

  Context& context_;
  std::unique_ptr<Family> cpu_family_;
  ThreadPool pool_;

  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Family>> families_;
};

}  // namespace oprack::core
