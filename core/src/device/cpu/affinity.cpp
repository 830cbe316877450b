// With OMP_PROC_BIND set, an OpenMP runtime divides the process's mask into places and binds the
// main thread to the first. The places are then the only record of the original mask.
#include "device/cpu/affinity.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <vector>

#include "oprack/sdk/error.hpp"

namespace oprack::core {
namespace {

bool may_openmp_bind_threads() {
  return std::getenv("OMP_PROC_BIND") || std::getenv("OMP_PLACES") ||
         std::getenv("GOMP_CPU_AFFINITY") || std::getenv("KMP_AFFINITY");
}

// Python wheels bundle private copies, with names such as libgomp-a34b3233.so.1.
std::vector<std::string> loaded_openmp_libraries() {
  std::vector<std::string> paths;
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* found) -> int {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    oprack_error ignored;
    return sdk::guard(&ignored, [&] {
      if (name.starts_with("libgomp") || name.starts_with("libiomp") ||
          name.starts_with("libomp.") || name.starts_with("libomp-")) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(path);
      }
    });
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

template <class Function>
Function* find_function(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

ProcessorSet ProcessorSet::of_thread(pid_t thread) {
  ProcessorSet set;
  if (sched_getaffinity(thread, sizeof set.mask_, set.mask_) != 0) {
    for (int cpu = 0; cpu < get_nprocs(); ++cpu) CPU_SET_S(cpu, sizeof set.mask_, set.mask_);
  }
  return set;
}

void ProcessorSet::add(const ProcessorSet& other) {
  CPU_OR_S(sizeof mask_, mask_, mask_, other.mask_);
}

void ProcessorSet::add_openmp_places(const char* library_path) {
  const std::unique_ptr<void, int (*)(void*)> library(dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD),
                                                      dlclose);
  if (!library) return;
  auto* place_count = find_function<int()>(library.get(), "omp_get_num_places");
  auto* size_of_place = find_function<int(int)>(library.get(), "omp_get_place_num_procs");
  auto* read_place = find_function<void(int, int*)>(library.get(), "omp_get_place_proc_ids");
  if (!place_count || !size_of_place || !read_place) return;

  ProcessorSet all;
  bool is_bound = false;
  for (int index = 0, count = place_count(); index < count; ++index) {
    std::vector<int> processors(size_of_place(index));
    read_place(index, processors.data());
    ProcessorSet place;
    for (const int cpu : processors) CPU_SET_S(cpu, sizeof mask_, place.mask_);
    is_bound |= CPU_EQUAL_S(sizeof mask_, mask_, place.mask_);
    all.add(place);
  }
  if (is_bound) add(all);
}

ProcessorSet ProcessorSet::of_process() {
  ProcessorSet set = of_thread(getpid());
  if (set.count() < get_nprocs() && may_openmp_bind_threads()) {
    for (const std::string& path : loaded_openmp_libraries()) set.add_openmp_places(path.c_str());
  }
  set.add(of_thread(0));
  return set;
}

}  // namespace oprack::core
