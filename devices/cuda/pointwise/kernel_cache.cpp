// Loads kernels, and keeps the most recently used ones.
#include "pointwise/kernel_cache.hpp"

#include "oprack/sdk/text.hpp"
#include "pointwise/source.hpp"

namespace oprack::cuda {
namespace {

constexpr uint64_t bytes_on_disk = 256 << 20;

}  // namespace

Kernel::Kernel(const PrimaryContext& context, const std::string& code) {
  CUmodule loaded = nullptr;
  check(api().load_module(&loaded, code.c_str()), "load a kernel");
  module_.reset(loaded, [&context](CUmodule module) {
    context.clean_up([module] { api().unload_module(module); });
  });
  // With lazy loading, this call loads the code, so that no launch has to.
  check(api().module_function(&function_, loaded, kernel_name), "load a kernel");
}

KernelCache::KernelCache(const PrimaryContext& context, int compute_capability, sdk::Host host)
    : context_(context), compute_capability_(compute_capability), host_(host) {
  const std::string_view folder = sdk::or_empty(host.setting("cache_dir"));
  if (!folder.empty()) disk_.emplace(sdk::concat(folder, "/cuda"), bytes_on_disk);
}

std::shared_ptr<const Kernel> KernelCache::get(const std::string& source) {
  internal::Key key;
  key.add_text(source);
  if (auto known = loaded_.find(key)) return known;
  // Two threads may compile the same source, which is better than making every thread wait.
  const std::string code = code_for(source);
  auto kernel = std::make_shared<const Kernel>(context_, code);
  loaded_.add(key, kernel, source.size() + code.size());
  return kernel;
}

const Compiler& KernelCache::compiler() {
  const std::lock_guard lock(compiler_mutex_);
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
