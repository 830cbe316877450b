// The C API: the catalog, a snapshot of what a runtime has found.
#include <set>

#include "api/handles.hpp"
#include "base/out_of_memory.hpp"

using namespace oprack;
using namespace oprack::core;

namespace {

class Catalog : public oprack_catalog {
 public:
  Catalog(Context& context, bool probes)
      : oprack_catalog{},
        context_(context.shared_from_this()),
        registry_(context.registry()),
        probes_(probes) {
    struct_size = sizeof(oprack_catalog);
    list_devices();
    list_packs();
    list_operators();
  }

 private:
  // Everything that the C structs point at lives until the catalog is released.
  template <class T>
  const T* keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    kept_.push_back(kept);
    return kept.get();
  }
  const char* keep_text(std::string text) { return keep(std::move(text))->c_str(); }
  const char* reason(const std::string& text) { return text.empty() ? nullptr : keep_text(text); }
  template <class T>
  void publish(std::vector<T> items, const T*& list, int32_t& count) {
    count = static_cast<int32_t>(items.size());
    list = keep(std::move(items))->data();
  }

  void list_devices() {
    std::vector<std::string> kinds{"cpu"};
    if (probes_) {
      std::set<std::string> others;
      for (const Pack& pack : registry_->found().packs) {
        for (const LibraryManifest& library : pack.libraries) {
          if (!library.device.empty() && library.device != "cpu") others.insert(library.device);
        }
      }
      kinds.insert(kinds.end(), others.begin(), others.end());
    }
    std::vector<const oprack_device_entry*> entries;
    for (const std::string& kind : kinds) {
      try {
        for (const auto& device : context_->devices.family(kind).devices()) {
          entries.push_back(keep(oprack_device_entry{
              sizeof(oprack_device_entry), device->name().c_str(), &device->info(), nullptr}));
          present_.emplace(kind, device.get());
        }
      } catch (const sdk::Error& error) {
        rethrow_if_out_of_memory(error);
        entries.push_back(keep(oprack_device_entry{sizeof(oprack_device_entry), keep_text(kind),
                                                   nullptr, keep_text(error.what())}));
      }
    }
    publish(std::move(entries), devices, device_count);
  }

  std::string why_skipped(const LibraryManifest& library) {
    std::string cause = abi_obstacle(library);
    if (cause.empty() && !library.kernels.empty() && (probes_ || library.device == "cpu")) {
      cause = sdk::concat("there is no ", library.device, " device");
      for (auto [at, end] = present_.equal_range(library.device); at != end && !cause.empty();
           ++at) {
        cause = obstacle(library, at->second->name(), at->second->info().features);
      }
    }
    try {
      if (cause.empty() && probes_) context_->libraries.load(library);
    } catch (const sdk::Error& error) {
      rethrow_if_out_of_memory(error);
      cause = error.what();
    }
    return cause;
  }

  void list_packs() {
    std::vector<const char*> searched;
    for (const auto& folder : registry_->found().folders) searched.push_back(folder.c_str());
    publish(std::move(searched), folders, folder_count);

    std::vector<const oprack_pack_info*> entries;
    for (const Pack& pack : registry_->found().packs) {
      oprack_pack_info info{sizeof info,
                            pack.name.c_str(),
                            pack.version.c_str(),
                            pack.summary.c_str(),
                            pack.folder.c_str(),
                            reason(pack.skipped),
                            0,
                            0,
                            nullptr};
      std::vector<const oprack_library_info*> libraries;
      for (const LibraryManifest& library : pack.libraries) {
        skipped_[&library] = info.skipped ? info.skipped : reason(why_skipped(library));
        libraries.push_back(keep(oprack_library_info{
            sizeof(oprack_library_info), library.is_driver, keep_text(library.file.filename()),
            library.device.c_str(), library.variant.c_str(), skipped_[&library]}));
        info.operator_count += static_cast<int32_t>(library.operators.size());
      }
      publish(std::move(libraries), info.libraries, info.library_count);
      entries.push_back(keep(info));
    }
    publish(std::move(entries), packs, pack_count);
  }

  void list_operators() {
    std::vector<const oprack_operator_info*> entries;
    for (const auto& [name, op] : registry_->operators()) {
      oprack_operator_info info{
          sizeof info, name.c_str(), op.library->pack.c_str(), op.summary.c_str(), 0, 0,
          nullptr,     nullptr,      op.extensions.c_str()};
      std::vector<const char*> kinds;
      for (const std::string& kind : op.device_kinds()) kinds.push_back(keep_text(kind));
      std::vector<const oprack_kernel_info*> kernels;
      for (const KernelEntry& kernel : op.kernels) {
        kernels.push_back(
            keep(oprack_kernel_info{sizeof(oprack_kernel_info), keep_text(kernel.full_name()),
                                    kernel.library->device.c_str(), skipped_[kernel.library]}));
      }
      publish(std::move(kinds), info.devices, info.device_count);
      publish(std::move(kernels), info.kernels, info.kernel_count);
      entries.push_back(keep(info));
    }
    publish(std::move(entries), operators, operator_count);
  }

  const std::shared_ptr<Context> context_;
  const std::shared_ptr<const Registry> registry_;
  const bool probes_;
  std::multimap<std::string, const Device*> present_;
  std::map<const LibraryManifest*, const char*> skipped_;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace

oprack_status oprack_catalog_create(oprack_runtime* runtime, uint32_t flags,
                                    const oprack_catalog** catalog) {
  return api_result(catalog,
                    [&] { return new Catalog(context_of(runtime), flags & OPRACK_CATALOG_PROBE); });
}

void oprack_catalog_release(const oprack_catalog* catalog) {
  delete static_cast<const Catalog*>(catalog);
}

oprack_status oprack_runtime_schema(oprack_runtime* runtime, const char* op,
                                    const oprack_schema** schema) {
  return api_result(schema, [&] {
    Runtime& context = context_of(runtime);
    const Schema* known = context.plans.find_schema(required(op, "op"));
    return known ? &known->raw : &context.libraries.schema(*context.registry(), op).raw;
  });
}
