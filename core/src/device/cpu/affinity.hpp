// The processors that the process may use. Linux keeps an affinity mask only for each thread, and
// a host or its OpenMP runtime may have pinned the calling thread to a single core.
#pragma once

#include <pthread.h>
#include <sched.h>

namespace oprack::core {

class ProcessorSet {
 public:
  // The mask of the main thread, as `taskset` sets it, joined with the calling thread's. If OpenMP
  // has bound the main thread to one of its places, all of OpenMP's places are added.
  static ProcessorSet of_process();

  int count() const { return CPU_COUNT_S(sizeof mask_, mask_); }
  // A failure leaves the thread's mask as it was.
  void apply_to(pthread_t thread) const { pthread_setaffinity_np(thread, sizeof mask_, mask_); }

 private:
  static ProcessorSet of_thread(pid_t thread);
  void add(const ProcessorSet& other);
  void add_openmp_places(const char* library_path);

  cpu_set_t mask_[8] = {};  // room for 8192 processors
};

}  // namespace oprack::core
