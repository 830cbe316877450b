// Streams and events. A stream counts the work that is queued on it, and a "ticket" is that count
// at some moment. Memory is reused once every ticket from the time of its release is done. To find
// that out without waiting, a stream records a "fence" event behind its work and polls the fence.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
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
  // Makes later work on the stream wait for this event.
  void hold_back(Stream& stream) const;
  void synchronize() const;
  // Also returns false if the driver cannot tell without waiting.
  bool has_passed() const;
  double seconds_since(const Event& start) const;

 private:
  Device& device_;
  void* native_ = nullptr;
  std::atomic<bool> is_recorded_ = false;
  std::atomic<bool> is_captured_ = false;
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // Borrows the native stream if one is given, and otherwise creates a stream.
  Stream(Device& device, std::optional<void*> native);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device& device() const { return device_; }
  // The driver's handle, for queuing work. It throws if the handle is another thread's.
  void* native() const {
    if (is_other_threads()) [[unlikely]] {
      refuse_other_thread();
    }
    return native_;
  }
  void* unchecked_native() const { return native_; }

  // Whether the host is capturing the stream's work into a graph.
  bool is_capturing() const;
  bool is_capturing_on_current_device() const;
  // Throws if the stream is capturing, because waiting for it would invalidate the capture.
  void check_may_wait() const;

  // Must be called after anything is queued.
  void note_work() noexcept {
    if (owner_thread_) [[unlikely]] {
      return note_work_with_fence();
    }
    queued_.fetch_add(1, std::memory_order_release);
  }
  // The ticket covers all the work that has been noted so far.
  uint64_t ticket() const { return queued_.load(std::memory_order_acquire); }
  bool is_known_done(uint64_t ticket) const { return done_ >= ticket; }
  // Polls the device, without waiting.
  bool is_done(uint64_t ticket) noexcept;

  // The word in which plans report data errors. Call note_report() after queuing a plan that can.
  int64_t* report() const { return report_; }
  void note_report() { may_report_.store(true, std::memory_order_release); }
  // A captured graph can report at any time, so each later synchronize() reads the report.
  void note_captured_report() { is_report_captured_ = true; }

  // Whether the stream has work, a failure or a report outstanding, and is not capturing.
  bool needs_waiting();
  void wait();
  // Waits if it needs to, and keeps a failure for the next wait() to throw.
  void wait_quietly() noexcept;
  // Waits, and then throws any data error that has been reported.
  void synchronize();

  // Called when the handle is released. The host may then destroy a borrowed stream, so the fence
  // takes its place.
  void retire() noexcept;
  bool is_retired() const { return is_retired_; }

 private:
  bool is_other_threads() const {
    return owner_thread_ && *owner_thread_ != std::this_thread::get_id();
  }
  // Whether this thread can follow the stream's work only through the fence.
  bool is_out_of_reach() const { return (is_borrowed_ && is_retired_) || is_other_threads(); }
  [[noreturn]] static void refuse_other_thread();
  void note_work_with_fence() noexcept;
  void set_fence();
  bool has_unwaited_work() const;
  void mark_waited(uint64_t ticket);
  void keep_failure() noexcept;

  Device& device_;
  const bool is_borrowed_;
  void* native_ = nullptr;
  // Set if the handle names a different stream on each thread, to the thread that wrapped it.
  std::optional<std::thread::id> owner_thread_;
  int64_t* report_ = nullptr;
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> done_ = 0;
  // An event shows that work is done, but only a wait for the stream shows whether it failed.
  std::atomic<uint64_t> waited_ = 0;
  std::atomic<bool> may_report_ = false;
  std::atomic<bool> is_report_captured_ = false;
  std::atomic<bool> has_failure_ = false;
  std::atomic<bool> is_retired_ = false;

  std::mutex mutex_;
  std::optional<Event> fence_;  // recorded on demand, so that launches pay nothing
  uint64_t fence_ticket_ = 0;
  std::exception_ptr failure_;
};

// Retires a stream on destruction.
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
  // Work on the stream `except` does not count, because later work there is ordered after it.
  bool is_done(const Stream* except = nullptr) const noexcept;

 private:
  std::vector<std::pair<std::shared_ptr<Stream>, uint64_t>> tickets_;
};

}  // namespace oprack::core
