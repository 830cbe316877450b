// Loads kernels, and keeps the latest ones.
#include "pointwise/kernel_cache.hpp"

#include "oprack/sdk/text.hpp"
#include "pointwise/source.hpp"

namespace oprack::cuda {
namespace {

constexpr size_t kernels_in_memory = 256;
constexpr uint64_t bytes_on_disk = 256 << 20;

}  // namespace

Kernel::Kernel(const PrimaryContext& context, const std::string& code) {
  const BesideCapture beside_capture;
  CUmodule loaded = nullptr;
  check(api().load_module(&loaded, code.c_str()), "load a kernel");
  module_.reset(loaded, [&context](CUmodule module) {
    const BesideCapture unloading_beside_capture;
    context.clean_up([module] { api().unload_module(module); });
  });
  // CUDA may put off loading the code until this call, but no longer.
  check(api().module_function(&function_, loaded, kernel_name), "load a kernel");
}

KernelCache::KernelCache(const PrimaryContext& context, int compute_capability, sdk::Host host)
    : context_(context), compute_capability_(compute_capability), host_(host) {
  const std::string_view folder = sdk::or_empty(host.setting("cache_dir"));
  if (!folder.empty()) disk_.emplace(sdk::concat(folder, "/cuda"), bytes_on_disk);
}

Kernel KernelCache::get(const std::string& source) {
  const size_t hash = std::hash<std::string>()(source);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      recent_, [&](const Entry& entry) { return entry.hash == hash && entry.source == source; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return found->kernel;
  }

  // Two threads may compile one source, which is better than all threads waiting for each.
  lock.unlock();
  Kernel kernel(context_, code_for(source));
  lock.lock();
  recent_.push_front({hash, source, kernel});
  if (recent_.size() > kernels_in_memory) recent_.pop_back();
  return kernel;
}

const Compiler& KernelCache::compiler() {
  const std::lock_guard lock(mutex_);
  return compiler_ ? *compiler_ : compiler_.emplace(compute_capability_, api().version);
}

std::string KernelCache::code_for(const std::string& source) {
  const Compiler& nvrtc = compiler();
  const std::string key = nvrtc.identity() + source;
  if (std::optional<std::string> cached = disk_ ? disk_->find(key) : std::nullopt) {
    host_.log(OPRACK_LOG_DEBUG, "read a CUDA kernel from the disk cache");
    return *std::move(cached);
  }
  std::string code = nvrtc.compile(source);
  host_.log(OPRACK_LOG_DEBUG, "compiled a CUDA kernel of ", code.size(), " bytes");
  try {
    if (disk_) disk_->store(key, code);
  } catch (const sdk::Error& error) {
    host_.log(OPRACK_LOG_INFO, "a CUDA kernel was not cached: ", error.what());
  }
  return code;
}

}  // namespace oprack::cuda
