// Sets a runtime up and takes it down.
#include "runtime/context.hpp"

#include "pack/discovery.hpp"

namespace oprack::core {

Context::Context(const oprack_options& options)
    : settings(options),
      log(settings.log_level(), options.log_sink, options.log_user),
      launches_block(settings.is_on("launch_blocking")),
      libraries(log),
      devices(*this, options.executor) {
  rescan();
}

Context::~Context() {
  plans.clear();
  trace.discard();
  devices.close();
}

std::shared_ptr<const Registry> Context::registry() const {
  const std::lock_guard lock(registry_mutex_);
  return registry_;
}

void Context::rescan() {
  const std::lock_guard one_scan_at_a_time(rescan_mutex_);
  auto found = std::make_shared<const Registry>(discover_packs(settings, log), log);
  {
    const std::lock_guard lock(registry_mutex_);
    registry_ = std::move(found);
  }
  libraries.forget_failures();
  plans.clear();
}

}  // namespace oprack::core
