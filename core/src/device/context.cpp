// Sets a context up and takes it down.
#include "device/context.hpp"

#include "pack/discovery.hpp"

namespace oprack::core {

Context::Context(const oprack_options& options, NestedCalls calls)
    : settings(options),
      log(settings.log_level(), options.log_sink, options.log_user),
      launches_block(settings.is_on("launch_blocking")),
      nested_calls(calls),
      libraries(log),
      devices(*this, options.executor) {
  discover();
}

Context::~Context() {
  trace.discard();
  devices.close();
}

std::shared_ptr<const Registry> Context::registry() const {
  const std::lock_guard lock(registry_mutex_);
  return registry_;
}

void Context::discover() {
  auto found = std::make_shared<const Registry>(discover_packs(settings, log), log);
  const std::lock_guard lock(registry_mutex_);
  registry_ = std::move(found);
}

void Context::rescan() {
  const std::lock_guard one_scan_at_a_time(rescan_mutex_);
  discover();
  libraries.forget_failures();
  drop_plans();
}

}  // namespace oprack::core
