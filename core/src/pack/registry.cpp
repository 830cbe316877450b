// Indexes the manifests.
#include "pack/registry.hpp"

#include "oprack/sdk/text.hpp"

namespace oprack::core {

std::string KernelEntry::full_name() const {
  return sdk::concat(library->pack, ".",
                     library->variant.empty() ? library->device : library->variant, ".",
                     name->name);
}

std::vector<std::string> OperatorEntry::device_kinds() const {
  std::vector<std::string> kinds;
  for (const KernelEntry& kernel : kernels) {
    if (!sdk::contains(kinds, kernel.library->device)) kinds.push_back(kernel.library->device);
  }
  std::sort(kinds.begin(), kinds.end());
  return kinds;
}

Registry::Registry(Discovery found) : found_(std::move(found)) {
  std::vector<const LibraryManifest*> libraries;
  for (const Pack& pack : found_.packs) {
    if (!pack.skipped.empty()) continue;
    for (const LibraryManifest& library : pack.libraries) libraries.push_back(&library);
  }
  for (const LibraryManifest* library : libraries) {
    if (library->is_driver && library->device != "cpu") drivers_.emplace(library->device, library);
    for (const auto& [name, summary] : library->operators) {
      operators_.emplace(library->pack + "." + name, OperatorEntry{library, summary, {}});
    }
  }
  // A kernel for an operator that is not installed is simply never asked.
  for (const LibraryManifest* library : libraries) {
    for (const KernelName& kernel : library->kernels) {
      const auto entry = operators_.find(kernel.op);
      if (entry != operators_.end()) entry->second.kernels.push_back({library, &kernel});
    }
  }
}

const OperatorEntry& Registry::find(std::string_view op) const {
  if (const auto entry = operators_.find(op); entry != operators_.end()) return entry->second;

  const std::string_view pack_name = op.substr(0, op.find('.'));
  const Pack* pack = nullptr;
  for (const Pack& each : found_.packs) {
    if (each.name == pack_name && (!pack || each.skipped.empty())) pack = &each;
  }
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : operators_) names.push_back(name);
  std::string cause;
  if (pack && !pack->skipped.empty()) {
    cause = sdk::concat(": the pack in ", pack->folder.string(), " is skipped, because ",
                        pack->skipped);
  } else {
    if (!pack && pack_name != op) cause = sdk::concat(": no pack '", pack_name, "' is installed");
    cause += sdk::suggestion(op, names);
  }
  sdk::fail(OPRACK_NOT_FOUND, "there is no operator '", op, "'", cause);
}

}  // namespace oprack::core
