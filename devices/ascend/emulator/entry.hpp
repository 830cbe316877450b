// The machinery that all the emulator's entry points share: one global lock, CANN's error codes,
// fault injection, and tables of handles. An entry point wraps its body in `enter`, and the body
// reports an error by throwing a `Failure`.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#define EMULATOR_EXPORT __attribute__((visibility("default")))
#define CANN_API extern "C" EMULATOR_EXPORT

namespace emulator {

using Handle = void*;

enum Code : int {
  invalid_param = 100000,
  uninitialised = 100001,
  repeat_initialise = 100002,
  blas_bad_input = 100021,
  blas_bad_dtype = 100026,
  rt_param_invalid = 107000,
  rt_invalid_device = 107001,
  rt_context_null = 107002,
  rt_stream_context = 107003,
  rt_capture_dependency = 107024,
  rt_stream_captured = 107027,
  rt_event_captured = 107028,
  rt_stream_not_captured = 107029,
  rt_capture_mode = 107030,
  nn_null_pointer = 161001,
  nn_param_invalid = 161002,
  not_supported = 200001,
  rt_not_supported = 207000,
  rt_out_of_memory = 207001,
  internal_error = 500000,
  rt_core_timeout = 507014,
  rt_core_exception = 507015,
  rt_cpu_exception = 507018,
};

struct Failure {
  Code code;
  std::string what;
};

[[noreturn]] void fail(Code code, std::string what);

inline void require(bool condition, Code code, const char* what) {
  if (!condition) fail(code, what);
}

template <class T>
T& result(T* pointer) {
  if (pointer == nullptr) fail(invalid_param, "the pointer for a result is null");
  return *pointer;
}

// The state that a call requires. `release` requires a context, as `context` does, and marks a call
// that waits or frees something. The injected fault "*" hits only calls that acquire or queue
// something, which are those marked `host_memory` or `context`.
enum class Needs { nothing, host_memory, init, release, context };

// Holds the global lock for the duration of a call. Calls may nest.
class Serving {
 public:
  Serving();
  Serving(const Serving&) = delete;
  Serving& operator=(const Serving&) = delete;
  ~Serving();
};

// Counts a call, checks its requirements, and throws any fault that was injected into it.
void admit(const char* name, Needs needs);
// Counts the launch of an aclnn operator.
void count_operator_call();
// Counts a call that broke aclrtMalloc's rule on padding. The total is printed at exit.
void count_unpadded_call();
void set_initialised(bool value);
bool initialised();

// Returns whether an injected fault hits this call of `name`.
bool fault_due(const char* name, bool wildcard);

// Turns the exception in flight into a code, and keeps its text for aclGetRecentErrMsg.
int report_current_exception(const char* name);

template <class Body>
int enter(const char* name, Needs needs, Body body) {
  const Serving serving;
  try {
    admit(name, needs);
    body();
    return 0;
  } catch (...) {
    return report_current_exception(name);
  }
}

// Handles are never reused, so a stale one is always caught.
Handle new_handle();
void count_live(const char* noun, std::int64_t change);

// The live objects of one kind. Tables are never destroyed: a host may call during its exit.
template <class T>
class Table {
 public:
  Table(const char* noun, Code unknown) : noun_(noun), unknown_(unknown) {}

  Handle add(T object) {
    Handle handle = new_handle();
    objects_.emplace(handle, std::move(object));
    count_live(noun_, 1);
    return handle;
  }

  T& at(Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      fail(unknown_, std::string("the ") + noun_ + " is null, used up or destroyed");
    }
    return found->second;
  }

  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
    count_live(noun_, -1);
  }

  bool contains(Handle handle) const { return objects_.contains(handle); }
  auto begin() { return objects_.begin(); }
  auto end() { return objects_.end(); }

 private:
  const char* noun_;
  Code unknown_;
  std::map<Handle, T> objects_;
};

}  // namespace emulator
