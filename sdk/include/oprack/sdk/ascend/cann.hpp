// Calls CANN's functions by name, and turns their error codes into exceptions.
#pragma once

#include <memory>

#include "oprack/abi/ascend.h"
#include "oprack/sdk/error.hpp"

namespace oprack::sdk::ascend {

// Owns an object that CANN created. The deleter is a function such as aclDestroyTensor.
using Handle = std::unique_ptr<void, int (*)(void*)>;

// Cheap to copy. A plan may keep it.
class Cann {
 public:
  explicit Cann(const oprack_ascend& raw) : raw_(&raw) {}

  bool has(const char* name) const { return raw_->find(raw_, name) != nullptr; }

  // Declines the request if CANN lacks the function.
  template <class Signature = void>
  Signature* find(const char* name) const {
    void* address = raw_->find(raw_, name);
    if (!address) unsupported("this CANN has no ", name);
    return reinterpret_cast<Signature*>(address);
  }

  void check(const char* name, int code) const {
    if (code != 0) checked(raw_->explain, raw_, name, code);
  }

  // Calls a function that returns an error code. Each argument must have its parameter's exact
  // type.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(name, find<int(Arguments...)>(name)(arguments...));
  }

  // Takes ownership of the handle that `make(&handle)` creates.
  template <class Make>
  Handle own(const char* destroy, Make make) const {
    Handle owner(nullptr, find<int(void*)>(destroy));
    void* handle = nullptr;
    make(&handle);
    owner.reset(handle);
    return owner;
  }

  // Creates an event that streams can wait for, and that can be recorded repeatedly.
  Handle create_event(bool timed) const {
    constexpr uint32_t sync = 1;
    constexpr uint32_t timeline = 8;
    return own("aclrtDestroyEvent", [&](void** event) {
      call("aclrtCreateEventExWithFlag", event, timed ? sync | timeline : sync);
    });
  }

  // Whether the stream is capturing a graph. A toolkit that lacks this query cannot capture.
  bool is_capturing(void* stream) const {
    constexpr const char* name = "aclmdlRICaptureGetInfo";
    int32_t status = 0;
    void* graph = nullptr;
    if (has(name)) call(name, stream, &status, &graph);
    return status != 0;
  }

 private:
  const oprack_ascend* raw_;
};

}  // namespace oprack::sdk::ascend
