// Calls into CANN by name, with its errors as exceptions.
#pragma once

#include <memory>

#include "oprack/abi/ascend.h"
#include "oprack/sdk/error.hpp"

namespace oprack::sdk::ascend {

// Destroys what CANN made, with a function such as aclDestroyTensor.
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

  // For a function that returns a code. The arguments must have its parameters' exact types.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(name, find<int(Arguments...)>(name)(arguments...));
  }

  // Takes charge of a handle that `make(&handle)` creates.
  template <class Make>
  Handle own(const char* destroy, Make make) const {
    Handle owner(nullptr, find<int(void*)>(destroy));
    void* handle = nullptr;
    make(&handle);
    owner.reset(handle);
    return owner;
  }

  // An event that streams can wait for, and that can be recorded again and again.
  Handle create_event(bool timed) const {
    constexpr uint32_t sync = 1;
    constexpr uint32_t timeline = 8;
    return own("aclrtDestroyEvent", [&](void** event) {
      call("aclrtCreateEventExWithFlag", event, timed ? sync | timeline : sync);
    });
  }

 private:
  const oprack_ascend* raw_;
};

}  // namespace oprack::sdk::ascend
