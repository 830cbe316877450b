// Streams, which count their queued work so that memory is not reused too soon; and events.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

namespace oprack::core {

class Device;
class Stream;

class Event {
 public:
  explicit Event(Device& device);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  Device& device() const { return device_; }
  void record(Stream& stream);
  // Later work on the stream waits for this event.
  void hold_back(Stream& stream) const;
  void synchronize() const;
  // False if the driver cannot tell without waiting.
  bool has_passed() const;
  double seconds_since(const Event& start) const;

 private:
  Device& device_;
  void* native_ = nullptr;
  std::atomic<bool> is_recorded_ = false;
};

class Stream {
 public:
  // Borrows the native stream if one is given, and else makes its own.
  Stream(Device& device, std::optional<void*> native);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device& device() const { return device_; }
  void* native() const { return native_; }
  bool is_capturing() const;

  // Call it after queuing anything.
  void note_work() { queued_.fetch_add(1, std::memory_order_release); }
  // Stands for all the work that has been noted so far.
  uint64_t ticket() const { return queued_.load(std::memory_order_acquire); }
  bool is_known_done(uint64_t ticket) const { return done_ >= ticket; }
  // Asks the device, without waiting.
  bool is_done(uint64_t ticket) noexcept;

  // Where plans report data errors. Call note_report() after queuing one that may.
  int64_t* report() const { return report_; }
  void note_report() { may_report_.store(true, std::memory_order_release); }

  // Whether it has work, a failure or a report outstanding, and is not recording a graph.
  bool needs_waiting();
  void wait();
  // Waits if it needs to, and keeps a failure for the next wait() to throw.
  void wait_quietly() noexcept;
  // Waits, and then throws any data error that has been reported.
  void synchronize();

  // The handle is released. A borrowed stream may now vanish, so an event takes its place.
  void retire() noexcept;
  bool is_retired() const { return is_retired_; }

 private:
  void set_fence();
  bool has_unwaited_work() const;
  void mark_waited(uint64_t ticket);
  void keep_failure() noexcept;

  Device& device_;
  const bool is_borrowed_;
  void* native_ = nullptr;
  int64_t* report_ = nullptr;
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> done_ = 0;
  // An event shows that work is done, but only a wait for the stream shows whether it failed.
  std::atomic<uint64_t> waited_ = 0;
  std::atomic<bool> may_report_ = false;
  std::atomic<bool> has_failure_ = false;
  std::atomic<bool> is_retired_ = false;

  std::mutex mutex_;
  std::optional<Event> fence_;  // recorded only when somebody asks, so launches pay nothing
  uint64_t fence_ticket_ = 0;
  std::exception_ptr failure_;
};

// Retires a stream when its user lets go.
class HeldStream {
 public:
  explicit HeldStream(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}
  HeldStream(const HeldStream&) = delete;
  HeldStream& operator=(const HeldStream&) = delete;
  ~HeldStream() { stream_->retire(); }

  Stream& operator*() const { return *stream_; }
  Stream* operator->() const { return stream_.get(); }

 private:
  std::shared_ptr<Stream> stream_;
};

// The work that was queued on a device at some moment.
class QueuedWork {
 public:
  void add(std::shared_ptr<Stream> stream, uint64_t ticket) {
    tickets_.emplace_back(std::move(stream), ticket);
  }
  // Work on `except` does not count: what is queued there next comes after it anyway.
  bool is_done(const Stream* except = nullptr) const noexcept;

 private:
  std::vector<std::pair<std::shared_ptr<Stream>, uint64_t>> tickets_;
};

}  // namespace oprack::core
