// Creates, rescans, trims and destroys a context.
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
  const std::lock_guard lock(mutex_);
  return registry_;
}

void Context::discover() {
  auto found = std::make_shared<const Registry>(discover_packs(settings, log), log);
  const std::lock_guard lock(mutex_);
  registry_ = std::move(found);
}

void Context::rescan() {
  const std::lock_guard one_scan_at_a_time(rescan_mutex_);
  discover();
  libraries.forget_failures();
  forget_one_shot_plans();
}

void Context::set_trim_callback(void (*drop)(void*), void* user) {
  const std::lock_guard lock(mutex_);
  trim_callback_ = {drop, user};
}

void Context::drop_caches() noexcept {
  plan_budget.clear();
  graph_workspace_budget.clear();
  std::unique_lock lock(mutex_);
  const auto [drop, user] = trim_callback_;
  lock.unlock();
  if (drop) drop(user);
}

void Context::trim() {
  drop_caches();
  // One device's fault must not keep the others from being trimmed.
  std::exception_ptr failure;
  for (Device* device : devices.open_devices()) {
    try {
      device->memory().trim();
    } catch (...) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace oprack::core
