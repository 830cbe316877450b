// Devices, streams and events.
#pragma once

#include <string_view>

#include "oprack/cpp/error.hpp"
#include "oprack/device.h"

namespace oprack {

// A Device owns nothing. It is valid as long as its runtime, or any tensor, stream or plan made
// from it.
class Device {
 public:
  explicit Device(oprack_device* handle) : handle_(handle) {}

  oprack_device* handle() const { return handle_; }
  const char* name() const { return oprack_device_name(handle_); }
  const oprack_device_info& info() const { return *oprack_device_describe(handle_); }
  bool is_cpu() const { return std::string_view(info().kind) == "cpu"; }
  bool is_emulated() const { return (info().flags & OPRACK_DEVICE_EMULATED) != 0; }
  void synchronize() const { check(oprack_device_synchronize(handle_)); }
  void trim() const { check(oprack_device_trim(handle_)); }
  bool operator==(const Device&) const = default;

 private:
  oprack_device* handle_;
};

class Event;

class Stream {
 public:
  // Stands for the default stream of whichever device a call runs on.
  Stream() = default;
  explicit Stream(Device device)
      : handle_(detail::result_of<oprack_stream*>(oprack_stream_create, device.handle())) {}
  // Borrows a host's own stream, such as a cudaStream_t.
  Stream(Device device, void* native)
      : handle_(detail::result_of<oprack_stream*>(oprack_stream_wrap, device.handle(), native)) {}

  oprack_stream* handle() const { return handle_.get(); }
  void* native() const { return oprack_stream_native(handle()); }
  void synchronize() const { check(oprack_stream_synchronize(handle())); }
  void wait(const Event& event) const;

 private:
  detail::Owner<oprack_stream, oprack_stream_release> handle_;
};

class Event {
 public:
  explicit Event(Device device)
      : handle_(detail::result_of<oprack_event*>(oprack_event_create, device.handle())) {}

  oprack_event* handle() const { return handle_.get(); }
  void record(const Stream& stream = {}) const {
    check(oprack_event_record(handle(), stream.handle()));
  }
  void synchronize() const { check(oprack_event_synchronize(handle())); }
  double seconds_since(const Event& start) const {
    return detail::result_of<double>(oprack_event_elapsed, start.handle(), handle());
  }

 private:
  detail::Owner<oprack_event, oprack_event_release> handle_;
};

inline void Stream::wait(const Event& event) const {
  check(oprack_stream_wait(handle(), event.handle()));
}

}  // namespace oprack
